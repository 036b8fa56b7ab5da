import pRetry from 'p-retry';
import { adoptCommand, messageOf } from '../../api/finding.ts';
import type { Arm } from '../../azure/arm/client.ts';
import { azCommandOn, ifForbidden, isForbidden, isTransient } from '../../azure/arm/errors.ts';
import { groupIn, type IPLocation, locationOf, sameName } from '../../azure/arm/ids.ts';
import {
  attachmentOf,
  cloudProviderTagOf,
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  isBusy,
  mergeTags,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
  tagOf,
  type Tags,
} from '../../azure/ip/model.ts';
import { type Context, isIn, ownerKey, RESCUE_TAG } from '../adopt/adoption.ts';
import { isOwned, needsUntagging, remainingWaitMs, type State } from '../adopt/plan.ts';
import { factsOf } from '../adopt/services.ts';
import { isAKSOutboundIP } from './azure-state.ts';
import type { InteractiveScope } from './installation.ts';
import type { AzureEntry, ImportRequest } from './inventory.ts';
import { pause, sideBySide, waitFor } from './steps.ts';

const POLL_MS = 500;
const OPERATION_DEADLINE_MS = 5 * 60_000;

/** The IP once no operation on it is under way, or undefined if it does not exist. */
export async function readAtRest(arm: Arm, location: IPLocation): Promise<PublicIP | undefined> {
  const deadline = arm.clock.now() + OPERATION_DEADLINE_MS;
  for (;;) {
    const ip = await arm.getIP(location);
    if (!ip || !isBusy(ip)) return ip;
    if (arm.clock.now() > deadline)
      throw new Error(`Azure is still working on the IP ${location.name}. Try again later.`);
    await arm.clock.sleep(POLL_MS);
  }
}

export async function readExisting(arm: Arm, location: IPLocation): Promise<PublicIP> {
  const ip = await readAtRest(arm, location);
  if (!ip) throw new Error(`The group ${location.group} no longer has the IP ${location.name}.`);
  return ip;
}

/** The IP's tags with these set, or removed where the value is undefined. */
export function tagsWith(ip: PublicIP, changes: Partial<Tags>): Tags {
  const entries = Object.entries(changes);
  const isRemoved = (key: string): boolean => entries.some(([it, value]) => value === undefined && sameName(it, key));
  const merged = mergeTags(ip.tags, changes as Tags);
  return Object.fromEntries(Object.entries(merged).filter(([key]) => !isRemoved(key)));
}

export function changedMeanwhile({ name }: { name: string }): Error {
  return new Error(`Someone changed ${name} meanwhile, so this stopped. Run it again to see how things stand.`);
}

/**
 * Writes the tags that `wanted` gives for the IP as it is now, until it gives none. A write that
 * loses a race, or whose answer is lost, is planned again from a fresh read.
 */
export function changeTags(
  arm: Arm,
  location: IPLocation,
  wanted: (ip: PublicIP) => Tags | undefined,
): Promise<PublicIP> {
  const attempt = async (): Promise<PublicIP> => {
    const before = await readExisting(arm, location);
    const tags = wanted(before);
    if (!tags) return before;
    await arm.putIP(location, { ...before, tags });
    const after = await readExisting(arm, location);
    if (!wanted(after)) return after;
    throw new Error(`The tags of ${location.name} did not stay as written. Find what resets them, such as a policy.`);
  };
  return pRetry(attempt, { retries: 5, minTimeout: POLL_MS, shouldRetry: ({ error }) => isTransient(error) });
}

const IMPORT_POLL_MS = 1000;

/** The writes and waits of an import. Each is planned from the IP's tags, so a stopped import can be run again. */
export class Importer {
  readonly #entry: AzureEntry;
  readonly #wanted: WantedOwnership & ImportRequest;
  readonly #scope: InteractiveScope;
  readonly #location: IPLocation;

  constructor(entry: AzureEntry, wanted: WantedOwnership & ImportRequest, scope: InteractiveScope) {
    this.#entry = entry;
    this.#wanted = wanted;
    this.#scope = scope;
    this.#location = locationOf(entry.resourceID);
  }

