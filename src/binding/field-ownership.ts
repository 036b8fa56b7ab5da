import { PROGRAM } from '../api/names.ts';
import { valueAt } from '../api/service.ts';

/** An entry of `metadata.managedFields`. */
export interface Manager {
  manager?: string;
  operation?: string;
  subresource?: string;
  fieldsV1?: unknown;
}

type Tree = Record<string, object>;

/** What others own of these fields. Whoever changes a field takes it over, so this is read before. */
export function ownersOf(managers: Manager[], paths: string[][]): Manager[] {
  return managers.flatMap((entry) => {
    const owned = paths.map(stored).filter((path) => valueAt(entry.fieldsV1, path));
    const fieldsV1 = owned.reduce<Tree>(withPath, {});
    return entry.manager !== PROGRAM && owned.length > 0 ? { ...entry, fieldsV1 } : [];
  });
}

/**
 * The managers with each field that we took given back. If it stayed ours, a later server-side apply
 * could not change it; if it became nobody's, an apply could not remove it.
 */
export function givenBack(managers: Manager[], owners: Manager[], paths: string[][]): Manager[] {
  const result = structuredClone(managers);
  for (const path of paths.map(stored)) {
    const ours = result.find(({ manager, fieldsV1 }) => manager === PROGRAM && valueAt(fieldsV1, path));
    if (!ours) continue;
    ours.fieldsV1 = withoutPath(ours.fieldsV1 as Tree, path);
    for (const owner of owners.filter(({ fieldsV1 }) => valueAt(fieldsV1, path))) {
      const entry = result.find((it) => identityOf(it) === identityOf(owner));
      if (entry) entry.fieldsV1 = withPath(entry.fieldsV1 as Tree, path);
      else result.push({ ...owner, fieldsV1: withPath({}, path) });
    }
  }
  return result;
}

function identityOf({ manager, operation, subresource }: Manager): string {
  return [manager, operation, subresource].join();
}

function stored(path: string[]): string[] {
  return path.map((key) => `f:${key}`);
}

function withPath(tree: Tree, [key, ...rest]: string[]): Tree {
  return key === undefined ? tree : { ...tree, [key]: withPath((tree[key] ?? {}) as Tree, rest) };
}

/** An empty branch would read as owning the whole of it, so it goes too. */
function withoutPath(tree: Tree, [key, ...rest]: string[]): Tree {
  const { [key!]: branch, ...others } = tree;
  const pruned = rest.length > 0 ? withoutPath(branch as Tree, rest) : {};
  return Object.keys(pruned).length > 0 ? { ...others, [key!]: pruned } : others;
}
