import { sameAddress } from '../../api/address.ts';
import { Failure } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { listExposedServices, NODES } from '../../kube/resources.ts';
import { whyNobodyMayReserve } from '../../metallb/plan.ts';
import { classOf, isUserOf, ownerOf, type Pool, poolFor, POOLS, SERVICES_ANNOTATION } from '../../metallb/pool.ts';
import type { InventoryEntry } from '../shared/inventory.ts';
import { type MetalLBInventory, namesOf, unchangedPool } from '../shared/metallb-inventory.ts';
import { type Import, IMPORT_UNFINISHED, type NewOwner } from './import.ts';

export async function checkPoolImport(
  entry: InventoryEntry,
  { owner }: NewOwner,
  inventory: MetalLBInventory,
): Promise<Import> {
  const write = await planImport(inventory, entry, owner);
  const store = (pool: Pool, options = {}): Promise<Pool> =>
    pool.metadata.uid
      ? inventory.kube.replace(POOLS, pool, undefined, options)
      : inventory.kube.create(POOLS, pool, options);
  if (write) await store(write, { dryRun: true });
  const step = entry.owner
    ? `Give the pool ${entry.name} to ${owner}, and leave ${entry.owner} without it. A live Service that is on it stays there`
    : `Create the pool ${entry.name} for ${owner}`;
  const apply = async (): Promise<void> => {
    const pool = await planImport(inventory, entry, owner);
    if (pool) await store(pool);
  };
  const isFoundBy = ({ spec }: ReservedIP): Promise<boolean> =>
    Promise.resolve(!spec.address || sameAddress(spec.address, entry.address));
  return { spec: {}, isFoundBy, steps: write ? [step] : [], apply, unfinished: () => IMPORT_UNFINISHED };
}

/** The pool to write, from a fresh read. Undefined if it is the owner's already. */
async function planImport(
  inventory: MetalLBInventory,
  entry: InventoryEntry,
  owner: string,
): Promise<Pool | undefined> {
  const [pools, nodes] = await Promise.all([inventory.pools(), inventory.kube.list(NODES)]);
  const stored = unchangedPool(entry, pools);
  if (entry.owner === owner) return undefined;

  const address = entry.address!;
  const finding = whyNobodyMayReserve(address, { pools, nodes });
  if (finding) throw new Failure(finding);
  const retained = pools.find((pool) => ownerOf(pool) === owner);
  if (retained) throw new Error(`${owner} has the pool ${retained.metadata.name}. Give --as another name.`);

  const [namespace, name] = owner.split('/') as [string, string];
  const users = (await listExposedServices(inventory.kube)).filter(isUserOf(address));
  const outsiders = users.filter(({ metadata }) => metadata.namespace !== namespace);
  if (outsiders.length > 0) {
    throw new Error(`Service ${namesOf(outsiders)} would lose ${address} to namespace ${namespace}. Move it first.`);
  }
  const base = stored ?? { metadata: { name: entry.name, namespace: inventory.config.metallb.namespace } };
  const className = (stored && classOf(stored)) ?? entry.classes[0]!;
  const pool = poolFor({ address, namespace, name, className }, base);
  // Within a namespace only the owner changes, which costs no Service its address.
  if (entry.owner?.startsWith(`${namespace}/`)) return { ...pool, spec: stored!.spec };
  // The pool remembers Services by name alone, and in another namespace those names mean other Services.
  const { [SERVICES_ANNOTATION]: remembered, ...annotations } = pool.metadata.annotations ?? {};
  return { ...pool, metadata: { ...pool.metadata, annotations } };
}
