import { messageOf } from '../../api/finding.ts';
import type { ReservedIP, ReservedIPSpec } from '../../api/reserved-ip.ts';
import { ifForbidden } from '../../azure/arm/errors.ts';
import { type IPLocation, locationOf, sameName } from '../../azure/arm/ids.ts';
import {
  cloudProviderTagOf,
  ENVIRONMENT_TAG,
  environmentOf,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
  tagOf,
  type Tags,
} from '../../azure/ip/model.ts';
import type { AzureInstallation } from '../shared/installation.ts';
import type { AzureEntry, Change } from '../shared/inventory.ts';
import { pause, waitFor } from '../shared/steps.ts';
import {
  changedMeanwhile,
  changeTags,
  readExisting,
  tagsLeftByAKS,
  tagsWith,
  UNTAGGED_TAG,
} from '../shared/take-ip.ts';

export interface ImportRequest {
  /** `namespace/name` */
  owner: string;
  /** How long the load balancer's controller may go on believing that the address is its own. */
  settleMs: number;
  /** How long to wait for the provider's lists to show a change. */
  timeoutMs: number;
}

export const IMPORT_UNFINISHED =
  'The import is unfinished, so do not apply the ReservedIP yet. Run the same command to go on.';

export interface Import extends Change {
  /** What the ReservedIP needs, besides its class, address and family, to find this address. */
  spec: Partial<ReservedIPSpec>;
  /** Whether a ReservedIP that exists will find this address as it is. Fields that choose an address are immutable. */
  isFoundBy(reservation: ReservedIP): Promise<boolean>;
  /** Who else than its owner would lose the address, such as an environment. */
  takesFrom?: string;
}

const IMPORT_POLL_MS = 1000;

/** The writes and waits of an import. Each is planned from the IP's tags, so a stopped import can be run again. */
export class Importer {
  readonly #entry: AzureEntry;
  readonly #wanted: WantedOwnership & ImportRequest;
  readonly #scope: AzureInstallation;
  readonly #location: IPLocation;

  constructor(entry: AzureEntry, wanted: WantedOwnership & ImportRequest, scope: AzureInstallation) {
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

export type ImportStep =
  { step: 'untag' | 'own'; tags: Tags } | { step: 'wait'; ms: number; tags?: never } | { step: 'done'; tags?: never };

export interface WantedOwnership {
  owner: string;
  /** Undefined for none. */
  environment: string;
  settleMs: number;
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
