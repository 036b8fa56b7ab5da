import { isIP } from 'node:net';
import { canonicalAddress, inRanges, sameAddress } from '../../api/address.ts';
import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { MetalLBConfig } from '../../config/schema.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { listReservations, NODES, SERVICES } from '../../kube/resources.ts';
import { addressObstacle, editedPool } from '../../metallb/plan.ts';
import { classOf, ownerOf, type Pool, poolFor, poolNameOf, POOLS, reservedAddress, uses } from '../../metallb/pool.ts';
import { notInstalled } from '../../metallb/provider.ts';
import type {
  Change,
  Import,
  ImportRequest,
  Inventory,
  InventoryContext,
  InventoryEntry,
  ListedEntry,
} from './inventory.ts';
import { atomic, type UserInterface } from './steps.ts';

export function openMetalLBInventory(config: MetalLBConfig, { kube }: InventoryContext): Inventory {
  if (!kube) throw new Error("MetalLB's addresses are kept in the cluster. Choose one with --context.");
  return new MetalLBInventory(config, kube);
}

/** The pools that reserve an address. A free address of a class can be found too, so that it can be imported. */
class MetalLBInventory implements Inventory {
  readonly #config: MetalLBConfig;
  readonly #kube: KubeClient;

  constructor(config: MetalLBConfig, kube: KubeClient) {
    this.#config = config;
    this.#kube = kube;
  }

