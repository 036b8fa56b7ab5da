import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { until } from '../sandbox/index.ts';
import { watchKubeWrites } from '../support/activity.js';
import { installFleetKind } from '../support/foreign-kinds.js';
import {
  BareMetalTenant,
  foreignPool,
  HELD_POOL,
  METALLB,
  POOL,
  POOL_LABEL,
  poolKey,
  poolName,
  sharedBareMetal,
} from '../support/bare-metal.js';
import { addressesOf, CLAIM, conditionOf, CONSENT, loadBalancer } from '../support/manifests.js';

const AUTOMATIC = /^198\.51\.100\./;
const classes = {
  default: { addresses: ['192.0.2.0/24', '192.168.1.40-192.168.1.49', '2001:db8::/64', '10.224.0.0/24'] },
  routed: { addresses: ['203.0.113.0/24'], advertise: 'None' },
};

const shared = sharedBareMetal(async ({ cluster, api }) => {
  shared.metallb = await cluster.installMetalLB();
  // Whatever is not held gets a wrong address from this pool at once.
  await api.create(foreignPool('automatic', ['198.51.100.0/24']));
  shared.operator = await cluster.install({ values: { provider: 'metallb', classes } });
  shared.services = await cluster.record('Service');
});

// Whatever a test does, no two pools may ever overlap.
afterEach(() => expect(shared.metallb.overlaps).toEqual([]));

let addressCount = 0;
const freeAddress = () => `192.0.2.${++addressCount}`;
const newTenant = (name) => BareMetalTenant.create(shared.cluster, name);
const poolOf = (address) => shared.api.get('IPAddressPool', poolKey(address));
const example = (path) => fileURLToPath(new URL(`../../examples/${path}`, import.meta.url));

/** What the Service has shown over its life, with '' for no address. */
function historyOf(tenant, name) {
  const shown = shared.services.versions
    .filter(({ metadata }) => metadata.namespace === tenant.namespace && metadata.name === name)
    .map((service) => addressesOf(service).join());
  return shown.filter((address, at) => address !== shown[at - 1]);
}

async function serving(spec, options) {
  const tenant = await newTenant();
  return { tenant, address: await tenant.serving('web', { address: freeAddress(), ...spec }, options) };
}

