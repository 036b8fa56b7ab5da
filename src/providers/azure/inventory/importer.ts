import { messageOf } from '../../../findings/finding.ts';
import type { ImportRequest } from '../../../provider-api/inventory.ts';
import { pause, waitFor } from '../../../steps/waiting.ts';
import { ifForbidden } from '../arm/errors.ts';
import { locationOf, sameName, type IPLocation } from '../arm/ids.ts';
import {
  cloudProviderTagOf,
  ENVIRONMENT_TAG,
  environmentOf,
  OWNER_TAG,
  ownerOf,
  tagOf,
  type PublicIP,
} from '../public-ip/model.ts';
import { changedMeanwhile, changeTags, readExisting, tagsWith } from './change-ip.ts';
import type { AzureEntry } from './entries.ts';
import { planImport, tagsLeftByAKS, UNTAGGED_TAG, type ImportStep, type WantedOwnership } from './plan-import.ts';
import type { InteractiveScope } from './scope.ts';

const LIST_POLL_MS = 1000;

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
    const options = { clock: arm.clock, ui, timeoutMs: this.#wanted.timeoutMs, pollMs: LIST_POLL_MS };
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
