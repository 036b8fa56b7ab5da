import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Sandbox } from '../sandbox/index.ts';
import { ApiError } from '../sandbox/kube/api.ts';
import { ADMIN_STEPS } from './admin-steps.js';
import { AzureWitness } from './azure-witness.js';
import { ClusterWitness } from './cluster-witness.js';
import { Dice } from './dice.js';
import { CLASS_GROUP, environmentOf, holderOf, ownerOf, rememberedBy } from './facts.js';
import { OUTAGE_STEPS, TRAP_STEPS } from './fault-steps.js';
import { MemoryWitness } from './memory-witness.js';
import { OwnerWitness } from './owner-witness.js';
import { checkQuiet } from './quiet.js';
import { firstSettingsOf, Site } from './site.js';
import { Traps } from './traps.js';
import { USER_STEPS } from './user-steps.js';

export const STEPS = [...USER_STEPS, ...ADMIN_STEPS, ...TRAP_STEPS, ...OUTAGE_STEPS];

/** Each cluster's share of the steps. Blue and green are production. */
const ROLES = { blue: 2, green: 2, staging: 1 };

/** Steps come at uneven times, so that they meet the operator at every stage of its work. */
const PAUSES_MS = [0, 0, 0, 10, 20, 40, 80];
const LINES_ON_FAILURE = 60;

/** A user's write may lose a race, meet a namespace that is going, be denied, or find the webhook down. */
const isRefusal = (error) =>
  error instanceof ApiError &&
  ([403, 404, 409].includes(error.status) ||
    /denied the request|failed calling webhook|immutable|set only once/.test(error.message));

const describeIP = (ip) =>
  [ip.name, ip.properties.ipAddress, ownerOf(ip), environmentOf(ip), holderOf(ip), rememberedBy(ip)]
    .map((it) => it ?? '-')
    .join(' ');

class Tally extends Map {
  add(name, count = 1) {
    if (count > 0) this.set(name, (this.get(name) ?? 0) + count);
  }
}

/**
 * Three clusters on one simulated Azure, put through steps and checked after each. The seed fixes the steps and their
 * order. It cannot fix how the processes interleave, so a failure may need several runs to show again.
 */
export class Trial {
  stepsTaken = 0;
  round = 1;
  /** Steps that had their effect, steps that had none, traps that sprang, and how objects stood in the quiet checks. */
  tallies = { done: new Tally(), idle: new Tally(), sprung: new Tally(), settled: new Tally() };
  sites = [];
  #seed;
  #dice;
  #sandbox;
  #azureWitness;
  #ownerWitness;
  #memoryWitness;
  #witnesses = new Map();
  #journal = [];
  #built = 0;

