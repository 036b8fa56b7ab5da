import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseAllDocuments } from 'yaml';
import { until } from '../sandbox/index.ts';
import { loadBalancer } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';
import { SHAPES } from './cases.js';
import { runCommand } from './command.js';
import { assertAdopted, assertNothingLeft, assertServing } from './end-state.js';
import { GitOps } from './gitops.js';
import { CACHE_MS, LAG_MS, SETTLE_SECONDS } from './site.js';
import { isOfRehearsal } from './write-names.js';

/** Far more than there are kill points. A chain that gets here does not converge. */
const MOST_RUNS = 400;

/** Services that were made before the operator came, in a namespace of their own, and the runs that adopt them. */
export class Trial {
  /** Each kill outside the rehearsal, as `before NAME` or `after NAME`. */
  kills = new Set();
  /** The addresses of each Service, by its name. */
  addresses = new Map();
  /** What the run that adopted them printed. */
  printed;

  /** `mayDetach` is false where Azure gives the rescue no cause for downtime. */
  static async begin(site, shape, { mayDetach, leavesRestoring }) {
    const trial = new Trial(site, await Tenant.create(site.cluster));
    const { team, addresses } = trial;
    const manifests = [];
    // They are old Services, whose IPs every list has.
    site.azure.lagLists(0);
    for (const [name, options] of Object.entries(SHAPES[shape](team.namespace))) {
      const given = typeof options === 'function' ? options(...addresses.values()) : options;
      manifests.push(loadBalancer(team.namespace, name, given));
      await team.api.apply(manifests.at(-1), { manager: 'gitops' });
      addresses.set(name, await team.untilShows(name));
      site.witness.watch(team.key(name), addresses.get(name), { mayDetach });
    }
    site.azure.lagLists(LAG_MS);
    trial.gitOps = new GitOps(team.api, manifests, { leavesRestoring });
    trial.gitOps.start();
    return trial;
  }

  constructor(site, team) {
    this.site = site;
    this.team = team;
  }

  get allAddresses() {
    return [...new Set(this.addresses.values().toArray().flat())];
  }

  /** One run to its end, with GitOps undoing each write at once and no time for any cache to expire. */
  async runUnbroken(flags) {
    const undo = async (moment) => void (moment === 'after' && (await this.gitOps.sync()));
    return this.#run(flags, undo);
  }

  /**
   * Kills each run at the first point where none was killed yet, until a run gets to its end. A kill after a write
   * is followed by the next run at once, and one before a write by a long pause, so each state meets both.
   *
   * A rehearsal starts afresh each time, so its kills cost most. Trials can share them through `rehearsalKills`.
   */
  async runKilled(flags, rehearsalKills) {
    const isNew = (moment, name) => {
      const [point, made] = [`${moment} ${name}`, isOfRehearsal(name) ? rehearsalKills : this.kills];
      return !made.has(point) && Boolean(made.add(point));
    };
    for (let runs = 0; runs < MOST_RUNS; runs++) {
      const hasRehearsed = this.kills.size > 0;
      const result = await this.#run(hasRehearsed ? [...flags, '--skip-rehearsal'] : flags, isNew);
      if (!result.killedAt) return result;
      const { moment, name } = result.killedAt;
      await (moment === 'before' && !isOfRehearsal(name) ? this.#pause() : this.gitOps.sync());
    }
    throw new Error(`No run got to its end in ${MOST_RUNS} tries.`);
  }

  /** After a move that failed or was not allowed. */
  async expectAsBefore({ status, stderr }) {
    assert.ok(status === 1 && /at risk/.test(stderr), `It should say that the address is at risk:\n${stderr}`);
    await this.#pause();
    await this.#until(assertServing, assertNothingLeft);
  }

  /** GitOps goes on applying the old manifests, which need no edit. */
  async expectAdopted({ status, stdout, stderr }) {
    assert.ok(status === 0, `It exited with ${status}:\n${stderr}`);
    await this.#pause();
    this.printed = parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []);
    await this.gitOps.sync();
    await this.#until(assertServing, assertAdopted, assertNothingLeft);
  }

  async #run(flags, atWrite) {
    const args = ['adopt', '-n', this.team.namespace, '--yes', '--settle', String(SETTLE_SECONDS), ...flags];
    const result = await runCommand(this.site, args, atWrite);
    this.site.log(result);
    this.site.witness.assertNoFault();
    return result;
  }

  /** Lasts until lists and the cloud controller's cache have caught up, and it has then synced what GitOps applied. */
  async #pause() {
    await this.gitOps.sync();
    await sleep(LAG_MS + CACHE_MS);
    const { attempts } = this.site.cluster.cloudController;
    const seen = attempts.length;
    await this.gitOps.sync();
    for (const name of this.addresses.keys()) {
      const wasSynced = () => attempts.slice(seen).some(({ service }) => service === this.team.key(name));
      const isParked = async () => (await this.team.service(name)).spec.type !== 'LoadBalancer';
      await until(() => wasSynced() || isParked(), { what: `a sync of ${name}` });
    }
    this.site.witness.assertNoFault();
  }

  async #until(...checks) {
    for (const check of checks) await until(() => check(this).then(() => true), { what: check.name });
    this.site.witness.assertNoFault();
  }
}
