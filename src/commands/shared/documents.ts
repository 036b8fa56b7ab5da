// Reads YAML and JSON as kubectl and Helm do, so that a fault can name its file, line and field.
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { Composer, type Document, isMap, isNode, isScalar, isSeq, Parser, type Tags, visit, type YAMLMap } from 'yaml';
import type { z } from 'zod';
import { messageOf } from '../../api/finding.ts';
import { decodeText } from '../../runtime/text.ts';

export const STANDARD_INPUT = '-';

const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file or folder',
  EACCES: 'permission is denied',
  EISDIR: 'it is a folder',
};

export interface Source {
  name: string;
  text: string;
}

export async function readSource(path: string): Promise<Source> {
  const name = path === STANDARD_INPUT ? '<stdin>' : path;
  const bytes = await (path === STANDARD_INPUT ? buffer(process.stdin) : readFile(path).catch(cannotRead(path)));
  try {
    return { name, text: decodeText(bytes) };
  } catch (error) {
    throw new Error(`${name} is not UTF-8 text. Save it as UTF-8.`, { cause: error });
  }
}

export function cannotRead(path: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    throw new Error(`Cannot read ${path}: ${CAUSES[error.code ?? ''] ?? error.message}.`, { cause: error });
  };
}

export type Path = PropertyKey[];

/** A value from a file, which can say where each of its fields was written. */
export interface Located {
  value: unknown;
  /** `file:line:column` of the field, or of the nearest one above it that is there. */
  placeOf(path: Path): string;
}

/** The library takes the path `.` and a name such as `e2` for numbers. */
const NOT_A_NUMBER = { tag: 'tag:yaml.org,2002:str', default: true, test: /^(\.|e[-+]?\d+)$/i, resolve: String };

/** Kubernetes and Helm read YAML 1.1, in which `no` is false, but without its dates and its numbers in base 60. */
const AS_KUBECTL_READS = {
  version: '1.1',
  logLevel: 'silent',
  // The library's check takes quadratic time, and charts often repeat a label, which Helm allows.
  uniqueKeys: false,
  customTags: (tags: Tags): Tags => [
    NOT_A_NUMBER,
    ...tags.filter((it) => typeof it === 'string' || (it.format !== 'TIME' && !it.tag.endsWith(':timestamp'))),
  ],
} as const;

/** Nested aliases multiply, and reach this within a few lines. */
const MAX_ALIAS_USES = 10_000;

/**
 * The documents of a text that are not empty. A syntax tree is some fifty times the size of its text, so none is
 * kept, and `placeOf` parses its document again.
 */
export function parseDocuments(source: Source): Located[] {
  const located = (value: unknown, start: number, end?: number): Located => {
    let tree: Document | undefined;
    const placeOf = (path: Path): string => {
      [tree] = tree ? [tree] : treesOf(source.text.slice(start, end));
      return placeAt(source, start + (offsetOf(tree?.contents, path) ?? 0));
    };
    return { value, placeOf };
  };
  const json = parseJSON(source.text);
  if (json) return [located(json, 0)];

  const documents: Located[] = [];
  for (const tree of treesOf(source.text)) {
    const value = valueOf(tree, source);
    if (value !== null) documents.push(located(value, tree.range[0], tree.range[2]));
  }
  return documents;
}

/** What `kubectl get -o json` prints is one large document. Undefined for other text. */
function parseJSON(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function treesOf(text: string): Generator<Document.Parsed> {
  return new Composer(AS_KUBECTL_READS).compose(new Parser().parse(text));
}

function placeAt({ name, text }: Source, offset: number): string {
  const lines = text.slice(0, offset).split('\n');
  return `${name}:${lines.length}:${lines.at(-1)!.length + 1}`;
}

function valueOf(tree: Document.Parsed, source: Source): unknown {
  const refuse = (offset: number | undefined, cause: string): never => {
    throw new Error(`${placeAt(source, offset ?? tree.range[0])}: not valid YAML: ${cause}`);
  };
  const refuseRepeatedKey = ({ items }: YAMLMap, advice = ''): void => {
    const seen = new Set();
    for (const key of items.map((pair) => pair.key).filter(isScalar)) {
      if (seen.has(key.value)) refuse(startOf(key), `the key ${String(key.value)} is given twice${advice}`);
      seen.add(key.value);
    }
  };

  for (const { pos, message } of tree.errors) refuse(pos[0], message);
  if (isMap(tree.contents)) refuseRepeatedKey(tree.contents, '; is a line with --- missing?');
  const isOurs = tree.get('kind') === 'ReservedIP';
  visit(tree, {
    Map: (_, map) => void (isOurs && refuseRepeatedKey(map)),
    Alias: (_, alias, parents) => {
      const parent = parents.findLast((it) => isNode(it) && 'anchor' in it && it.anchor === alias.source);
      if (parent && parent === alias.resolve(tree)) refuse(startOf(alias), `*${alias.source} is inside its own anchor`);
    },
  });
  try {
    return tree.toJS({ maxAliasCount: MAX_ALIAS_USES });
  } catch (error) {
    return refuse(startOf(tree.contents), messageOf(error));
  }
}

function offsetOf(node: unknown, [step, ...rest]: Path): number | undefined {
  if (step === undefined) return startOf(node);
  if (isSeq(node)) return offsetOf(node.items[Number(step)], rest);
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
  return (rest.length > 0 ? offsetOf(pair?.value, rest) : undefined) ?? startOf(pair?.key);
}

function startOf(node: unknown): number | undefined {
  return isNode(node) ? node.range?.[0] : undefined;
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function faultAt(located: Located, path: Path, message: string): string {
  const field = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
  return [located.placeOf(path), field.slice(1), message].filter(Boolean).join(': ');
}

/** The value as the schema gives it. Throws an error with a line for each fault. */
export function checked<T>(located: Located, schema: z.ZodType<T>): T {
  const result = schema.safeParse(located.value, { error: plainMessage });
  if (result.success) return result.data;
  const faults = result.error.issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys'
      ? issue.keys.map((key) => faultAt(located, [...issue.path, key], 'unknown field; check its spelling and indent'))
      : faultAt(located, issue.path, issue.message),
  );
  throw new Error(faults.join('\n'));
}

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  int: 'a whole number',
  number: 'a number',
  array: 'a list',
  object: 'a map',
  record: 'a map',
};

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is required';
  if (issue.code === 'invalid_value')
    return `must be one of ${issue.values.map((value) => JSON.stringify(value)).join(', ')}`;
  if (issue.code !== 'invalid_type') return undefined;
  const lacksQuotes = issue.expected === 'string' && typeof issue.input !== 'object';
  return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}${lacksQuotes ? '; put it in quotes' : ''}`;
}