describe('binding', () => {
  test.concurrent('a Service whose condition another controller keeps removing is told so in an event', async () => {
    const tenant = await newTenant();
    await tenant.expose('web', { claim: 'absent' });
    for (let undone = 0; undone < 3; undone++) {
      await tenant.untilServiceReason('web', 'ReservationNotFound');
      await shared.api.patch('Service', tenant.key('web'), { status: { conditions: null } }, { subresource: 'status' });
    }
    await until(async () => (await tenant.events('web')).some(({ reason }) => reason === 'ChangeKeepsFailing'));
    expect((await tenant.service('web')).status.conditions).toBeUndefined();
    // A restart would write the condition again, and another test counts the writes of one.
    await tenant.remove('Service', 'web');
  });

  test.concurrent('a Service that comes first is held, and then gets only the reserved address', async () => {
    const [tenant, address] = [await newTenant(), freeAddress()];
    const held = await tenant.expose('web', { claim: 'web' });
    expect(held.metadata.annotations[POOL]).toBe(HELD_POOL);
    await until(async () => (await tenant.events('web')).some(({ reason }) => reason === 'AllocationFailed'));

    await tenant.reserve('web', { address });
    await tenant.untilReason('web', 'Bound', 'Bound');
    expect(historyOf(tenant, 'web')).toEqual(['', address]);
    expect((await poolOf(address)).spec).toMatchObject({
      addresses: [`${address}/32`],
      autoAssign: false,
      serviceAllocation: { namespaces: [tenant.namespace] },
    });
  });

  test.concurrent('the longest names work, with an IPv6 address in any spelling', async () => {
    const tenant = await newTenant('n'.repeat(63));
    const name = `${'a'.repeat(31)}.${'b'.repeat(31)}`;
    await tenant.reserve(name, { ipFamily: 'IPv6', address: '2001:DB8:0:0:aaaa:bbbb:cccc:dddd' });
    await tenant.expose('web', { claim: name, ipFamilies: ['IPv6'] });
    await tenant.untilReason(name, 'Bound', 'Bound');
    await tenant.untilShows('web', '2001:db8::aaaa:bbbb:cccc:dddd');
  });

  test.concurrent(
    'a live Service stays through a replace, a wrong request and the loss of its ReservedIP',
    async () => {
      const { tenant, address } = await serving();
      const replace = (options) =>
        shared.api.replace(
          loadBalancer(tenant.namespace, 'web', { claim: 'web', selector: { app: 'web' }, ...options }),
        );
      await replace();
      const asking = await replace({ loadBalancerIP: '198.51.100.200' });
      expect(shared.api.warningsOf(asking).join()).toContain('ConflictingAddressRequest');
      expect(asking.spec.loadBalancerIP).toBeUndefined();

      await tenant.remove('ReservedIP', 'web');
      await tenant.untilServiceReason('web', 'ReservationNotFound');
      await replace();
      await expect(replace({ loadBalancerIP: '198.51.100.200' })).rejects.toThrow(`the reserved address is ${address}`);
      await tenant.reserve('web', { address });
      await tenant.untilReason('web', 'Bound', 'Bound');
      expect(historyOf(tenant, 'web')).toEqual(['', address]);
    },
  );

  test.concurrent('an automatic address is replaced only with consent, and so is the reserved one', async () => {
    const [tenant, address] = [await newTenant(), freeAddress()];
    await tenant.expose('web');
    const [automatic] = await tenant.untilShows('web');
    await tenant.reserved('web', { address });
    await tenant.annotate('Service', 'web', { [CLAIM]: 'web' });
    expect(addressesOf(await tenant.untilServiceReason('web', 'WouldReplaceAddress'))).toEqual([automatic]);
    await tenant.annotate('Service', 'web', { [CONSENT]: automatic });
    await tenant.untilShows('web', address);

    const released = await tenant.annotate('Service', 'web', { [CLAIM]: null, [CONSENT]: address });
    expect(released.metadata.labels?.[POOL_LABEL]).toBeUndefined();
    await until(async () => AUTOMATIC.test(addressesOf(await tenant.service('web'))[0]));
    expect(await poolOf(address)).toBeDefined();
  });

  test.concurrent('a live Service that loses its claim keeps its address and its port', async () => {
    const { tenant, address } = await serving();
    const replace = (options) =>
      shared.api.replace(loadBalancer(tenant.namespace, 'web', { selector: { app: 'web' }, ...options }));
    expect(shared.api.warningsOf(await replace()).join()).toContain('ClaimRemoved');
    await tenant.untilReason('web', 'Bound', 'ClaimRemoved');
    await expect(replace({ loadBalancerIP: '198.51.100.200' })).rejects.toThrow(`the reserved address is ${address}`);
    await tenant.expose('rival', { claim: 'web' });
    await tenant.untilServiceReason('rival', 'PortConflict');

    await replace({ claim: 'web' });
    await tenant.untilServiceReason('web', 'Bound');
    expect(historyOf(tenant, 'web')).toEqual(['', address]);
  });

  test.concurrent('a live Service whose manifest has the whole binding needs no claim', async () => {
    const { tenant, address } = await serving();
    const pool = poolName(address);
    const byHand = {
      labels: { [POOL_LABEL]: pool },
      annotations: { [POOL]: pool, 'metallb.io/allow-shared-ip': pool },
    };
    await shared.api.replace(loadBalancer(tenant.namespace, 'web', { selector: { app: 'web' }, ...byHand }));
    await tenant.untilServiceReason('web', undefined);
    expect((await tenant.reconciled('web')).status.summary).toBe('Bound');
    expect(historyOf(tenant, 'web')).toEqual(['', address]);
  });

  test.concurrent('a misspelt claim gets no automatic address, in kube-system too', async () => {
    const tenant = await newTenant('kube-system');
    const held = await tenant.expose('misspelt', { annotations: { 'reservedip.io/claim': 'web' } });
    expect(held.metadata.annotations[POOL]).toBe(HELD_POOL);
    await until(async () => (await tenant.events('misspelt')).some(({ reason }) => reason === 'AllocationFailed'));
    expect(addressesOf(await tenant.untilServiceReason('misspelt', 'MisspeltClaim'))).toEqual([]);
  });

  test.concurrent('a Service that is being deleted cannot take the label either', async () => {
    const [tenant, address] = [await newTenant(), freeAddress()];
    await tenant.reserved('web', { address });
    await tenant.expose('going');
    const change = (metadata) => shared.api.patch('Service', tenant.key('going'), { metadata });
    await change({ finalizers: ['example.com/stuck'] });
    await shared.api.delete('Service', tenant.key('going'));
    await expect(change({ labels: { [POOL_LABEL]: poolName(address) } })).rejects.toThrow('Only reserved-ip may set');
    await change({ finalizers: null });
    await tenant.untilGone('Service', 'going');
  });

  test.concurrent('Services share an address unless ports or traffic policies clash', async () => {
    const { tenant, address } = await serving();
    await tenant.expose('udp', { claim: 'web', protocol: 'UDP' });
    await tenant.expose('same-port', { claim: 'web' });
    await tenant.expose('local', { claim: 'web', port: 81, externalTrafficPolicy: 'Local' });
    await tenant.untilShows('udp', address);
    expect(addressesOf(await tenant.untilServiceReason('same-port', 'PortConflict'))).toEqual([]);
    expect(addressesOf(await tenant.untilServiceReason('local', 'TrafficPolicyConflict'))).toEqual([]);

    await shared.api.patch('Service', tenant.key('local'), { spec: { externalTrafficPolicy: 'Cluster' } });
    await tenant.untilShows('local', address);
    expect(historyOf(tenant, 'web')).toEqual(['', address]);
  });

  test.concurrent('an equal loadBalancerIP is fine, and another address or dual stack is held', async () => {
    const [tenant, address] = [await newTenant(), freeAddress()];
    await tenant.serving('web', { address }, { loadBalancerIP: address });
    await tenant.reserved('v6', { ipFamily: 'IPv6', address: '2001:db8::6' });
    await tenant.expose('other', { claim: 'web', port: 81, loadBalancerIP: '198.51.100.201' });
    await tenant.expose('dual', { claim: 'web,v6', port: 82, ipFamilyPolicy: 'RequireDualStack' });
    await tenant.untilServiceReason('other', 'ConflictingAddressRequest');
    await tenant.untilServiceReason('dual', 'DualStackUnsupported');
    for (const name of ['other', 'dual']) {
      await until(async () => (await tenant.events(name)).some(({ reason }) => reason === 'AllocationFailed'));
      expect(historyOf(tenant, name)).toEqual(['']);
    }
  });
});

