// Finds the manifests that -f names. It renders nothing itself: a kustomization goes through kubectl, and a chart or a
// remote base is named as not read.
import { execFile } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { z } from 'zod';
import { command } from '../../api/finding.ts';
import {
  cannotRead,
  checked,
  faultAt,
  parseDocuments,
  readSource,
  type Source,
  STANDARD_INPUT,
} from '../shared/documents.ts';
import type { Unread } from './unread.ts';

const EXTENSIONS = ['.yaml', '.yml', '.json'];
const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

/** Flux lets an overlay take files from outside its folder, which kubectl by default does not. */
const KUSTOMIZE = ['kustomize', '--load-restrictor', 'LoadRestrictionsNone'];
/** Nothing listens on port 0. This stops a URL in a field that is not looked at here, such as a transformer's. */
const NO_FETCHING = {
  GIT_ALLOW_PROTOCOL: 'none',
  NO_PROXY: '',
  no_proxy: '',
  HTTP_PROXY: '127.0.0.1:0',
  HTTPS_PROXY: '127.0.0.1:0',
};
const REMOTE = /^(\w+:\/\/|git@|git::|github\.com[/:])/;

export interface ManifestSource extends Source {
  /** Set for a file that was only found in a folder, where values and the like may lie beside the manifests. */
  mayHoldOtherData?: boolean;
}

export async function sourcesAt(paths: string[]): Promise<{ sources: ManifestSource[]; unread: Unread[] }> {
  const sources: ManifestSource[] = [];
  const unread: Unread[] = [];
  const kustomizations = new Kustomizations();
  const visited = new Set<string>();
  const found: string[] = [];
  for (const path of new Set(paths)) {
    const isFolder = path !== STANDARD_INPUT && (await stat(path).catch(cannotRead(path))).isDirectory();
    if (isFolder) found.push(...(await filesIn(path, visited)));
    else if (isKustomization(path)) found.push(path);
    else sources.push(await readSource(path));
  }
  for (const file of found.filter(isKustomization)) await kustomizations.read(file);

  // A base or a patch counts only as its overlay renders it.
  for (const file of found.filter((it) => !kustomizations.parts.has(resolve(it)))) {
    const folder = dirname(file);
    if (basename(file) === 'Chart.yaml') {
      unread.push({
        kind: 'chart',
        name: folder,
        flag: `-f <(${command('helm', 'template', 'RELEASE', folder, '-n', 'NAMESPACE')})`,
      });
    } else if (!isKustomization(file)) {
      sources.push({ ...(await readSource(file)), mayHoldOtherData: true });
    } else {
      const { hasRemote, hasChart } = await kustomizations.read(file);
      const render = command('kubectl', ...KUSTOMIZE, ...(hasChart ? ['--enable-helm'] : []), folder);
      if (hasRemote || hasChart) unread.push({ kind: 'kustomization', name: folder, flag: `-f <(${render})` });
      else
        sources.push({ name: `<kubectl kustomize ${folder}>`, text: await kustomize(folder), mayHoldOtherData: true });
    }
  }
  return { sources, unread };
}

function isKustomization(path: string): boolean {
  return KUSTOMIZATIONS.includes(basename(path));
}

/** A kustomization or a chart stands for its whole folder, in which some files may never be applied. */
async function filesIn(folder: string, visited: Set<string>): Promise<string[]> {
  // A symbolic link can lead back up.
  if (visited.has(realpathSync(folder))) return [];
  visited.add(realpathSync(folder));
  const names = (await readdir(folder).catch(cannotRead(folder))).sort();
  const whole = [...KUSTOMIZATIONS, 'Chart.yaml'].find((name) => names.includes(name));
  if (whole) return [join(folder, whole)];

  const files: string[] = [];
  for (const name of names.filter((it) => !it.startsWith('.') && it !== 'node_modules')) {
    const path = join(folder, name);
    if (existsSync(path) && (await stat(path)).isDirectory()) files.push(...(await filesIn(path, visited)));
    else if (EXTENSIONS.includes(extname(name).toLowerCase())) files.push(path);
  }
  return files;
}

async function kustomize(folder: string): Promise<string> {
  const options = { env: { ...process.env, ...NO_FETCHING }, maxBuffer: Infinity };
  try {
    return (await promisify(execFile)('kubectl', [...KUSTOMIZE, resolve(folder)], options)).stdout;
  } catch (error) {
    const { code, stderr } = error as { code: unknown; stderr: string };
    const cause = code === 'ENOENT' ? 'kubectl is not on the PATH.' : stderr.trim();
    throw new Error(`Cannot render the kustomization in ${folder}: ${cause}`, { cause: error });
  }
}

const paths = z.array(z.string()).nullish();
const kustomizationSchema = z.object({
  kind: z.string().optional(),
  resources: paths,
  bases: paths,
  components: paths,
  patchesStrategicMerge: paths,
  patches: z.array(z.object({ path: z.string().optional() })).nullish(),
  configMapGenerator: z.array(z.object({ files: paths })).nullish(),
  helmCharts: z.array(z.unknown()).nullish(),
});

/** What a kustomization would have to download, with those that it includes. */
interface Downloads {
  hasRemote: boolean;
  hasChart: boolean;
}

/** Which kustomization includes what. */
class Kustomizations {
  /** The full paths of the files that are rendered only as part of another. */
  readonly parts = new Set<string>();
  /** Null while those that it includes are being read. */
  readonly #downloads = new Map<string, Downloads | null>();

  async read(file: string): Promise<Downloads> {
    const known = this.#downloads.get(realpathSync(file));
    if (known) return known;
    this.#downloads.set(realpathSync(file), null);
    const [document = { value: {}, placeOf: () => file }] = parseDocuments(await readSource(file));
    const { kind, helmCharts, patches, configMapGenerator, ...lists } = checked(document, kustomizationSchema);
    if (kind === 'Component') this.parts.add(resolve(file));

    const generated = configMapGenerator?.flatMap(({ files }) => files ?? []) ?? [];
    const downloads = { hasRemote: generated.some((it) => it.includes('://')), hasChart: !!helmCharts?.length };
    const references = Object.entries({ ...lists, patches: patches?.map(({ path }) => path) });
    for (const [field, list] of references) {
      for (const [index, reference] of list?.entries() ?? []) {
        if (!reference) continue;
        const path = join(dirname(file), reference);
        const base = KUSTOMIZATIONS.map((name) => join(path, name)).find(existsSync);
        this.parts.add(resolve(base ?? path));
        if (base && this.#downloads.get(realpathSync(base)) === null) {
          throw new Error(faultAt(document, [field, index], `${reference} leads back to this kustomization`));
        }
        const included = base ? await this.read(base) : { hasRemote: REMOTE.test(reference), hasChart: false };
        downloads.hasRemote ||= included.hasRemote;
        downloads.hasChart ||= included.hasChart;
      }
    }
    this.#downloads.set(realpathSync(file), downloads);
    return downloads;
  }
}
