import { readdir, readFile, stat } from 'node:fs/promises';
import { basename, extname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, type Tags } from 'yaml';
import { z } from 'zod';
import { command, messageOf } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { checkConfig } from '../../config/load.ts';
import {
  azureSettingsSchema,
  azureValuesSchema,
  chartValuesSchema,
  type Config,
  configSchemas,
} from '../../config/schema.ts';

export const STANDARD_INPUT = '-';

const EXTENSIONS = ['.yaml', '.yml', '.json'];
const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file or folder',
  EACCES: 'permission is denied',
  EISDIR: 'it is a folder',
};

/** One that only lists files and folders, and so changes no object. */
const plainKustomization = z.strictObject({
  apiVersion: z.string().optional(),
  kind: z.literal('Kustomization').optional(),
  resources: z.array(z.string().regex(/^[^:?]+$/)),
});

export async function readSource(path: string): Promise<Source> {
  const name = path === STANDARD_INPUT ? '<stdin>' : path;
  const bytes = await (path === STANDARD_INPUT ? buffer(process.stdin) : readFile(path).catch(cannotRead(path)));
  try {
    return { name, text: new TextDecoder('utf-8', { fatal: true }).decode(bytes) };
  } catch (error) {
    throw new Error(`${name} is not UTF-8 text. Save it as UTF-8.`, { cause: error });
  }
}

/** A file, standard input, or the manifests in a folder and in those below it. */
export async function sourcesAt(path: string): Promise<Source[]> {
  const isFolder = path !== STANDARD_INPUT && (await stat(path).catch(cannotRead(path))).isDirectory();
  if (isFolder) return sourcesIn(path);
  return KUSTOMIZATIONS.includes(basename(path)) ? sourcesListedBy(path) : [await readSource(path)];
}

async function sourcesIn(folder: string): Promise<Source[]> {
  const names = (await readdir(folder).catch(cannotRead(folder))).sort();
  const kustomization = KUSTOMIZATIONS.find((name) => names.includes(name));
  if (kustomization) return sourcesListedBy(join(folder, kustomization));
  if (names.includes('Chart.yaml')) throw needsRendering(`${folder} is a Helm chart.`, 'helm', 'template', folder);

  const sources: Source[] = [];
  for (const name of names.filter((it) => !it.startsWith('.') && it !== 'node_modules')) {
    const path = join(folder, name);
    if ((await stat(path).catch(cannotRead(path))).isDirectory()) sources.push(...(await sourcesIn(path)));
    else if (EXTENSIONS.includes(extname(name))) sources.push({ ...(await readSource(path)), mayHoldOtherData: true });
  }
  return sources;
}

/** Reading the folder's files instead would count one that is never applied, or miss a change of namespace. */
async function sourcesListedBy(kustomization: string): Promise<Source[]> {
  const folder = join(kustomization, '..');
  const [document] = parseDocuments(await readSource(kustomization));
  const { data } = plainKustomization.safeParse(document?.value);
  if (!data) throw needsRendering(`${kustomization} does more than list files.`, 'kubectl', 'kustomize', folder);
  const sources: Source[] = [];
  for (const resource of data.resources) sources.push(...(await sourcesAt(join(folder, resource))));
  return sources;
}

function needsRendering(cause: string, ...render: string[]): Error {
  return new Error(`${cause} Plan what it renders: ${command(...render)} | ${PROGRAM} plan -f -`);
}

function cannotRead(path: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    throw new Error(`Cannot read ${path}: ${CAUSES[error.code ?? ''] ?? error.message}.`, { cause: error });
  };
}

export interface Source {
  name: string;
  text: string;
  /** Set for a file that was only found in a folder, where values and the like may lie beside the manifests. */
  mayHoldOtherData?: boolean;
}

export type Path = PropertyKey[];

/** A value from a file, which can say where each of its fields was written. */
export interface Located {
  value: unknown;
  /** `file:line:column` of the field, or of the nearest one above it that is there. */
  placeOf(path: Path): string;
}

/** Kubernetes and Helm read YAML 1.1, in which `no` is false, but without its dates and its numbers in base 60. */
const AS_KUBECTL_READS = {
  version: '1.1',
  prettyErrors: false,
  logLevel: 'silent',
  customTags: (tags: Tags): Tags =>
    tags.filter((it) => typeof it === 'string' || (it.format !== 'TIME' && !it.tag.endsWith(':timestamp'))),
} as const;

/** The documents of a YAML or JSON text that are not empty. */
export function parseDocuments({ name, text }: Source): Located[] {
  const lineCounter = new LineCounter();
  const placeAt = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${name}:${line}:${col}`;
  };
  return parseAllDocuments(text, { ...AS_KUBECTL_READS, lineCounter }).flatMap((document) => {
    // Charts often repeat a label, which Helm allows. At the margin, a repeated key means that a `---` is missing.
    const isTolerated = (offset: number): boolean =>
      lineCounter.linePos(offset).col > 1 && document.get('kind') !== 'ReservedIP';
    const error = document.errors.find(({ code, pos }) => code !== 'DUPLICATE_KEY' || !isTolerated(pos[0]));
    if (error) throw new Error(`${placeAt(error.pos[0])}: not valid YAML: ${error.message}`);

    const placeOf = (path: Path): string => placeAt(offsetOf(document.contents, path) ?? document.range[0]);
    const value = valueOf(document, placeOf([]));
    return value === null ? [] : { value, placeOf };
  });
}

function valueOf(document: Document, place: string): unknown {
  try {
    return document.toJS();
  } catch (error) {
    throw new Error(`${place}: not valid YAML: ${messageOf(error)}`, { cause: error });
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

type Values = Record<string, unknown>;

const CHART_ONLY = Object.keys(chartValuesSchema.shape);
const CHART_ONLY_IN_AZURE = Object.keys(azureValuesSchema.shape).filter((key) => !(key in azureSettingsSchema.shape));

export async function readValues(paths: string[]): Promise<Config> {
  return configFromValues(await Promise.all(paths.map(readSource)));
}

/** The configuration that the chart would render from these files, of which the later ones win. */
export function configFromValues(sources: Source[]): Config {
  const layers = sources.flatMap(parseDocuments).map((document) => {
    if (isMapping(document.value)) return document.value;
    throw new Error(faultAt(document, [], "must be a map of the chart's values"));
  });
  const values = without(layers.reduce(merged, {}), CHART_ONLY);
  if (isMapping(values.azure)) values.azure = without(values.azure, CHART_ONLY_IN_AZURE);
  // The chart's defaults have an empty section for each provider.
  const unused = Object.keys(configSchemas).filter((name) => isEmpty(values[name]));
  return checkConfig(without(values, unused), sources.map(({ name }) => name).join(' with '));
}

/** As Helm does it: maps are merged, anything else is replaced, and null removes a key. */
function merged(base: Values, layer: Values): Values {
  const result = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(layer)) {
    const before = result.get(key);
    if (value === null) result.delete(key);
    else result.set(key, isMapping(value) ? merged(isMapping(before) ? before : {}, value) : value);
  }
  return Object.fromEntries(result);
}

function without(values: Values, keys: string[]): Values {
  return Object.fromEntries(Object.entries(values).filter(([key]) => !keys.includes(key)));
}

function isEmpty(value: unknown): boolean {
  return isMapping(value) && Object.keys(value).length === 0;
}