describe('never stolen', () => {
  test.concurrent('another namespace gets the address neither by reserving it nor by asking MetalLB', async () => {
    const [owner, other, address] = [await newTenant(), await newTenant(), freeAddress()];
    await owner.reserved('web', { address });
    await other.reserve('web', { address });
    await other.untilReason('web', 'Stalled', 'AlreadyReserved');

    const byPool = other.expose('by-pool', { annotations: { [POOL]: poolName(address) } });
    await expect(byPool).rejects.toThrow('serves only Services that claim');
    await other.expose('by-address', { loadBalancerIP: address });
    await until(async () => (await other.events('by-address')).some(({ reason }) => reason === 'AllocationFailed'));
    expect(historyOf(other, 'by-address')).toEqual(['']);
  });

  test.concurrent('the label does not get a Service round allowedServices', async () => {
    const [tenant, address] = [await newTenant(), freeAddress()];
    await tenant.reserved('web', { address, allowedServices: { matchLabels: { team: 'edge' } } });
    const byHand = { labels: { [POOL_LABEL]: poolName(address) }, loadBalancerIP: address };
    await expect(tenant.expose('unclaimed', byHand)).rejects.toThrow('Only reserved-ip may set the label');

    const claiming = await tenant.expose('claiming', { ...byHand, claim: 'web' });
    expect(claiming.metadata.labels?.[POOL_LABEL]).toBeUndefined();
    await tenant.untilServiceReason('claiming', 'ServiceNotAllowed');

    await tenant.expose('later', { loadBalancerIP: address });
    const patch = { metadata: { labels: byHand.labels } };
    await expect(shared.api.patch('Service', tenant.key('later'), patch)).rejects.toThrow('Only reserved-ip');
    const viaStatus = await shared.api.patch('Service', tenant.key('later'), patch, { subresource: 'status' });
    expect(viaStatus.metadata.labels?.[POOL_LABEL]).toBeUndefined();
  });
});

