import { until } from '../../sandbox/index.ts';
import { PoolGate } from '../../sandbox/metallb/pool-gate.ts';
import { CHART } from '../../sandbox/paths.ts';
import { BareMetalTenant, METALLB, poolKey, poolName, sharedBareMetal } from '../../support/bare-metal.js';
import { conditionOf } from '../../support/manifests.js';

const values = {
  provider: 'metallb',
  classes: { default: { addresses: ['192.0.2.0/24'] }, second: { addresses: ['192.0.2.0-192.0.2.255'] } },
  leaderElection: { leaseSeconds: 4 },
};

describe('before MetalLB is installed', () => {
  const shared = sharedBareMetal(() => undefined);

  test('the chart has nothing of Azure, and takes none of its settings', async () => {
    const file = shared.cluster.write('metallb.json', JSON.stringify({ ...values, image: { repository: 'example' } }));
    const render = (...flags) =>
      shared.cluster.helm(['template', CHART, '--values', file, '--set', 'crds.install=false', ...flags]);
    expect((await render()).stdout).not.toMatch(/azure|AKS/i);
    await expect(render('--set', 'azure.location=westeurope')).rejects.toThrow(/azure.*location/);
    await expect(render('--set', 'classes.default.resourceGroup=my-ips')).rejects.toThrow('resourceGroup');
  });

  test("an install waits for MetalLB's namespace, and the operator reports MetalLB missing until it comes", async () => {
    await expect(shared.cluster.install({ values })).rejects.toThrow(`kubectl create namespace ${METALLB}`);
    expect(await shared.api.get('MutatingWebhookConfiguration', 'reserved-ip')).toBeUndefined();

    await shared.api.create({ kind: 'Namespace', metadata: { name: METALLB } });
    await shared.cluster.install({ values, replicas: 2 });
    const tenant = await BareMetalTenant.create(shared.cluster);
    await tenant.reserve('web', { address: '192.0.2.1' });
    await tenant.expose('web', { claim: 'web' });
    await tenant.untilServiceReason('web', 'MetalLBNotInstalled');

    await shared.cluster.installMetalLB({
      whileStarting: () => tenant.untilReason('web', 'Reconciling', 'MetalLBUnavailable'),
    });
    await tenant.untilReason('web', 'Bound', 'Bound');
  });
});

