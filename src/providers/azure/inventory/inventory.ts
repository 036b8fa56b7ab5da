import type { AzureConfig } from '../../../config/schema.ts';
import type { Inventory, InventoryContext } from '../../../provider-api/inventory.ts';
import { OutboundUses } from '../outbound/in-use.ts';
import { readDoomed } from '../outbound/made-by-aks.ts';
import { entryOf, listEntries, type AzureEntry } from './entries.ts';
import { findIP } from './find.ts';
import { prepareImport } from './import.ts';
import { releaseLists } from './release-scope.ts';
import { prepareRelease } from './release.ts';
import { openScope } from './scope.ts';

/** The public IPs in the classes' resource groups. */
export async function openAzureInventory(config: AzureConfig, context: InventoryContext): Promise<Inventory> {
  const scope = await openScope(config, context);
  const lists = releaseLists(scope);
  return {
    entries: () => listEntries(scope),
    doomedOutbound: async () => (scope.clusterInfo ? readDoomed(scope.arm, scope.clusterInfo.nodeResourceGroup) : []),
    find: async (reference) => {
      const ip = await findIP(reference, scope);
      return { ...entryOf(ip, config), outbound: (await new OutboundUses(scope.arm).of(ip))?.by };
    },
    prepareImport: (entry: AzureEntry, request, ui) => prepareImport(entry, request, { ...scope, ui }),
    prepareRelease: (entry: AzureEntry, ui, { inBulk }) => prepareRelease(entry, { ...scope, ui, lists, inBulk }),
  };
}