describe('reservations', () => {
  test.concurrent.each([
    ['AddressRequired', {}],
    ['AddressOutsideClass', { address: '192.168.1.50' }],
    ['NodeAddress', { address: '10.224.0.4' }],
    ['AzureSettingsUnsupported', { address: '192.0.2.250', azure: { dnsLabel: 'web' } }],
  ])('%s is refused, on the ReservedIP and on its Service', async (reason, spec) => {
    const tenant = await newTenant();
    await tenant.reserve('web', spec);
    await tenant.expose('web', { claim: 'web' });
    await tenant.untilReason('web', 'Stalled', reason);
    expect(addressesOf(await tenant.untilServiceReason('web', reason))).toEqual([]);
    expect(await poolOf(spec.address)).toBeUndefined();
  });

  test.concurrent('a pinned address is adopted once it is taken out of its old pool', async () => {
    const [tenant, address] = [await newTenant(), '192.0.2.242'];
    await shared.api.create(foreignPool('old', ['192.0.2.240-192.0.2.243'], { autoAssign: false }));
    await tenant.expose('web', { loadBalancerIP: address });
    await tenant.untilShows('web', address);
    await tenant.reserve('web', { address });
    await tenant.annotate('Service', 'web', { [CLAIM]: 'web' });
    expect(addressesOf(await tenant.untilServiceReason('web', 'AddressInOtherPool'))).toEqual([address]);

    await shared.api.patch('IPAddressPool', `${METALLB}/old`, { spec: { addresses: ['192.0.2.240/31'] } });
    await tenant.untilReason('web', 'Bound', 'Bound');
    expect(new Set(historyOf(tenant, 'web'))).toEqual(new Set(['', address]));
  });

  test.concurrent('a retained pool is kept from others, and from a namesake with another address', async () => {
    const [tenant, other, address] = [await newTenant(), await newTenant(), freeAddress()];
    await tenant.reserved('web', { address });
    const { uid } = (await poolOf(address)).metadata;
    await tenant.remove('ReservedIP', 'web');
    await other.reserve('web', { address });
    await other.untilReason('web', 'Stalled', 'AlreadyReserved');

    await tenant.reserve('web', { address: freeAddress(), reclaimPolicy: 'Delete' });
    await tenant.untilReason('web', 'Stalled', 'OtherAddressRetained');
    await tenant.remove('ReservedIP', 'web');
    expect(await tenant.reserved('web', { address })).toBe(address);
    expect((await poolOf(address)).metadata.uid).toBe(uid);
    expect(await shared.operator.metrics()).toContain(`address="${address}"`);
  });

  test.concurrent('Delete waits for the Service, and then the next in line gets the address', async () => {
    const [{ tenant, address }, next] = [await serving({ reclaimPolicy: 'Delete' }), await newTenant()];
    await next.reserve('web', { address });
    await shared.api.delete('ReservedIP', tenant.key('web'));
    await tenant.untilReason('web', 'Reconciling', 'StillAttached');
    expect(historyOf(tenant, 'web')).toEqual(['', address]);

    await tenant.remove('Service', 'web');
    await tenant.untilGone('ReservedIP', 'web');
    await next.untilReason('web', 'Ready', 'Reserved');
  });

  test.concurrent('a deleted pool is put back, and one that was opened is closed', async () => {
    const { tenant, address } = await serving();
    const { metadata, spec } = await poolOf(address);
    await shared.api.delete('IPAddressPool', poolKey(address));
    await until(async () => (await poolOf(address)).metadata.uid !== metadata.uid);
    await tenant.untilShows('web', address);

    await shared.api.patch('IPAddressPool', poolKey(address), { spec: { serviceAllocation: null } });
    await until(async () => (await poolOf(address)).spec.serviceAllocation);
    expect((await poolOf(address)).spec).toEqual(spec);
  });
});