describe('with MetalLB and two replicas', () => {
  const shared = sharedBareMetal(async ({ cluster, api }) => {
    shared.metallb = await cluster.installMetalLB();
    shared.operator = await cluster.install({ values, replicas: 2 });
    shared.gate = new PoolGate(api);
    await shared.gate.start();
  });
  afterEach(() => {
    shared.gate.judge = () => undefined;
    for (const replica of shared.operator.replicas) replica.resume();
    return shared.operator.start();
  });
  afterAll(() => shared.gate?.stop());

  const newTenant = () => BareMetalTenant.create(shared.cluster);
  const ownerOf = async (address) => {
    const { labels } = (await shared.api.get('IPAddressPool', poolKey(address))).metadata;
    return `${labels['reservedip.io/owner-namespace']}/${labels['reservedip.io/owner-name']}`;
  };

  async function leader() {
    const { holderIdentity } = (await shared.api.get('Lease', 'reserved-ip/reserved-ip')).spec;
    return shared.operator.replicas.find((replica) =>
      replica.logs().some(({ identity }) => identity === holderIdentity),
    );
  }

  /** Reserves the address, and freezes the leader while its create waits in the API server. */
  async function freezeInMidCreate(tenant, address) {
    const [arrived, opened] = [Promise.withResolvers(), Promise.withResolvers()];
    shared.gate.judge = ({ metadata }) => {
      if (metadata.labels['reservedip.io/owner-namespace'] !== tenant.namespace) return undefined;
      arrived.resolve();
      return opened.promise;
    };
    await tenant.reserve('web', { address });
    await arrived.promise;
    const frozen = await until(leader);
    frozen.pause();
    return { frozen, letLand: () => opened.resolve() };
  }

  test('a pool that another controller keeps changing is put right three times, and again once asked', async () => {
    const [tenant, address] = [await newTenant(), '192.0.2.150'];
    await tenant.reserved('web', { address });
    const open = () => shared.api.patch('IPAddressPool', poolKey(address), { spec: { autoAssign: true } });
    const isClosed = async () => !(await shared.api.get('IPAddressPool', poolKey(address))).spec.autoAssign;
    // The creation was the first of the three.
    for (let undone = 0; undone < 2; undone++) await open().then(() => until(isClosed));
    await open();
    await tenant.untilReason('web', 'Ready', 'ChangeKeepsFailing');
    expect(await isClosed()).toBe(false);
    await tenant.reconciled('web');
    expect(await isClosed()).toBe(true);
  });

  test('a namespace with ten retained pools gets no other, until one has its ReservedIP again', async () => {
    const tenant = await newTenant();
    for (let index = 0; index < 10; index++) {
      await tenant.reserved(`loop-${index}`, { address: `192.0.2.16${index}` });
      await tenant.remove('ReservedIP', `loop-${index}`);
    }
    await tenant.reserve('more', { address: '192.0.2.170' });
    await tenant.untilReason('more', 'Stalled', 'TooManyRetained');
    await tenant.reserved('loop-0', { address: '192.0.2.160' });
    await tenant.untilReason('more', 'Ready', 'Reserved');
  });

  test('the oldest of the reservations that waited for an operator wins', async () => {
    const [first, last] = await Promise.all(
      ['z-first', 'a-last'].map((it) => BareMetalTenant.create(shared.cluster, it)),
    );
    await shared.operator.stop();
    const { metadata } = await first.reserve('web', { address: '192.0.2.2', className: 'second' });
    await until(() => Date.now() >= Date.parse(metadata.creationTimestamp) + 1000, { what: 'a later timestamp' });
    await last.reserve('web', { address: '192.0.2.2' });
    await shared.operator.start();
    await last.untilReason('web', 'Stalled', 'AlreadyReserved');
    await first.untilReason('web', 'Ready', 'Reserved');
  });

  test('reservations that race across classes and a killed leader leave one owner for each address', async () => {
    const tenants = [await newTenant(), await newTenant(), await newTenant()];
    const addresses = Array.from({ length: 12 }, (_, at) => `192.0.2.${100 + at}`);
    const doomed = await until(leader);
    let creates = 0;
    shared.gate.judge = async () => void (++creates === 5 && (await doomed.kill()));

    const reserve = (tenant, at) => (address) =>
      tenant.reserve(address, { address, className: at ? 'default' : 'second' });
    await Promise.all(tenants.flatMap((tenant, at) => addresses.map(reserve(tenant, at))));
    for (const address of addresses) {
      const owner = await until(() => ownerOf(address));
      for (const tenant of tenants) {
        await tenant.untilReason(address, 'Ready', tenant.key(address) === owner ? 'Reserved' : 'AlreadyReserved');
      }
    }
    expect(doomed.running).toBe(false);
    expect(shared.metallb.overlaps).toEqual([]);
  });

  test("a former leader's create that lands after its successor gave the address away is refused", async () => {
    const [early, late, address] = [await newTenant(), await newTenant(), '192.0.2.3'];
    const { frozen, letLand } = await freezeInMidCreate(early, address);
    await early.remove('ReservedIP', 'web');
    await late.reserved('web', { address });

    letLand();
    const isRefused = ({ resource, name, status }) =>
      resource === 'ipaddresspools' && name === poolName(address) && status === 409;
    await until(() => shared.cluster.writesBy(shared.operator.user).some(isRefused));
    expect(await ownerOf(address)).toBe(late.key('web'));
    expect(shared.metallb.overlaps).toEqual([]);
    await frozen.kill();
  });

  test('a pool whose maker never heard the reply is found by the next leader', async () => {
    const [tenant, address] = [await newTenant(), '192.0.2.4'];
    const { frozen, letLand } = await freezeInMidCreate(tenant, address);
    letLand();
    const { metadata } = await until(() => shared.api.get('IPAddressPool', poolKey(address)));
    await frozen.kill();

    await tenant.untilReason('web', 'Ready', 'Reserved');
    expect((await shared.api.get('IPAddressPool', poolKey(address))).metadata.uid).toBe(metadata.uid);
    expect(shared.metallb.overlaps).toEqual([]);
  });

  describe('a refusal, an outage and a lost Role', () => {
    const ROLE = `${METALLB}/reserved-ip-pools`;
    let tenant, role;

    beforeAll(async () => {
      tenant = await newTenant();
      role = await shared.api.get('Role', ROLE);
    });
    afterAll(async () => {
      await shared.operator.stop();
      for (const name of ['refused', 'unheard']) await tenant.remove('ReservedIP', name);
      await shared.api.create({ ...role, metadata: { ...role.metadata, resourceVersion: undefined } });
      await shared.gate.start();
      await shared.operator.start();
    });

    test('each have their reason, and take nothing away', async () => {
      await tenant.serving('live', { address: '192.0.2.5' });

      shared.gate.judge = () => 'two other pools overlap';
      await tenant.reserve('refused', { address: '192.0.2.6' });
      const refused = await tenant.untilReason('refused', 'Stalled', 'MetalLBRefused');
      expect(conditionOf(refused, 'Ready').message).toContain('two other pools overlap');

      shared.gate.stop();
      await tenant.reserve('unheard', { address: '192.0.2.7' });
      await tenant.untilReason('unheard', 'Reconciling', 'MetalLBUnavailable');

      await shared.api.delete('Role', ROLE);
      await tenant.untilReason('unheard', 'Ready', 'MissingMetalLBRight');
      expect(conditionOf(await tenant.reconciled('live'), 'Bound').status).toBe('True');
    });
  });
});
