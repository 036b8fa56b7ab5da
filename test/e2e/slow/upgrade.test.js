// What each release has stored, taken through an upgrade, a rollback and a rebuild by the steps in CHANGELOG.md.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Sandbox, until } from '../../sandbox/index.ts';
import { CHART, PROGRAM } from '../../sandbox/paths.ts';
import { untilResyncs } from '../../support/activity.js';
import { addressesOf, bindingOf, CLAIM, conditionOf, HELD, loadBalancer } from '../../support/manifests.js';
import { buildRelease, hasRelease, RELEASES } from '../../support/releases.js';
import { Tenant } from '../../support/tenant.js';

const canSkip = !Object.values(RELEASES).every(hasRelease) && process.env.CI !== 'true';
const testWithHistory = canSkip ? test.skip : test.concurrent;
const TIMEOUT_MS = 600_000;

const CURRENT = { program: PROGRAM, chart: CHART };
const ENVIRONMENT = 'production';
const NAMESPACE = 'shop';
const RESERVATIONS = {
  web: {},
  'web-v6': { ipFamily: 'IPv6' },
  mail: { reclaimPolicy: 'Delete' },
  legacy: { azure: { name: 'made-by-hand' } },
  idle: {},
};
const SERVICES = {
  web: { claim: 'web,web-v6', ipFamilyPolicy: 'RequireDualStack' },
  sharer: { claim: 'web', port: 443 },
  mail: { claim: 'mail', port: 25 },
  legacy: { claim: 'legacy' },
};
/** After the upgrade these have no annotation, and their ReservedIPs name them. The last is new. */
const NAMED = { web: SERVICES.web, mail: SERVICES.mail, newcomer: { claim: 'idle' } };

/** One simulated Azure, the files of one repository, and the clusters that are built from them. */
class Estate {
  /** By the name of the ReservedIP, as the release gave them. */
  addresses = {};
  services = SERVICES;
  /** The Services whose files have no annotation. */
  named = [];
  #sites = [];
  #sandbox;
  #eventsWhenStored;

