import type { ListFilter } from '../inventory/list.ts';
import { releaseSet } from '../inventory/release-set.ts';
import { releaseAddress } from '../inventory/release.ts';
import { inventoryContext, type InstallationOptions } from './installation.ts';

export interface ReleaseOptions extends InstallationOptions, ListFilter {
  all?: boolean;
  dryRun?: boolean;
  yes?: boolean;
}

export async function release(references: string[], options: ReleaseOptions): Promise<void> {
  requireOneSelection(references, options);
  const { namespace, unused, dryRun = false } = options;
  const context = await inventoryContext(options);
  if (references.length === 1) await releaseAddress(references[0]!, dryRun, context);
  else await releaseSet({ references, namespace, unused, dryRun }, context);
}

function requireOneSelection(references: string[], { all, unused, namespace }: ReleaseOptions): void {
  if (references.length > 0) {
    if (all ?? unused ?? namespace)
      throw new Error('Name the addresses, or choose them with --all, --unused and -n, but not both.');
  } else if (all) {
    if (!namespace) throw new Error('--all needs -n, the namespace whose addresses are to go.');
  } else if (!unused) {
    throw new Error('Name an address, or give -n NAMESPACE --all, or --unused.');
  }
}
