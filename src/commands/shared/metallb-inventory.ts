import { isIP } from 'node:net';
import { canonicalAddress, inRanges } from '../../api/address.ts';
import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import type { MetalLBConfig } from '../../config/schema.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { listExposedServices, listReservations } from '../../kube/resources.ts';
import { editedPool } from '../../metallb/plan.ts';
import { classOf, isUserOf, ownerOf, type Pool, poolNameOf, POOLS, reservedAddress } from '../../metallb/pool.ts';
import { notInstalled } from '../../metallb/provider.ts';
import type { Inventory, InventoryEntry, ListedEntry } from './inventory.ts';

/** The pools that reserve an address. A free address of a class can be found too, so that it can be imported. */
export class MetalLBInventory implements Inventory {
  readonly config: MetalLBConfig;
  readonly kube: KubeClient;

  constructor(config: MetalLBConfig, kube: KubeClient) {
    this.config = config;
    this.kube = kube;
  }

  /** A pool has no holder but its cluster, so it is left behind once nothing there has it. */
  async entries(): Promise<ListedEntry[]> {
    const [entries, reservations] = await Promise.all([this.#reserved(), listReservations(this.kube)]);
    const claimed = new Set<string | undefined>(reservations.map(keyOf));
    return entries.map((entry) => ({
      ...entry,
      leftBehind: !entry.attachment && !claimed.has(entry.owner),
      heldHere: true,
      duplicates: entries.filter((other) => other !== entry && other.owner === entry.owner).map(({ name }) => name),
    }));
  }

  async find(references: string[]): Promise<InventoryEntry[]> {
    const reserved = references.length > 0 ? await this.#reserved() : [];
    return references.map((reference) => this.#findAmong(reserved, reference));
  }

  #findAmong(reserved: InventoryEntry[], reference: string): InventoryEntry {
    const address = isIP(reference) ? canonicalAddress(reference) : undefined;
    const name = address ? poolNameOf(address) : reference;
    const entry = reserved.find((candidate) => candidate.name === name);
    if (entry) return { ...entry, address: entry.address ?? address };
    if (!address) throw new Error(`${reference} is neither an address nor a pool that \`reserved-ip list\` shows.`);

    const classes = this.#classesWith(address);
    if (classes.length > 0) return { name, address, classes };
    throw new Error(`${address} is in no class. Add it to classes.NAME.addresses in the chart's values.`);
  }

  async #reserved(): Promise<InventoryEntry[]> {
    const [pools, services] = await Promise.all([this.pools(), listExposedServices(this.kube)]);
    return pools.filter(ownerOf).map((pool) => this.#entryOf(pool, services));
  }

  /** All of MetalLB's, or the one with this name. */
  pools(name?: string): Promise<Pool[]> {
    const { namespace } = this.config.metallb;
    return this.kube
      .list(POOLS, { namespace, fieldSelector: name && `metadata.name=${name}` })
      .catch((error: unknown) => {
        throw hasStatus(error, 404) ? new Failure(notInstalled(namespace)) : error;
      });
  }

  #entryOf(pool: Pool, services: Service[]): InventoryEntry {
    const address = reservedAddress(pool);
    const users = address ? services.filter(isUserOf(address)) : [];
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
    return Object.entries(this.config.classes)
      .filter(([name, { addresses }]) => name === givenBy || inRanges(address, addresses))
      .map(([name]) => name);
  }
}

/** The entry's pool, if it has one. Throws unless it is as the entry says, and holds nothing but its address. */
export function unchangedPool({ name, address, owner }: InventoryEntry, pools: Pool[]): Pool | undefined {
  const pool = pools.find((candidate) => candidate.metadata.name === name && ownerOf(candidate));
  if (pool && !reservedAddress(pool)) throw new Failure(editedPool(pool, address ?? 'the address in its name'));
  if ((pool && ownerOf(pool)) === owner) return pool;
  throw new Error(`Someone changed the pool ${name} meanwhile. Run this again to see how things stand.`);
}

export function namesOf(services: Service[], separator = ', '): string {
  return services.map(keyOf).sort().join(separator);
}
