import { createOrUpdate as putGroup } from '@azure/arm-resources/api/resourceGroups';
import { manifestOf, type ReservedIPManifest } from '../../../api/manifest.ts';
import { keyOf } from '../../../api/object.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import type { AzureConfig } from '../../../config/schema.ts';
import { resumable } from '../../../steps/interruption.ts';
import { waitFor, type WaitOptions } from '../../../steps/waiting.ts';
import type { Arm } from '../arm/client.ts';
import { locationByClass, locationOf, sameName, type IPLocation } from '../arm/ids.ts';
import { armForPerson } from '../arm/sign-in.ts';
import { isLockedBy, scopesOf } from '../cache/group-locks.ts';
import { regionName } from '../discovery.ts';
import { ownedIn } from '../inventory/owned-ips.ts';
import { isNodeGroup } from '../node-group.ts';
import { isBusy, ownerOf, type PublicIP } from '../public-ip/model.ts';
import { azureSpecOf, type Wanted } from '../public-ip/settings.ts';
import { clusterSettings } from './cluster-settings.ts';
import { planReserve, type Found, type ReservePlan } from './plan.ts';

const POLL_MS = 1000;
const MOST_WRITES = 3;

export interface ReserveRequest {
  reservation: ReservedIP;
  /** Its one class has the group. */
  config: AzureConfig;
  /** By default the group's. With it, a missing group is made. */
  location?: string;
}

export interface Reserved {
  manifest: ReservedIPManifest;
  /** How to create a cluster whose traffic leaves from the address, line by line. */
  settings: string[];
}

/** Makes and locks the IP, unless the owner has it already. It needs no cluster, and is safe to stop and repeat. */
export async function reserveIP(request: ReserveRequest, options: WaitOptions): Promise<Reserved> {
  const { reservation, config } = request;
  const { clock, ui } = options;
  const subscriptionID = config.azure.subscriptionID ?? process.env.AZURE_SUBSCRIPTION_ID;
  if (!subscriptionID) throw new Error('Give --subscription, or set AZURE_SUBSCRIPTION_ID.');
  const arm = armForPerson(subscriptionID, config.azure, clock);
  const settings = config.classes.default!;
  const { hasGroup, location } = await readGroup(arm, settings.resourceGroup, request.location);
  const clusterInfo = { subscriptionID, location, nodeResourceGroup: '' };
  const wanted = { reservation, settings, clusterInfo, environment: config.environment, now: new Date(clock.now()) };
  const reserver = new Reserver(arm, wanted, { ...options, pollMs: POLL_MS });
  // What is refused here has changed nothing, so its message needs no word on going on.
  if (hasGroup) await reserver.plan();

  const unfinished = 'The address is not ready to use yet. Run the same command to go on: it makes no second one.';
  const ip = await resumable(ui, unfinished, async () => {
    if (!hasGroup) {
      await putGroup(arm.resources, settings.resourceGroup, { location });
      ui.say(`Made the resource group ${settings.resourceGroup} in ${location}.`);
    }
    return reserver.run();
  });
  const spec = { ...reservation.spec, address: ip.ipAddress, azure: azureSpecOf(ip) };
  return { manifest: manifestOf({ ...reservation, spec }), settings: spec.outbound ? clusterSettings(ip) : [] };
}

async function readGroup(arm: Arm, name: string, given?: string): Promise<{ hasGroup: boolean; location: string }> {
  const group = await arm.getGroup(name);
  if (isNodeGroup(group, undefined)) {
    throw new Error(`${name} is a node resource group, which is deleted with its cluster. Give a group of your own.`);
  }
  const location = given ?? group?.location;
  if (location) return { hasGroup: !!group, location: regionName(location) };
  throw new Error(
    `The subscription ${arm.subscriptionID} has no resource group ${name}. To make it, give --location the cluster's region.`,
  );
}

class Reserver {
  readonly #arm: Arm;
  readonly #wanted: Wanted;
  readonly #options: WaitOptions;
  readonly #location: IPLocation;
  readonly #owner: string;
  #writes = 0;

  constructor(arm: Arm, wanted: Wanted, options: WaitOptions) {
    this.#arm = arm;
    this.#wanted = wanted;
    this.#options = options;
    this.#location = locationByClass(wanted.reservation, wanted.settings);
    this.#owner = keyOf(wanted.reservation);
  }

  async plan(): Promise<ReservePlan> {
    return planReserve(await this.#find(), this.#wanted);
  }

  async run(): Promise<PublicIP> {
    const ip = await this.#provide();
    await this.#lock(ip);
    // The operator finds an IP by its owner only in a list, and would otherwise create a second one.
    await waitFor(`Azure's list of ${this.#location.group} to show the address`, this.#options, async () => {
      const listed = await this.#arm.listIPs(this.#location.group);
      const isShown = listed.some((it) => sameName(it.id, ip.id) && ownerOf(it) === this.#owner && it.ipAddress);
      return isShown ? undefined : 'Lists can lag by minutes.';
    });
    // A list that shows this IP also shows any that the owner got just before it.
    await this.plan();
    const is = this.#writes > 0 ? 'is now' : 'was already';
    this.#options.ui.say(`${ip.ipAddress} ${is} reserved for ${this.#owner} in ${ip.location}, and is locked.`);
    return ip;
  }

  async #find(): Promise<Found> {
    const named = await this.#arm.getIP(this.#location);
    const listed = await ownedIn(this.#arm, this.#location.group, this.#owner, [this.#wanted.settings]);
    const isOwned = !!named && ownerOf(named) === this.#owner;
    return { named, owned: isOwned ? [named, ...listed.filter(({ id }) => !sameName(id, named.id))] : listed };
  }

  /** Each try starts from a read, so a write whose answer was lost is not made twice. */
  async #provide(): Promise<PublicIP> {
    let ip: PublicIP | undefined;
    await waitFor('Azure to make the IP', this.#options, async () => {
      const found = await this.#find();
      if (found.owned.some(isBusy)) return 'It is working on it.';
      const plan = planReserve(found, this.#wanted);
      if (plan.step === 'done') return void (ip = plan.ip);
      if (this.#writes === MOST_WRITES) throw new Error("Azure gave the IP no address. Read the group's activity log.");
      await this.#arm.putIP(this.#location, plan.body);
      this.#writes++;
      return 'It has accepted the request.';
    });
    return ip!;
  }

  #lock(ip: PublicIP): Promise<void> {
    return waitFor('the lock', this.#options, async () => {
      const locks = scopesOf(await this.#arm.listLocks(this.#location.group));
      if (!isLockedBy(locks, ip)) await this.#arm.lockIP(locationOf(ip.id));
      return undefined;
    });
  }
}