  /** Gives `script` a trial, and adds to any failure what is needed to look into it. */
  static async run(seed, script) {
    const trial = new Trial(seed, await Sandbox.start({ azure: { seed, rateLimits: true } }));
    try {
      for (const role of Object.keys(ROLES)) {
        trial.sites.push(await trial.#build(`${role}-${++trial.#built}`, firstSettingsOf(role)));
      }
      await script(trial);
      return trial;
    } catch (error) {
      throw new Error(trial.#describe(error), { cause: error });
    } finally {
      await trial.#stop();
    }
  }

  constructor(seed, sandbox) {
    this.#seed = seed;
    this.#dice = new Dice(seed);
    this.#sandbox = sandbox;
    this.azure = sandbox.azure;
    this.#azureWitness = new AzureWitness(this.azure, () => [...this.#witnesses.keys()]);
    const siteOf = (principalID) => this.sites.find(({ operator }) => operator.principalID === principalID);
    const count = (outcome) => this.tallies.settled.add(outcome);
    this.#ownerWitness = new OwnerWitness(this.azure, siteOf, count);
    this.#memoryWitness = new MemoryWitness(this.azure, this.#azureWitness.addresses, siteOf, count);
    this.traps = new Traps(this.azure, siteOf, (name, site, { method, path }) => {
      this.tallies.sprung.add(name);
      this.#write(`  ${site.name}: ${name}, on ${method} ${path.replace(/.*(Addresses|providers)\//, '')}`);
    });
  }

  /** Takes one of `choices`, by weight, and checks promises 1 to 3. Gives whether it had its effect. */
  async step(choices = STEPS, givenSite = undefined) {
    const dice = this.#dice.fork(++this.stepsTaken);
    const { name, run, isDenied } = dice.pickByWeight(choices);
    const site = givenSite ?? dice.pickByWeight(this.sites.map((it) => ({ site: it, weight: ROLES[it.role] }))).site;
    // Some steps go ahead while the operator is down. Were it all, a slow machine would spend them on refusals.
    if (!givenSite && dice.chance(0.7)) await site.operatorIsUp;

    const line = this.#write(`${this.stepsTaken} ${site.name}: ${name}`);
    const note = (...words) => line.push(...words);
    const meanwhile = async (where) => {
      for (let left = 2 + dice.below(6); left > 0; left--) await this.step(USER_STEPS, where);
    };
    let isDone;
    try {
      isDone = (await run({ trial: this, azure: this.azure, site, dice, note, meanwhile })) !== false;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      note(`(refused: ${error.message.slice(0, 100)})`);
      isDone = Boolean(isDenied) && error.message.includes('denied the request');
    }
    this.tallies[isDone ? 'done' : 'idle'].add(name);
    await sleep(dice.pick(PAUSES_MS));
    await this.#checkSafety();
    return isDone;
  }

  /** Stops the faults for the quiet checks, then gives Azure other habits for the next round. */
  async endRound() {
    this.#write('faults stop');
    this.azure.lagLists(0);
    await this.withoutTraps(async () => {
      await Promise.all(this.sites.map((site) => site.operatorIsUp));
      const reasons = await checkQuiet({
        azure: this.azure,
        sites: this.sites,
        addresses: this.#azureWitness.addresses,
        checkSafety: () => this.#checkSafety(),
        onLeaks: (count) =>
          this.tallies.settled.add("the cloud controller's leaks, deleted by doctor's commands", count),
        onThrottled: () => this.tallies.settled.add("waits for Microsoft.Network's own rate limit"),
      });
      for (const reason of reasons) this.tallies.settled.add(reason);
    });
    const dice = this.#dice.fork(`round ${++this.round}`);
    Object.assign(this.azure.settings, {
      operationMs: dice.pick([20, 50, 300, 1200]),
      latencyMs: dice.pick([0, 0, 15]),
      busyReply: dice.pick(['429', '409']),
      honourIfNoneMatch: dice.chance(0.5),
      honourIfMatchOnPatchAndDelete: dice.chance(0.5),
    });
  }

  async withoutTraps(work) {
    this.traps.areLive = false;
    await work();
    this.traps.areLive = true;
  }

  /** A Helm upgrade. A crash in the middle would have the sandbox start replicas from two places at once. */
  reconfigure(site, changes) {
    return this.withoutTraps(() => site.reconfigure(changes));
  }

  otherThan(site, dice) {
    return dice.pick(this.sites.filter((other) => other !== site));
  }

  /** Builds a cluster in the place of a deleted one. */
  async replace(site, { keepsName, settings }) {
    const rebuilt = await this.#build(keepsName ? site.name : site.name.replace(/\d+$/, ++this.#built), settings);
    this.sites[this.sites.indexOf(site)] = rebuilt;
    return rebuilt;
  }

  async #build(name, settings) {
    const site = await Site.build(this.#sandbox, name, settings);
    this.#witnesses.set(site, new ClusterWitness(site, this.azure, this.#azureWitness.addresses));
    return site;
  }

  async #checkSafety() {
    await this.#azureWitness.check();
    await this.#ownerWitness.check();
    for (const witness of this.#witnesses.values()) witness.check();
    this.#memoryWitness.check([...this.#witnesses.keys()]);
    for (const { name, isLive, operator } of this.sites) {
      const exited = operator.replicas.find(({ child }) => child.process.exitCode !== null);
      assert(!isLive || !exited, `${name}'s operator exited by itself:\n${exited?.child.stderr}`);
    }
  }

  #write(text) {
    const line = [new Date().toISOString().slice(11, 23), text];
    this.#journal = [...this.#journal.slice(1 - LINES_ON_FAILURE), line];
    return line;
  }

  #describe(error) {
    const lastSteps = this.#journal.map((line) => line.join(' ')).join('\n');
    const where = `Seed ${this.#seed}, round ${this.round}, step ${this.stepsTaken}`;
    const sites = this.sites.map(({ name, settings }) => `${name} ${JSON.stringify(settings)}`).join('\n');
    const ips = this.azure.ips(CLASS_GROUP).map(describeIP).join('\n');
    const named = this.sites.filter(({ name }) => error.message.includes(name));
    const versions = named.flatMap((site) => site.describeServicesIn(error.message)).join('\n');
    const logs = named.map(({ name, operator }) => {
      const lines = operator.logs().slice(-LINES_ON_FAILURE);
      return `\n\nThe log of ${name}:\n${lines.map((line) => JSON.stringify(line)).join('\n')}`;
    });
    return `${where}: ${error.message}\n\n${versions}\n\nThe clusters:\n${sites}\n\nThe IPs:\n${ips}\n\nThe last steps:\n${lastSteps}${logs.join('')}`;
  }

  async #stop() {
    this.traps.areLive = false;
    await Promise.allSettled(this.sites.map((site) => site.operatorIsUp));
    for (const site of this.#witnesses.keys()) site.stopWatching();
    await this.#sandbox.stop();
  }
}