  async run(): Promise<void> {
    for (;;) {
      this.#scope.ui.signal.throwIfAborted();
      const ip = await readExisting(this.#scope.arm, this.#location);
      const plan = this.#plan(ip);
      if (plan.step === 'done') break;
      if (plan.step === 'untag') await this.#untag(ip);
      else if (plan.step === 'wait') await this.#waitOutCache(plan.ms);
      else await this.#own(ip);
    }
    // The operator finds an IP by its owner only in a list, and would otherwise create a second one.
    await this.#untilListed('the owner', (ip) => this.#isAsWanted(ip));
  }

  /** Puts back the owner and the environment that the IP had. */
  async undo(): Promise<void> {
    const { owner, environment } = this.#entry;
    await changeTags(this.#scope.arm, this.#location, (ip) => {
      const isAsItWas = ownerOf(ip) === owner && environmentOf(ip) === environment;
      if (isAsItWas || !this.#isAsWanted(ip)) return undefined;
      return tagsWith(ip, { [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment });
    });
  }

  #plan(ip: PublicIP): ImportStep {
    const [entry, wanted] = [this.#entry, this.#wanted];
    const isAsExpected =
      ip.ipAddress === entry.address &&
      [undefined, entry.owner, wanted.owner].includes(ownerOf(ip)) &&
      [entry.environment, wanted.environment].includes(environmentOf(ip));
    if (!isAsExpected) throw changedMeanwhile(entry);
    return planImport(ip, wanted, this.#scope.arm.clock.now());
  }

  #isAsWanted(ip: PublicIP): boolean {
    return ownerOf(ip) === this.#wanted.owner && environmentOf(ip) === this.#wanted.environment;
  }

  /** The lock keeps the cloud provider from deleting the IP by the tags in its cache, whatever happens to the Service. */
  async #untag(ip: PublicIP): Promise<void> {
    const { arm, ui } = this.#scope;
    await arm.lockIP(this.#location).catch(
      ifForbidden((error) => {
        ui.warn(`The IP was not locked, so do not change or delete its Service until this ends. ${messageOf(error)}`);
      }),
    );
    const doomed = tagsLeftByAKS(ip).map((key) => `${key}=${ip.tags![key]}`);
    if (doomed.length > 0) ui.say(`Removing the tags ${doomed.join(', ')}`);
    await this.#write('untag');
  }

  /** The cloud provider fills its cache from a list, so a list that lags starts the wait anew. */
  async #waitOutCache(remainingMs: number): Promise<void> {
    const lagged = await this.#untilListed("the IP without the cloud provider's tags", (ip) => !cloudProviderTagOf(ip));
    const ms = lagged ? this.#wanted.settleMs : remainingMs;
    const { arm, ui } = this.#scope;
    ui.say(`Waiting ${Math.ceil(ms / 1000)} s for the cloud provider to forget that the IP was its own.`);
    await pause("the cloud provider's cache to expire", ms, { clock: arm.clock, ui });
  }

  async #own(ip: PublicIP): Promise<void> {
    const { arm, config } = this.#scope;
    const wantsLock = this.#entry.classes.some((name) => config.classes[name]!.lock);
    if (tagOf(ip, UNTAGGED_TAG) && !wantsLock) {
      await arm.unlockIP(this.#location).catch(ifForbidden(() => undefined));
    }
    await this.#write('own');
  }

  async #write(step: 'untag' | 'own'): Promise<void> {
    await changeTags(this.#scope.arm, this.#location, (ip) => {
      const plan = this.#plan(ip);
      return plan.step === step ? plan.tags : undefined;
    });
  }

  /** Gives whether it had to wait. */
  async #untilListed(what: string, isCurrent: (ip: PublicIP) => boolean): Promise<boolean> {
    const { arm, ui } = this.#scope;
    const { group, name } = this.#location;
    const options = { clock: arm.clock, ui, timeoutMs: this.#wanted.timeoutMs, pollMs: IMPORT_POLL_MS };
    let lagged = false;
    await waitFor(`Azure's list of ${group} to show ${what}`, options, async () => {
      if ((await arm.listIPs(group)).some((ip) => sameName(ip.name, name) && isCurrent(ip))) return undefined;
      if (!lagged) ui.say(`Waiting until Azure's lists show ${what}.`);
      lagged = true;
      return 'Lists can lag by minutes.';
    });
    return lagged;
  }
}

