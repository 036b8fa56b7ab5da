// Some objects have a controller apply further manifests. `plan` follows none of them, and says which it met.
import { existsSync } from 'node:fs';
import { resolve, sep } from 'node:path';
import { command } from '../../api/finding.ts';
import { valueAt } from '../../api/service.ts';

/** Something that leads to further manifests. */
export interface Unread {
  kind: 'Flux Kustomization' | 'HelmRelease' | 'Application' | 'chart' | 'kustomization';
  /** Its folder, or its `namespace/name`. */
  name: string;
  /** The folder that it applies, where it names one. */
  path?: string;
  /** What to add to the command line to have it read. Null where that cannot be told. */
  flag: string | null;
}

const KINDS: Record<string, Unread['kind']> = {
  'kustomize.toolkit.fluxcd.io Kustomization': 'Flux Kustomization',
  'helm.toolkit.fluxcd.io HelmRelease': 'HelmRelease',
  'argoproj.io Application': 'Application',
  'argoproj.io ApplicationSet': 'Application',
};

/** With one of these, a Flux Kustomization applies something else than its folder renders to. */
const FLUX_EDITS = ['targetNamespace', 'patches', 'components', 'namePrefix', 'nameSuffix', 'postBuild'];

function textsAt(object: unknown, ...paths: string[][]): string[] {
  return paths.map((path) => valueAt(object, path)).filter((it) => typeof it === 'string');
}

/** Leaves out those that `flux build` has rendered into the input, and those whose folder is among `paths`. */
export function unreadBehind(objects: { apiVersion: string; kind: string }[], paths: string[]): Unread[] {
  const fluxLabels = ['namespace', 'name'].map((key) => ['metadata', 'labels', `kustomize.toolkit.fluxcd.io/${key}`]);
  const built = new Set(objects.map((object) => textsAt(object, ...fluxLabels).join('/')));
  const isGiven = (folder: string): boolean =>
    paths.some((it) => (resolve(folder) + sep).startsWith(resolve(it) + sep));

  const unread = objects.flatMap((object): Unread | [] => {
    const kind = KINDS[`${object.apiVersion.split('/')[0]} ${object.kind}`];
    if (!kind) return [];
    const [namespace, own = ''] = ['namespace', 'name'].map((key) => textsAt(object, ['metadata', key])[0]);
    const name = namespace ? `${namespace}/${own}` : own;
    // A path cannot leave its repository, so one that tries begins at the root.
    const path = textsAt(object, ['spec', 'path'], ['spec', 'source', 'path'])[0]?.replace(/^(\.\.)?\//, './');
    if (kind === 'Flux Kustomization' && built.has(name)) return [];
    // The folder may be in another repository, or have a variable in its name.
    if (!path || !existsSync(path)) return { kind, name, path, flag: null };
    if (FLUX_EDITS.some((field) => valueAt(object, ['spec', field]))) {
      const build = command('flux', 'build', 'kustomization', own, '-n', namespace ?? 'flux-system', '--path', path);
      return { kind, name, path, flag: `-f <(${build})` };
    }
    return isGiven(path) ? [] : { kind, name, path, flag: command('-f', path) };
  });
  return [...new Map(unread.map((it) => [JSON.stringify(it), it])).values()];
}