describe('announcing', () => {
  test.concurrent('with advertise: None, Bound waits for a speaker to report the Service', async () => {
    const tenant = await newTenant();
    await tenant.reserve('web', { className: 'routed', address: '203.0.113.1' });
    await tenant.expose('web', { claim: 'web' });
    const waiting = await tenant.untilReason('web', 'Bound', 'NotAnnounced');
    expect(conditionOf(waiting, 'Bound').message).toContain('BGPAdvertisement');
    expect(await shared.api.get('L2Advertisement', `${METALLB}/reserved-ip-routed`)).toBeUndefined();

    const metadata = { namespace: METALLB, name: 'router' };
    await shared.api.create({
      kind: 'BGPAdvertisement',
      metadata,
      spec: { ipAddressPools: [poolName('203.0.113.1')] },
    });
    await shared.api.create({ kind: 'BGPPeer', metadata });
    await tenant.untilReason('web', 'Bound', 'Bound');
  });

  test.concurrent('examples/bare-metal is announced once a Pod is ready', async () => {
    const tenant = await newTenant();
    const { namespace } = tenant;
    await shared.cluster.kubectl(['apply', '-n', namespace, '-f', example('bare-metal')]);
    await tenant.untilShows('nginx', '192.168.1.42');
    await tenant.untilReason('web', 'Bound', 'NoReadyEndpoint');

    const { template } = (await shared.api.get('Deployment', tenant.key('nginx'))).spec;
    await shared.cluster.runPod({ namespace, name: 'nginx', labels: template.metadata.labels });
    await tenant.untilReason('web', 'Bound', 'Bound');
  });

  test.concurrent("examples/agones is announced with the labels of the Fleet's inner template", async () => {
    const tenant = await newTenant();
    const { namespace } = tenant;
    await installFleetKind(shared.api);
    await until(() => shared.cluster.kubectl(['apply', '-n', namespace, '-f', example('agones')]));
    await tenant.untilReason('bungee', 'Bound', 'NoReadyEndpoint');

    // No Agones runs here, so the test makes the Pod that it would.
    const fleet = parse(await readFile(example('agones/fleet.yaml'), 'utf8'));
    const { labels } = fleet.spec.template.spec.template.metadata;
    await shared.cluster.runPod({ namespace, name: 'bungee', labels });
    await tenant.untilReason('bungee', 'Bound', 'Bound');
    await tenant.untilShows('bungee', '192.168.1.43');
  });
});

describe('with the cluster to itself', () => {
  afterEach(() => shared.operator.start());

  test('an excluded node and a missing advertisement are named, and mending them is noticed', async () => {
    const { tenant, address } = await serving();
    const exclude = (value) =>
      shared.api.patch('Node', 'node-0', {
        metadata: { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': value } },
      });
    await exclude('');
    const excluded = await tenant.untilReason('web', 'Bound', 'NoEligibleNode');
    expect(conditionOf(excluded, 'Bound').message).toContain('kubectl label node node-0');
    await exclude(null);
    await tenant.untilReason('web', 'Bound', 'Bound');

    const advertisement = `${METALLB}/reserved-ip-default`;
    const ipAddressPoolSelectors = [{ matchLabels: { no: 'pool' } }];
    await shared.api.patch('L2Advertisement', advertisement, { spec: { ipAddressPoolSelectors } });
    await tenant.untilReason('web', 'Bound', 'NoAdvertisement');
    await shared.api.delete('L2Advertisement', advertisement);
    await tenant.untilReason('web', 'Bound', 'Bound');
    expect(historyOf(tenant, 'web')).toEqual(['', address]);
  });

  test('a restart that finds everything settled writes nothing', async () => {
    const { cluster, operator } = shared;
    const [tenant, reservations] = [await newTenant(), await shared.api.list('ReservedIP')];
    await tenant.serving('web', { address: freeAddress() });
    await tenant.untilServiceReason('web', 'Bound');
    await operator.stop();

    const writes = watchKubeWrites(cluster, operator);
    await operator.start();
    const reconciled = async () =>
      [...(await operator.metrics()).matchAll(/reconcile_total\{controller="reservedip".*\} (\d+)/g)].reduce(
        (sum, [, count]) => sum + Number(count),
        0,
      );
    await until(async () => (await reconciled()) > reservations.length);
    await operator.stop();
    expect(writes()).toEqual([]);
  });
});
