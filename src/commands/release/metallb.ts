import type { Service } from '../../api/service.ts';
import { isUserOf, type Pool, POOLS } from '../../metallb/pool.ts';
import type { InventoryEntry } from '../shared/inventory.ts';
import { type MetalLBInventory, namesOf, unchangedPool } from '../shared/metallb-inventory.ts';
import { atomic } from '../shared/steps.ts';
import type { Checking, Release } from './release.ts';

export async function checkPoolRelease(
  inventory: MetalLBInventory,
  entry: InventoryEntry,
  { ui, services }: Checking,
): Promise<Release> {
  await inventory.kube.delete(POOLS, await releasable(inventory, entry, services), { dryRun: true });
  return {
    steps: [
      `Delete the pool ${entry.name}, last owned by ${entry.owner}. Any ReservedIP can then take ${entry.address}`,
    ],
    apply: async (current) => {
      const pool = await releasable(inventory, entry, current);
      const state = `The pool ${entry.name} may or may not be deleted. To finish, run the same command.`;
      await atomic(
        ui,
        () => state,
        () => inventory.kube.delete(POOLS, pool),
      );
    },
  };
}

async function releasable(inventory: MetalLBInventory, entry: InventoryEntry, services: Service[]): Promise<Pool> {
  const pool = unchangedPool(entry, await inventory.pools(entry.name));
  if (!pool) throw new Error(`${entry.address} is not reserved, so there is nothing to release.`);
  const users = services.filter(isUserOf(entry.address!));
  if (users.length > 0) throw new Error(`${entry.address} is in use by Service ${namesOf(users)}.`);
  return pool;
}