  /** Gives `script` an estate whose first cluster has stored everything with that release, and then checks all that happened. */
  static async storedBy(commit, values, script) {
    const estate = new Estate(await Sandbox.start());
    try {
      await script(estate, await estate.#store(commit, values));
      estate.#expectNothingMoved();
    } finally {
      await estate.#sandbox.stop();
    }
  }

  constructor(sandbox) {
    this.#sandbox = sandbox;
    this.azure = sandbox.azure;
  }

  async #store(commit, values) {
    this.release = await buildRelease(commit, join(this.#sandbox.directory, 'release'));
    const site = await this.build('blue', this.release, values);
    this.azure.createIP('my-ips', 'made-by-hand');
    const args = ['import', 'made-by-hand', '--as', site.tenant.key('legacy')];
    await this.#sandbox.cli(args, { cluster: site.cluster, program: this.release.program });
    await this.applyReservations(site);
    await this.applyServices(site);
    for (const name of Object.keys(RESERVATIONS)) {
      this.addresses[name] = (await site.tenant.untilReason(name, 'Ready', 'Reserved')).status.address;
    }
    await this.expectServing(site);
    this.#eventsWhenStored = this.azure.history.length;
    return site;
  }

  async build(name, version, values) {
    const cluster = await this.#sandbox.createCluster({ name, controllerManager: false });
    const outboundIDs = this.azure.ips(cluster.aks.nodeResourceGroup).map(({ id }) => id);
    const operator = await cluster.install({ ...version, values: { resyncSeconds: 1, ...values } });
    const { versions } = await cluster.record('Service');
    const site = { cluster, operator, versions, outboundIDs, tenant: await Tenant.create(cluster, NAMESPACE) };
    this.#sites.push(site);
    return site;
  }

  async applyReservations({ tenant }) {
    for (const [name, spec] of Object.entries(RESERVATIONS)) {
      const serviceNames = this.named.filter((service) => this.#claimsOf(service).includes(name));
      const wanted = { ...spec, ...(serviceNames.length > 0 && { serviceNames }) };
      await ((await tenant.reservation(name)) ? tenant.changeSpec(name, wanted) : tenant.reserve(name, wanted));
    }
  }

  /** A replace has the webhook write each binding anew, and the annotation has the cloud provider act on it. */
  async applyServices({ tenant }) {
    for (const [name, { claim, ...options }] of Object.entries(this.services)) {
      const annotations = {
        'example.com/revision': randomUUID(),
        ...(!this.named.includes(name) && { [CLAIM]: claim }),
      };
      const file = loadBalancer(NAMESPACE, name, { ...options, annotations });
      await ((await tenant.service(name)) ? until(() => tenant.api.replace(file)) : tenant.api.create(file));
    }
  }

  async expectServing(site) {
    const { cluster, tenant } = site;
    await this.#expectReservations(site, 'HeldHere');
    const { attempts } = cluster.cloudController;
    const earlier = attempts.length;
    await this.applyServices(site);
    for (const name of Object.keys(this.services)) {
      const key = tenant.key(name);
      await until(() => attempts.slice(earlier).some(({ service }) => service === key), { what: `a sync of ${key}` });
      await tenant.untilServiceReason(name, 'Bound');
      expect(cluster.cloudController.servedAddresses(key).toSorted()).toEqual(this.#addressesFor(name));
    }
  }

  async expectWaiting(site, reason, { takesOver }) {
    const reservations = await this.#expectReservations(site, reason);
    expect(reservations.map(({ status }) => status.azure.takesOver)).toEqual(reservations.map(() => takesOver));
    await this.applyServices(site);
    await this.expectHeld(site, Object.keys(this.services), reason);
  }

  async expectHeld({ tenant }, names, reason) {
    for (const name of names) {
      const service = await tenant.untilServiceReason(name, reason);
      expect([bindingOf(service), addressesOf(service)]).toEqual([HELD, []]);
    }
  }

  /** No IP is made, deleted, attached or detached during the work. */
  async expectUndisturbed(work) {
    const earlier = this.azure.history.length;
    await work();
    expect(this.azure.history.slice(earlier)).toEqual([]);
  }

  /** Gives the ReservedIPs, once the operator that runs now has read each IP. */
  #expectReservations({ tenant }, activeReason) {
    const check = async (name) => {
      await tenant.untilReason(name, 'Ready', 'Reserved');
      await tenant.reconciled(name);
      const reservation = await tenant.untilReason(name, 'Active', activeReason);
      const found = [reservation.status.address, conditionOf(reservation, 'Ready').reason];
      expect(found).toEqual([this.addresses[name], 'Reserved']);
      return reservation;
    };
    return Promise.all(Object.keys(RESERVATIONS).map(check));
  }

  /** From the first stored version of a Service that shows an address, every one shows its own. */
  #expectNothingMoved() {
    for (const { versions } of this.#sites) {
      for (const [name, ofOne] of Map.groupBy(versions, ({ metadata }) => metadata.name)) {
        const shown = ofOne.map((version) => addressesOf(version).toSorted().join());
        const sinceFirst = shown.some(Boolean) ? shown.slice(shown.findIndex(Boolean)) : [];
        expect(sinceFirst.filter((it) => it !== this.#addressesFor(name).join())).toEqual([]);
      }
    }
    // AKS makes and deletes an outbound IP with each cluster.
    const outboundIDs = this.#sites.flatMap((site) => site.outboundIDs);
    const events = this.azure.history.slice(this.#eventsWhenStored).filter(({ id }) => !outboundIDs.includes(id));
    expect(events.filter(({ what }) => ['created', 'deleted'].includes(what))).toEqual([]);
  }

  #claimsOf(service) {
    return this.services[service].claim.split(',');
  }

  #addressesFor(service) {
    return this.#claimsOf(service)
      .map((name) => this.addresses[name])
      .toSorted();
  }
}

const CASES = [
  {
    start: 'the first release',
    commit: RELEASES.first,
    standby: { takesOver: undefined, afterRollback: undefined },
    goBack: (operator, release) => operator.rollBack(release),
  },
  {
    start: 'the second release with no environment',
    commit: RELEASES.withOptionalEnvironments,
    standby: { takesOver: false, afterRollback: true },
    // The IPs now name the environment, and `helm rollback` would drop that value.
    goBack: (operator, release) => operator.upgrade({}, release),
  },
  {
    start: 'the second release with an environment',
    commit: RELEASES.withOptionalEnvironments,
    values: { environment: ENVIRONMENT },
    goBack: (operator, release) => operator.rollBack(release),
  },
];

testWithHistory.each(CASES)(
  'no address of $start moves in an upgrade, a rollback or a rebuild (needs the git history)',
  ({ commit, values, standby, goBack }) =>
    Estate.storedBy(commit, values, async (estate, blue) => {
      const green = standby && (await estate.build('green', estate.release, values));
      const standbyFirst = [green, blue].filter(Boolean);
      const expectSettled = (outlook) =>
        Promise.all([
          estate.expectServing(blue),
          green && estate.expectWaiting(green, 'HeldByAnotherCluster', outlook),
        ]);
      const upgrade = async () => {
        for (const { operator } of standbyFirst) await operator.upgrade({ environment: ENVIRONMENT }, CURRENT);
        // Only the holder's tags tell the standby that it may take over.
        await estate.expectServing(blue);
        if (green) await estate.expectWaiting(green, 'HeldByAnotherCluster', { takesOver: true });
      };
      const nameServices = async () => {
        Object.assign(estate, { services: { ...SERVICES, ...NAMED }, named: Object.keys(NAMED) });
        for (const site of standbyFirst) await estate.applyReservations(site);
        await expectSettled({ takesOver: true });
      };
      if (green) {
        await estate.applyReservations(green);
        await estate.expectWaiting(green, 'HeldByAnotherCluster', standby);
      }

      await estate.expectUndisturbed(upgrade);
      await nameServices();

      await estate.expectUndisturbed(async () => {
        for (const { cluster } of standbyFirst) {
          for (const [name, { claim }] of Object.entries(NAMED)) {
            await cluster.kubectl(['annotate', 'service', name, '-n', NAMESPACE, `${CLAIM}=${claim}`]);
          }
        }
        estate.named = [];
        await Promise.all(standbyFirst.map(({ operator }) => goBack(operator, estate.release)));
        await expectSettled({ takesOver: standby?.afterRollback });
        expect((await blue.tenant.reservation('web')).spec).not.toHaveProperty('serviceNames');

        await upgrade();
        await nameServices();
      });

      await blue.cluster.delete();
      if (green) {
        await estate.expectServing(green);
        await green.cluster.delete();
      }
      const rebuilt = await estate.build('rebuilt', CURRENT, { environment: ENVIRONMENT });
      await estate.applyServices(rebuilt);
      await estate.expectHeld(rebuilt, estate.named, 'AddressRemembered');
      await estate.applyReservations(rebuilt);
      await estate.expectServing(rebuilt);
    }),
  TIMEOUT_MS,
);

testWithHistory(
  'the addresses of a cluster that was deleted before its upgrade wait for one handover (needs the git history)',
  () =>
    Estate.storedBy(RELEASES.first, {}, async (estate, blue) => {
      await blue.cluster.delete();
      const rebuilt = await estate.build('rebuilt', CURRENT, { environment: ENVIRONMENT });
      await estate.expectUndisturbed(async () => {
        await estate.applyReservations(rebuilt);
        await estate.expectWaiting(rebuilt, 'HandoverRequired', { takesOver: false });
        await untilResyncs(estate.azure, rebuilt.operator);
      });
      await rebuilt.cluster.sandbox.cli(['handover', '-A', '--to', 'rebuilt', '--yes']);
      await estate.expectServing(rebuilt);
    }),
  TIMEOUT_MS,
);