/** When the cloud provider's tags went. It is on the IP so that an interrupted import knows how long is left. */
export const UNTAGGED_TAG = 'reservedip-untagged-at';

const LEFT_BY_AKS = /^(service|k8s-azure-.*|kubernetes-(cluster-name|dns-label-service)|aks-managed-.*)$/i;

export type ImportStep =
  { step: 'untag' | 'own'; tags: Tags } | { step: 'wait'; ms: number; tags?: never } | { step: 'done'; tags?: never };

export interface WantedOwnership {
  owner: string;
  /** Undefined for none. */
  environment: string;
  settleMs: number;
}

export function tagsLeftByAKS(ip: PublicIP): string[] {
  return cloudProviderTagOf(ip) ? Object.keys(ip.tags ?? {}).filter((key) => LEFT_BY_AKS.test(key)) : [];
}

/**
 * The cloud provider deletes an IP by the tags in its cache. So the IP has no owner, which keeps the
 * operator from binding it, until that cache must have forgotten them.
 */
export function planImport(ip: PublicIP, { owner, environment, settleMs }: WantedOwnership, now: number): ImportStep {
  const recorded = tagOf(ip, UNTAGGED_TAG);
  const elapsedMs = recorded ? now - Date.parse(recorded) : Infinity;
  // A time that is unreadable, or still to come, proves no wait.
  if (cloudProviderTagOf(ip) || !(elapsedMs >= 0)) {
    const removed = Object.fromEntries([...tagsLeftByAKS(ip), OWNER_TAG].map((key) => [key, undefined]));
    return { step: 'untag', tags: tagsWith(ip, { ...removed, [UNTAGGED_TAG]: new Date(now).toISOString() }) };
  }
  if (elapsedMs < settleMs) return { step: 'wait', ms: settleMs - elapsedMs };
  if (ownerOf(ip) === owner && environmentOf(ip) === environment && !recorded) return { step: 'done' };
  return {
    step: 'own',
    tags: tagsWith(ip, { [UNTAGGED_TAG]: undefined, [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment }),
  };
}

/** Why an IP in a node group is not imported, and how to save it. */
export function howToRescue(ip: PublicIP, destination: string): string {
  const risk = `${ip.ipAddress ?? ip.name} is in the node resource group ${groupIn(ip.id)}, and is deleted with its cluster. Nothing was changed.`;
  if (isAKSOutboundIP(ip)) return `${risk} It is AKS's own outbound IP, which cannot be saved: see docs/outbound.md.`;
  if (attachmentOf(ip) || cloudProviderTagOf(ip)) {
    const adopt = adoptCommand(tagOf(ip, 'k8s-azure-service')?.split(',')[0] ?? 'NAMESPACE/NAME');
    return `${risk} This moves it out, and reserves it for its Service:\n  ${adopt}`;
  }
  const move = azCommandOn(ip.id, 'resource', 'move', '--ids', ip.id, '--destination-group', destination);
  return `${risk} Nothing uses it, so move it and then import it. Both groups refuse changes meanwhile, for minutes or up to 4 hours:\n  ${move}`;
}

// What an adoption writes in Azure, apart from the move. Each can be repeated.

const LIST_POLL_MS = 1000;
/** In place of a time, until a list shows the IP without the cloud provider's tags. */
const UNLISTED = 'unlisted';

export function ipsOf(states: State[]): PublicIP[] {
  return states.flatMap(({ ips }) => ips);
}

/** The lock keeps the cloud provider from deleting the IP by the tags in its cache. A rescue does not go on without it. */
export async function lock(ips: PublicIP[], { arm, ui, clusterInfo }: Context): Promise<void> {
  await sideBySide(ips, (ip) =>
    arm.lockIP(locationOf(ip.id)).catch((error: unknown) => {
      if (!isForbidden(error) || isIn(clusterInfo.nodeResourceGroup, ip)) throw error;
      ui.warn(`${ip.ipAddress} was not locked, so leave its Service alone until this ends. ${messageOf(error)}`);
    }),
  );
}

export async function unlock(ips: PublicIP[], { arm, clusterInfo }: Context): Promise<void> {
  await sideBySide(ips, (ip) =>
    arm.unlockIP(locationOf(ip.id)).catch((error: unknown) => {
      if (!isForbidden(error) || isIn(clusterInfo.nodeResourceGroup, ip)) throw error;
    }),
  );
}

export function untag(states: State[], context: Context): Promise<void> {
  const nodeGroup = context.clusterInfo.nodeResourceGroup;
  return retag(states, context, (ip, owner) => {
    if (!needsUntagging(ip, nodeGroup)) return undefined;
    const removed = Object.fromEntries([...tagsLeftByAKS(ip), OWNER_TAG].map((key) => [key, undefined]));
    const rescue = isIn(nodeGroup, ip) ? { [RESCUE_TAG]: owner, [HOLDER_TAG]: nodeGroup } : { [RESCUE_TAG]: undefined };
    return { ...removed, ...rescue, [UNTAGGED_TAG]: UNLISTED };
  });
}

/** The cloud provider fills its cache from a list, so the wait counts from when a list has lost the tags. */
export async function startWait(states: State[], context: Context): Promise<void> {
  const isToStart = (ip: PublicIP): boolean => remainingWaitMs(ip, factsOf(context)) === undefined;
  const isUntagged = (ip: PublicIP): boolean => !cloudProviderTagOf(ip) && !!tagOf(ip, UNTAGGED_TAG);
  await untilListed(ipsOf(states).filter(isToStart), "the IPs without the cloud provider's tags", isUntagged, context);
  const listedAt = new Date(context.clock.now()).toISOString();
  await retag(states, context, (ip) => (isToStart(ip) ? { [UNTAGGED_TAG]: listedAt } : undefined));
}

export async function own(states: State[], context: Context): Promise<void> {
  const { classes, environment } = context.config;
  const unwanted = ipsOf(states.filter(({ adoption }) => !classes[adoption.className]!.lock));
  await unlock(
    unwanted.filter((ip) => tagOf(ip, UNTAGGED_TAG)),
    context,
  );
  await retag(states, context, (ip, owner) => {
    if (isOwned(ip, owner)) return undefined;
    if (cloudProviderTagOf(ip) || (ownerOf(ip) ?? owner) !== owner) throw changedMeanwhile(ip);
    return { [UNTAGGED_TAG]: undefined, [RESCUE_TAG]: undefined, [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment };
  });
}

/** Azure refuses this while a move is under way, so it also proves that none is. */
export function unmark(states: State[], context: Context): Promise<void> {
  return retag(states, context, (ip) =>
    tagOf(ip, RESCUE_TAG) ? { [UNTAGGED_TAG]: undefined, [RESCUE_TAG]: undefined, [HOLDER_TAG]: undefined } : undefined,
  );
}

async function retag(
  states: State[],
  { arm }: Context,
  changesTo: (ip: PublicIP, owner: string) => Partial<Tags> | undefined,
): Promise<void> {
  const owned = states.flatMap(({ adoption, ips }) =>
    ips.map((ip, index) => ({ seen: ip, owner: ownerKey(adoption, adoption.addresses[index]!) })),
  );
  await sideBySide(owned, ({ seen, owner }) =>
    changeTags(arm, locationOf(seen.id), (ip) => {
      if (ip.ipAddress !== seen.ipAddress) throw changedMeanwhile(ip);
      const changes = changesTo(ip, owner);
      return changes && tagsWith(ip, changes);
    }),
  );
}

/** One list of each group serves all of its IPs. */
export function untilListed(
  ips: PublicIP[],
  what: string,
  isCurrent: (listed: PublicIP) => boolean,
  context: Context,
): Promise<void> {
  const groups = [...new Set(ips.map(({ id }) => groupIn(id)!.toLowerCase()))];
  return waitFor(`Azure's lists to show ${what}`, { ...context, pollMs: LIST_POLL_MS }, async () => {
    const listed = (await Promise.all(groups.map((group) => context.arm.listIPs(group)))).flat();
    const current = new Set(listed.filter(isCurrent).map(({ id }) => id.toLowerCase()));
    return ips.every(({ id }) => current.has(id.toLowerCase())) ? undefined : 'Lists can lag by minutes.';
  });
}