  /** A pool has no holder but its cluster, so it is left behind once nothing there has it. */
  async entries(): Promise<ListedEntry[]> {
    const [entries, reservations] = await Promise.all([this.#reserved(), listReservations(this.#kube)]);
    const claimed = new Set<string | undefined>(reservations.map(keyOf));
    return entries.map((entry) => ({
      ...entry,
      leftBehind: !entry.attachment && !claimed.has(entry.owner),
      heldHere: true,
      duplicates: entries.filter((other) => other !== entry && other.owner === entry.owner).map(({ name }) => name),
    }));
  }

  async find(reference: string): Promise<InventoryEntry> {
    const address = isIP(reference) ? canonicalAddress(reference) : undefined;
    const name = address ? poolNameOf(address) : reference;
    const entry = (await this.#reserved()).find((candidate) => candidate.name === name);
    if (entry) return { ...entry, address: entry.address ?? address };
    if (!address) throw new Error(`${reference} is neither an address nor a pool that \`reserved-ip list\` shows.`);

    const classes = this.#classesWith(address);
    if (classes.length > 0) return { name, address, classes };
    throw new Error(`${address} is in no class. Add it to classes.NAME.addresses in the chart's values.`);
  }

  async prepareImport(entry: InventoryEntry, { owner }: ImportRequest): Promise<Import> {
    const write = await this.#planImport(entry, owner);
    const step = entry.owner
      ? `Give the pool ${entry.name} to ${owner}, and leave ${entry.owner} without it. A live Service that is on it stays there`
      : `Create the pool ${entry.name} for ${owner}`;
    const apply = async (): Promise<void> => {
      const pool = await this.#planImport(entry, owner);
      if (pool) await (pool.metadata.uid ? this.#kube.replace(POOLS, pool) : this.#kube.create(POOLS, pool));
    };
    const isFoundBy = ({ spec }: ReservedIP): Promise<boolean> =>
      Promise.resolve(!spec.address || sameAddress(spec.address, entry.address));
    return { spec: {}, isFoundBy, steps: write ? [step] : [], apply };
  }

  async prepareRelease(entry: InventoryEntry, ui: UserInterface): Promise<Change> {
    await this.#releasable(entry);
    return {
      steps: [
        `Delete the pool ${entry.name}, last owned by ${entry.owner}. Any ReservedIP can then take ${entry.address}`,
      ],
      apply: async () => {
        const pool = await this.#releasable(entry);
        const state = `The pool ${entry.name} may or may not be deleted. To finish, run the same command.`;
        await atomic(
          ui,
          () => state,
          () => this.#kube.delete(POOLS, pool),
        );
      },
    };
  }

  async #reserved(): Promise<InventoryEntry[]> {
    const [pools, services] = await Promise.all([this.#pools(), this.#kube.list(SERVICES)]);
    return pools.filter(ownerOf).map((pool) => this.#entryOf(pool, services));
  }

  /** The pool to write, from a fresh read. Undefined if it is the owner's already. */
  async #planImport(entry: InventoryEntry, owner: string): Promise<Pool | undefined> {
    const [pools, nodes] = await Promise.all([this.#pools(), this.#kube.list(NODES)]);
    const stored = unchangedPool(entry, pools);
    if (entry.owner === owner) return undefined;

    const address = entry.address!;
    const obstacle = addressObstacle(address, { pools, nodes });
    if (obstacle) throw new Failure(obstacle);
    const retained = pools.find((pool) => ownerOf(pool) === owner);
    if (retained)
      throw new Error(`${owner} has the pool ${retained.metadata.name}. Release it, or give --as another name.`);

    const [namespace, name] = owner.split('/') as [string, string];
    const strangers = (await this.#usersOf(address)).filter(({ metadata }) => metadata.namespace !== namespace);
    if (strangers.length > 0) {
      throw new Error(`Service ${namesOf(strangers)} would lose ${address} to namespace ${namespace}. Move it first.`);
    }
    const base = stored ?? { metadata: { name: entry.name, namespace: this.#config.metallb.namespace } };
    const className = (stored && classOf(stored)) ?? entry.classes[0]!;
    const pool = poolFor({ address, namespace, name, className }, base);
    // Within a namespace only the owner changes, which costs no Service its address.
    return entry.owner?.startsWith(`${namespace}/`) ? { ...pool, spec: stored!.spec } : pool;
  }

  async #releasable(entry: InventoryEntry): Promise<Pool> {
    const pool = unchangedPool(entry, await this.#pools());
    if (!pool) throw new Error(`${entry.address} is not reserved, so there is nothing to release.`);
    const users = await this.#usersOf(entry.address!);
    if (users.length > 0) throw new Error(`${entry.address} is in use by Service ${namesOf(users)}.`);
    return pool;
  }

  async #usersOf(address: string): Promise<Service[]> {
    return (await this.#kube.list(SERVICES)).filter((service) => uses(service, address));
  }

  #pools(): Promise<Pool[]> {
    const { namespace } = this.#config.metallb;
    return this.#kube.list(POOLS, { namespace }).catch((error: unknown) => {
      throw hasStatus(error, 404) ? new Failure(notInstalled(namespace)) : error;
    });
  }

  #entryOf(pool: Pool, services: Service[]): InventoryEntry {
    const address = reservedAddress(pool);
    const users = services.filter((service) => address && uses(service, address));
    return {
      name: pool.metadata.name,
      address,
      classes: this.#classesWith(address ?? '', classOf(pool)),
      owner: ownerOf(pool),
      attachment: users.length > 0 ? { id: `Service ${namesOf(users)}`, summary: namesOf(users, ',') } : undefined,
      reservedAt: pool.metadata.creationTimestamp,
    };
  }

  /** The class that gave an address out still has it, whatever its ranges are now. */
  #classesWith(address: string, givenBy?: string): string[] {
    return Object.entries(this.#config.classes)
      .filter(([name, { addresses }]) => name === givenBy || inRanges(address, addresses))
      .map(([name]) => name);
  }
}

/** The entry's pool, if it has one. Throws unless it is as the entry says, and holds nothing but its address. */
function unchangedPool({ name, address, owner }: InventoryEntry, pools: Pool[]): Pool | undefined {
  const pool = pools.find((candidate) => candidate.metadata.name === name && ownerOf(candidate));
  if (pool && !reservedAddress(pool)) throw new Failure(editedPool(pool, address ?? 'the address in its name'));
  if ((pool && ownerOf(pool)) === owner) return pool;
  throw new Error(`Someone changed the pool ${name} meanwhile. Run this again to see how things stand.`);
}

function namesOf(services: Service[], separator = ', '): string {
  return services.map(keyOf).sort().join(separator);
}
