// Several namespaces side by side in one cluster, and the runs of `adopt -A` that rescue them. For each shape, Azure
// moves the IPs of one namespace, and at first fails to move an IP of another.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseAllDocuments } from 'yaml';
import { until } from '../sandbox/index.ts';
import { SHAPES } from './cases.js';
import { runCommand } from './command.js';
import { GitOps } from './gitops.js';
import { SecondActor } from './second-actor.js';
import { CACHE_MS, LAG_MS, SETTLE_SECONDS } from './site.js';
import { Team } from './team.js';
import { isOfRehearsal } from './write-names.js';

/** Far more than there are kill points. A chain that gets here does not converge. */
const MOST_RUNS = 400;
const CHANCE_OF_A_KILL = 0.02;
const LEASE = 'reserved-ip/reserved-ip-commands';
const FLAGS = ['-A', '--allow-downtime'];
const UNREHEARSED = [...FLAGS, '--skip-rehearsal'];

export class Trial {
  /** Each point at which a run was killed, as `before NAME` or `after NAME`. */
  kills = new Set();
  /** What a second actor has done. */
  actions = [];

  static async begin(site, answers, { shapes = Object.keys(SHAPES), failures = [false, true] } = {}) {
    const { azure } = site;
    Object.assign(azure.settings, answers);
    // They are old Services, whose IPs every list has.
    azure.lagLists(0);
    const teams = [];
    for (const shape of shapes) {
      for (const moveFails of failures) {
        const traits = { moveFails, mayDetach: !answers.attachedIPsMove, leavesRestoring: teams.length % 3 === 0 };
        teams.push(await Team.begin(site, shape, traits));
      }
    }
    azure.lagLists(LAG_MS);
    // Of two addresses, only one is left behind.
    const failing = teams.filter((team) => team.moveFails).map((team) => team.allAddresses.at(-1));
    azure.settings.moveFails = ({ properties }) => failing.includes(properties.ipAddress);
    const trial = Object.assign(new Trial(), { site, teams, gitOps: new GitOps(site.cluster.api, teams) });
    trial.gitOps.start();
    return trial;
  }

  argsFor(flags) {
    return ['adopt', '--yes', '--settle', String(SETTLE_SECONDS), '--timeout', '90', ...flags];
  }

  /** One run with its rehearsal, and GitOps undoing each write at once, with no time for any cache to expire. */
  runUnbroken() {
    const concerned = (name) => this.teams.filter(({ namespace }) => name.includes(namespace));
    return this.#run(
      FLAGS,
      async (moment, name) => void (moment === 'after' && (await this.gitOps.sync(concerned(name)))),
    );
  }

  /**
   * Kills each run at the first point of each rescue where none was killed yet, until a run gets to its end. Every other
   * kill is followed by a long pause, and the rest by the next run at once.
   */
  async runKilled({ rehearses = false } = {}) {
    const isNew = (moment, name) => {
      const point = `${moment} ${name}`;
      return isOfRehearsal(name) === rehearses && !this.kills.has(point) && Boolean(this.kills.add(point));
    };
    for (let runs = 0; runs < MOST_RUNS; runs++) {
      const result = await this.#run(rehearses ? [...FLAGS, '--rehearse-only'] : UNREHEARSED, isNew);
      assert.ok(this.kills.size > 0, `The run wrote nothing at which to kill it.\n${result.stderr}`);
      if (result.killedAt.length === 0) return result;
      if (!rehearses) await (runs % 2 ? this.#pause() : this.gitOps.sync());
    }
    throw new Error(`No run got to its end in ${MOST_RUNS} tries.`);
  }

  /** Runs beside a second actor, with a few kills, until a run ends by itself. No Service may then be down. */
  async runDisturbed(seed) {
    const actor = new SecondActor(this, seed);
    this.actions = actor.log;
    this.#notePrinted(await this.#run([...UNREHEARSED, '--dry-run']));
    for (let hasEnded = false; !hasEnded;) {
      const { killedAt, stderr } = await this.#run(UNREHEARSED, (moment) => {
        if (moment === 'after') actor.maybeAct();
        return actor.draw() < CHANCE_OF_A_KILL;
      });
      for (const point of killedAt) this.kills.add(point);
      // A Service cannot be deleted while the load balancer has old ids, which only the next run corrects.
      if (killedAt.length > 0) continue;
      // A run that found the actor's at work has not begun, and that one is for a single namespace.
      hasEnded = !stderr.includes('Another run is at work');
      if (hasEnded) await actor.idle();
    }
    await this.#pause();
    await this.#until(this.teams, 'assertServing');
  }

  /** Checks the end of a run in which the moves have gone as planned, and then lets another finish the rest. */
  async finish({ status, stderr } = {}) {
    const failing = this.teams.filter((team) => team.moveFails);
    if (stderr !== undefined) {
      assert.equal(status, failing.length > 0 ? 1 : 0, stderr);
      assert.equal(stderr.match(/was not moved\. It is served/g)?.length ?? 0, failing.length, stderr);
      await this.#pause();
      await this.#until(failing, 'assertStillAtRisk');
      await this.#until(
        this.teams.filter((team) => !team.moveFails),
        'assertAdopted',
      );
      await this.#until(this.teams, 'assertServing', 'assertNothingLeft');
    }
    this.site.azure.settings.moveFails = false;
    const last = await this.#run(UNREHEARSED);
    const errors = last.stderr.match(/^error: .*/gm) ?? [];
    assert.deepEqual(
      errors.filter((it) => !/namespace \S+ has been deleted/.test(it)),
      [],
      last.stderr,
    );
    assert.equal(last.status, errors.length > 0 ? 1 : 0, last.stderr);
    this.#notePrinted(last);
    await this.#pause();
    await this.#until(this.teams, 'assertServing', 'assertAdopted', 'assertNothingLeft');
  }

  #notePrinted({ stdout }) {
    const printed = parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []);
    for (const team of this.teams) {
      const own = printed.filter(({ metadata }) => metadata.namespace === team.namespace);
      // What a dry run prints must be what the real one does, or committing it first would differ.
      if (team.printed.length === 0) team.printed = own;
      else if (team.manifests.length === team.addresses.size) assert.deepEqual(own, team.printed);
    }
  }

  async #run(flags, atWrite = () => false) {
    const { site } = this;
    const result = await runCommand(site, this.argsFor(flags), atWrite);
    site.log(result);
    site.witness.assertNoFault();
    // The Lease of a killed run would expire, which takes a quarter of a minute.
    if (result.killedAt.length > 0) await site.cluster.api.delete('Lease', LEASE);
    return result;
  }

  /** Lasts until lists and the cloud controller's cache have caught up, and it has then synced what GitOps applied. */
  async #pause() {
    await sleep(LAG_MS + CACHE_MS);
    const { attempts } = this.site.cluster.cloudController;
    const seen = attempts.length;
    await this.gitOps.sync();
    for (const { tenant, manifests } of this.teams) {
      for (const { metadata } of manifests) {
        const wasSynced = () => attempts.slice(seen).some(({ service }) => service === tenant.key(metadata.name));
        const isParked = async () => (await tenant.service(metadata.name)).spec.type !== 'LoadBalancer';
        await until(() => wasSynced() || isParked(), { what: `a sync of ${tenant.key(metadata.name)}` });
      }
    }
    this.site.witness.assertNoFault();
  }

  async #until(teams, ...checks) {
    for (const check of checks) {
      for (const team of teams)
        await until(() => team[check]().then(() => true), { what: `${check} of ${team.namespace}` });
    }
    this.site.witness.assertNoFault();
  }
}
