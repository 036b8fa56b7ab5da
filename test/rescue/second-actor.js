// Somebody who knows nothing of the rescue, and works in the same cluster meanwhile. A seed chooses what they do, and
// after which of the command's writes. Timing is real, so a seed repeats the choices but not always what they meet.
import { hash } from 'node:crypto';
import { until } from '../sandbox/index.ts';
import { reservedIP } from '../support/manifests.js';
import { quickly } from './command.js';

const CHANCE_AT_EACH_WRITE = 0.4;

export class SecondActor {
  /** What has been done, in order. */
  log = [];
  #trial;
  #seed;
  #draws = 0;
  #login;
  /** By team. It does one thing at a time in each namespace. */
  #underWay = new Map();

  constructor(trial, seed) {
    const { azure } = trial.site;
    this.#trial = trial;
    this.#seed = seed;
    this.#login = azure.createLogin();
    azure.grant(this.#login.principalID, 'Owner', `/subscriptions/${azure.subscriptionID}`);
  }

  /** From 0 to 1. */
  draw() {
    return hash('sha256', `${this.#seed} ${this.#draws++}`, 'buffer').readUInt32BE() / 2 ** 32;
  }

  /** Perhaps begins something, and does not wait for it. */
  maybeAct() {
    const pick = (items) => items[Math.floor(this.draw() * items.length)];
    const [acts, team, name] = [
      this.draw() < CHANCE_AT_EACH_WRITE,
      pick(this.#trial.teams),
      pick(Object.keys(this.#actions)),
    ];
    // Until its IPs are locked, deleting a Service deletes its address, as it would with no rescue.
    const hasBegun = team.ips.every(({ tags }) => tags['reservedip-owner']);
    const isAllowed = hasBegun || ['adopt', 'applyPrinted'].includes(name);
    if (!acts || !isAllowed || team.isDeleted || this.#underWay.has(team)) return;
    this.log.push(`${name} in ${team.namespace}`);
    const action = this.#actions[name](team, pick);
    this.#underWay.set(team, action);
    // A failure stays in the map, for `idle` to throw.
    action.then(
      () => this.#underWay.delete(team),
      () => {},
    );
  }

  idle() {
    return Promise.all(this.#underWay.values());
  }

  #actions = {
    release: (team) => this.#run('release', '--unused', '-n', team.namespace, '--yes'),
    releaseByAddress: (team, pick) => this.#run('release', pick(team.allAddresses), '--yes'),
    adopt: (team, pick) =>
      this.#run(
        ...this.#trial.argsFor(['-n', team.namespace, '--skip-rehearsal', ...pick([[], ['--allow-downtime']])]),
      ),
    applyPrinted: (team) => this.#apply(team.printed),
    applyBare: (team) => this.#apply([reservedIP(team.namespace, team.printed[0].metadata.name)]),
    recreateService: async (team, pick) => {
      const manifest = pick(team.manifests);
      if (!manifest) return;
      await this.#withoutGitOps(team, async () => {
        await this.#remove(team, [manifest]);
        await this.#apply([manifest]);
      });
    },
    deleteService: (team, pick) =>
      this.#withoutGitOps(team, async () => {
        const manifest = pick(team.manifests);
        await this.#remove(team, manifest ? [manifest] : []);
        team.manifests = team.manifests.filter((it) => it !== manifest);
      }),
    recreateNamespace: (team) =>
      this.#withoutGitOps(team, async () => {
        await this.#deleteNamespace(team);
        await this.#apply([
          { kind: 'Namespace', metadata: { name: team.namespace } },
          ...team.printed,
          ...team.manifests,
        ]);
      }),
    deleteNamespace: (team) =>
      this.#withoutGitOps(team, async () => {
        await this.#deleteNamespace(team);
        Object.assign(team, { isDeleted: true, manifests: [] });
      }),
  };

  async #run(...args) {
    const { sandbox, cluster } = this.#trial.site;
    const { status } = await sandbox.cli(args, {
      cluster,
      env: { ...quickly(sandbox), ...this.#login.env },
      allowFailure: true,
    });
    this.log.push(`${args.slice(0, 4).join(' ')} exited with ${status}`);
  }

  /** As a GitOps tool does, it tries again until the API server takes each. */
  async #apply(manifests) {
    const { api } = this.#trial.site.cluster;
    for (const manifest of manifests)
      await until(() => api.apply(manifest, { manager: manifest.spec?.address ? 'files' : 'gitops', force: true }));
  }

  async #withoutGitOps(team, action) {
    team.isPaused = true;
    await action().finally(() => (team.isPaused = false));
  }

  async #remove({ tenant, site }, manifests) {
    for (const { metadata } of manifests) site.witness.allowDetaching(tenant.key(metadata.name));
    await Promise.all(manifests.map(({ metadata }) => tenant.remove('Service', metadata.name)));
  }

  /** This cluster has no namespace controller, so its work is done here. */
  async #deleteNamespace(team) {
    const { namespace, tenant } = team;
    const { api, cluster } = tenant;
    await api.delete('Namespace', namespace);
    const reservations = await api.list('ReservedIP', namespace);
    await Promise.all([
      this.#remove(team, team.manifests),
      ...reservations.map(({ metadata }) => tenant.remove('ReservedIP', metadata.name)),
    ]);
    const finalized = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace }, spec: { finalizers: [] } };
    const finalize = ['replace', '--raw', `/api/v1/namespaces/${namespace}/finalize`, '-f', '-'];
    await cluster.kubectl(finalize, { input: JSON.stringify(finalized) });
    await until(async () => !(await api.get('Namespace', namespace)));
  }
}
