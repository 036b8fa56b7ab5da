import { isDeepStrictEqual } from 'node:util';
import { until } from '../sandbox/index.ts';
import { untilResyncs, watchKubeWrites } from '../support/activity.js';
import { sharedInstallation } from '../support/installation.js';
import { deleteLeftovers } from '../support/leftovers.js';
import {
  addressesOf,
  bindingOf,
  CLAIM,
  conditionOf,
  CONSENT,
  DNS_LABEL,
  GROUP,
  HELD,
  INTERNAL,
  IPV4,
  loadBalancer,
  MARKER,
  PIP_NAME,
  PREFIX,
} from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({ values: { resyncSeconds: 1, classes: { other: { resourceGroup: 'other-ips' } } } });

let serviceVersions;
beforeAll(async () => ({ versions: serviceVersions } = await shared.cluster.record('Service')));

const newTenant = (name) => Tenant.create(shared.cluster, name);
const served = (team, name) => shared.cluster.cloudController.servedAddresses(team.key(name));
const versionsOf = (team, name) =>
  serviceVersions.filter(({ metadata }) => metadata.namespace === team.namespace && metadata.name === name);
/** Each binding that the Service has had, in order. */
const bindingsOf = (team, name) =>
  versionsOf(team, name)
    .map(bindingOf)
    .filter((binding, index, all) => !isDeepStrictEqual(binding, all[index - 1]));
const boundTo = (team, name, address) => ({
  group: 'my-ips',
  name: team.ipName(name),
  ipv4: address,
  loadBalancerIP: address,
});
const awaiting = (address) => ({ group: 'my-ips', ipv4: address, loadBalancerIP: address });
const detaches = (team) =>
  shared.azure.history.filter(({ what, id }) => what === 'detached' && id.includes(team.namespace));
const madeFor = (team) =>
  shared.azure.ips().filter(({ tags }) => tags?.['k8s-azure-service']?.includes(team.namespace));
const untilAttempted = (team, name) =>
  until(() => shared.cluster.cloudController.attempts.some(({ service }) => service === team.key(name)));
const DUAL_STACK = { ipFamilyPolicy: 'RequireDualStack' };

describe('a new Service', () => {
  test.concurrent(
    'applied before its ReservedIP is held, bound in one write, and given the name once it is served',
    async () => {
      const team = await newTenant();
      const created = await team.expose('web', { claim: 'web' });
      expect(team.api.warningsOf(created)).toEqual([expect.stringContaining('ReservationNotFound')]);
      await untilAttempted(team, 'web');
      await until(async () => (await team.events('web')).some(({ reason }) => reason === 'ReservationNotFound'));

      const address = await team.reserved('web');
      await team.untilServiceReason('web', 'Bound');
      expect(bindingsOf(team, 'web')).toEqual([HELD, awaiting(address), boundTo(team, 'web', address)]);
      expect(served(team, 'web')).toEqual([address]);
      expect(madeFor(team)).toEqual([]);
      expect((await team.untilReason('web', 'Bound', 'Bound')).status.services).toMatchObject([
        { name: 'web', reason: 'Bound' },
      ]);
    },
  );

  test.concurrent('applied after it, is bound as it is stored, also if it names the IP itself', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    const created = await team.expose('web', {
      claim: 'web',
      loadBalancerIP: address,
      annotations: { [PIP_NAME]: team.ipName('web') },
    });
    expect(bindingOf(created)).toEqual(awaiting(address));
    expect(created.metadata.annotations[MARKER]).toBe('bound');
  });

  test.concurrent('restored with old fields is decided afresh', async () => {
    const team = await newTenant();
    const annotations = { [MARKER]: 'bound', [GROUP]: 'my-ips', [PIP_NAME]: 'old', [IPV4]: '192.0.2.250' };
    expect(bindingOf(await team.expose('web', { claim: 'web', annotations, loadBalancerIP: '192.0.2.250' }))).toEqual(
      HELD,
    );
  });

  test.concurrent.each(['', 'Web', 'a,b,c', 'other/web', 'a,'])('with the claim %j is held', async (claim) => {
    const team = await newTenant();
    await team.expose('web', { claim });
    expect(bindingOf(await team.untilServiceReason('web', 'InvalidClaim'))).toEqual(HELD);
  });

  test.concurrent('in kube-system is held as it is stored, as in any namespace', async () => {
    const team = await newTenant('kube-system');
    expect(bindingOf(await team.expose('edge', { claim: 'edge' }))).toEqual(HELD);
    await untilAttempted(team, 'edge');
    await team.untilShows('edge', await team.reserved('edge'));
  });

  test.concurrent('that allowedServices leaves out is held until its labels match', async () => {
    const team = await newTenant();
    const address = await team.reserved('web', { allowedServices: { matchLabels: { owner: 'shop' } } });
    await team.expose('web', { claim: 'web' });
    await team.untilServiceReason('web', 'ServiceNotAllowed');
    await expect(team.expose('by-hand', { annotations: { [GROUP]: 'my-ips', [IPV4]: address } })).rejects.toThrow(
      'allowedServices',
    );
    await team.api.patch('Service', team.key('web'), { metadata: { labels: { owner: 'shop' } } });
    await team.untilShows('web', address);
  });
});

describe('families', () => {
  test.concurrent('an IPv6 Service is bound by the plain name', async () => {
    const team = await newTenant();
    const address = await team.serving('web', { ipFamily: 'IPv6' }, { ipFamilies: ['IPv6'] });
    expect(bindingOf(await team.service('web'))).toEqual({
      group: 'my-ips',
      name: team.ipName('web'),
      ipv6: address,
      loadBalancerIP: address,
    });
    expect(served(team, 'web')).toEqual([address]);
  });

  test.concurrent('a dual-stack Service gets both', async () => {
    const team = await newTenant();
    await team.expose('web', { claim: 'v6, v4', ipFamilyPolicy: 'PreferDualStack' });
    const addresses = await Promise.all([team.reserved('v4'), team.reserved('v6', { ipFamily: 'IPv6' })]);
    await team.untilShows('web', ...addresses);
    await Promise.all(['v4', 'v6'].map((name) => team.untilReason(name, 'Bound', 'Bound')));
    expect(madeFor(team)).toEqual([]);
  });

  test.concurrent.each([
    ['IPv4', DUAL_STACK],
    ['IPv4', { ipFamilyPolicy: 'PreferDualStack' }],
    ['IPv6', {}],
  ])('an %s reservation alone holds a Service with %j', async (ipFamily, spec) => {
    const team = await newTenant();
    await team.reserved('web', { ipFamily });
    expect(bindingOf(await team.expose('web', { claim: 'web', ...spec }))).toEqual(HELD);
    await team.untilReason('web', 'Bound', 'FamilyNotReserved');
    await untilAttempted(team, 'web');
    expect(madeFor(team)).toEqual([]);
  });

  test.concurrent('two families from different groups are held', async () => {
    const team = await newTenant();
    await Promise.all([team.reserved('v4'), team.reserved('v6', { ipFamily: 'IPv6', className: 'other' })]);
    await team.expose('web', { claim: 'v4,v6', ...DUAL_STACK });
    expect(bindingOf(await team.untilServiceReason('web', 'GroupsDiffer'))).toEqual(HELD);
  });

  test.concurrent('a bound Service may gain a family only with a reservation for it', async () => {
    const team = await newTenant();
    const v4 = await team.serving('web');
    await expect(team.api.patch('Service', team.key('web'), { spec: DUAL_STACK })).rejects.toThrow(
      'IPv6 address that is not reserved',
    );
    const v6 = await team.reserved('v6', { ipFamily: 'IPv6' });
    await team.annotate('Service', 'web', { [CLAIM]: 'web,v6' });
    await team.untilReason('v6', 'Bound', 'FamilyNotUsed');
    await team.api.patch('Service', team.key('web'), { spec: DUAL_STACK });
    await team.untilShows('web', v4, v6);
  });
});

describe('a live Service', () => {
  test.concurrent('keeps the address that AKS gave it until its owner consents', async () => {
    const team = await newTenant();
    const reserved = await team.reserved('web');
    await team.expose('web');
    const [old] = await team.untilShows('web');
    await team.annotate('Service', 'web', { [CLAIM]: 'web', [CONSENT]: '192.0.2.250' });
    const kept = await team.untilServiceReason('web', 'WouldReplaceAddress');
    expect(conditionOf(kept, 'reservedip.io/Bound').message).toContain(`${CONSENT}=${old}`);
    await team.untilReason('web', 'Bound', 'WouldReplaceAddress');
    expect(bindingOf(kept)).toEqual({});
    expect(served(team, 'web')).toEqual([old]);

    await team.annotate('Service', 'web', { [CONSENT]: old });
    await team.untilShows('web', reserved);
  });

  test.concurrent('in kube-system needs consent too, even for a reservation that is older than it', async () => {
    const team = await newTenant('kube-system');
    const since = { 'reservedip-owner': team.key('older'), 'reservedip-since': '2020-01-01T00:00:00Z' };
    shared.azure.createIP('my-ips', team.ipName('older'), { tags: since });
    await team.reserved('older');
    await team.expose('live');
    await team.untilShows('live');
    await team.annotate('Service', 'live', { [CLAIM]: 'older' });
    expect(bindingOf(await team.untilServiceReason('live', 'WouldReplaceAddress'))).toEqual({});
  });

  test.concurrent('keeps serving when its ReservedIP is deleted, also through a replace', async () => {
    const team = await newTenant();
    const address = await team.serving('web');
    await team.remove('ReservedIP', 'web');
    await team.untilServiceReason('web', 'ReservationNotFound');
    const replaced = await team.api.replace(loadBalancer(team.namespace, 'web', { claim: 'web' }));
    expect(bindingOf(replaced)).toEqual(boundTo(team, 'web', address));
    await team.expose('unrelated');
    await team.untilShows('unrelated');
    expect(detaches(team)).toEqual([]);
  });

  test.concurrent("is never stored unbound by a replace, and keeps the cloud provider's finalizer", async () => {
    const team = await newTenant();
    const address = await team.serving('web');
    await shared.cluster.kubectl(['replace', '-f', '-'], {
      input: JSON.stringify(loadBalancer(team.namespace, 'web', { claim: 'web', port: 81 })),
    });
    const replaced = await until(() => versionsOf(team, 'web').find(({ spec }) => spec.ports[0].port === 81));
    expect(replaced.metadata.finalizers).toEqual(['service.kubernetes.io/load-balancer-cleanup']);
    expect(bindingsOf(team, 'web')).toEqual([awaiting(address), boundTo(team, 'web', address)]);
  });

  test.concurrent('is not unbound by a write to its status', async () => {
    const team = await newTenant();
    const address = await team.serving('web');
    const strip = { metadata: { annotations: { [GROUP]: null, [PIP_NAME]: 'other', [CLAIM]: null } } };
    const patched = await team.api.patch('Service', team.key('web'), strip, { subresource: 'status' });
    expect(bindingOf(patched)).toEqual(boundTo(team, 'web', address));
    expect(patched.metadata.annotations[CLAIM]).toBe('web');
  });

  test.concurrent('stays bound, with no write from us, while a controller rewrites its annotations', async () => {
    const team = await newTenant();
    const address = await team.serving('web');
    await team.untilServiceReason('web', 'Bound');
    await untilResyncs(shared.azure, shared.operator, 1);
    const writes = watchKubeWrites(shared.cluster, shared.operator);
    const versions = new Set();
    for (let round = 0; round < 5; round++) {
      const service = await team.service('web');
      const written = await team.api.replace({
        ...service,
        metadata: { ...service.metadata, annotations: { [CLAIM]: 'web' } },
      });
      expect(bindingOf(written)).toEqual(boundTo(team, 'web', address));
      versions.add(written.metadata.resourceVersion);
    }
    await untilResyncs(shared.azure, shared.operator);
    expect(versions.size).toBe(1);
    expect(writes().filter(({ namespace }) => namespace === team.namespace)).toEqual([]);
  });

  test.concurrent(
    'whose claim is removed with consent loses all our fields in one write, and the IP stays',
    async () => {
      const team = await newTenant();
      const address = await team.serving('web');
      const released = await team.annotate('Service', 'web', { [CLAIM]: null, [CONSENT]: address });
      expect(bindingOf(released)).toEqual({});
      expect(released.metadata.annotations?.[MARKER]).toBeUndefined();
      await team.untilServiceReason('web', undefined);
      await team.untilReason('web', 'Bound', 'Unclaimed');
      await until(async () => !addressesOf(await team.service('web')).includes(address));
      expect(team.ip('web').properties.ipAddress).toBe(address);
    },
  );

  test.concurrent.each([[[]], [['--server-side']]])(
    'annotated by hand takes a claim and drops it with no detach (kubectl apply %j)',
    async (flags) => {
      const team = await newTenant();
      const address = await team.reserved('web');
      const byHand = { annotations: { [GROUP]: 'my-ips' }, loadBalancerIP: address };
      const apply = (options) =>
        shared.cluster.kubectl(['apply', ...flags, '-f', '-'], {
          input: JSON.stringify(loadBalancer(team.namespace, 'web', options)),
        });
      await apply(byHand);
      await team.untilShows('web', address);
      await apply({ ...byHand, claim: 'web' });
      await team.untilReason('web', 'Bound', 'Bound');
      await apply(byHand);
      expect(bindingOf(await team.service('web'))).toEqual({ group: 'my-ips', loadBalancerIP: address });
      await apply({ claim: 'web' });
      expect(bindingOf(await team.untilServiceReason('web', 'Bound'))).toEqual(boundTo(team, 'web', address));
      expect(detaches(team)).toEqual([]);
    },
  );

  test.concurrent('that is stuck while being deleted can have its group removed', async () => {
    const team = await newTenant();
    await team.serving('web');
    const { metadata } = await team.service('web');
    await team.api.patch('Service', team.key('web'), {
      metadata: { finalizers: [...metadata.finalizers, 'example.com/stuck'] },
    });
    await team.api.delete('Service', team.key('web'));
    expect(bindingOf(await team.annotate('Service', 'web', { [GROUP]: null })).group).toBeUndefined();
  });
});

describe('sharing', () => {
  test.concurrent('TCP and UDP share a port, and a second TCP Service waits for it', async () => {
    const team = await newTenant();
    const address = await team.serving('dns', {}, { port: 53 });
    await team.expose('udp', { claim: 'dns', port: 53, protocol: 'UDP' });
    await team.untilShows('udp', address);
    expect(bindingOf(await team.expose('another', { claim: 'dns', port: 53 }))).toEqual(HELD);
    const { status } = await team.untilReason('dns', 'Bound', 'PortConflict');
    expect(status.services[0]).toMatchObject({
      name: 'another',
      message: expect.stringContaining('Service dns has port 53/TCP'),
    });
    expect([served(team, 'dns'), served(team, 'udp'), detaches(team)]).toEqual([[address], [address], []]);

    await team.remove('Service', 'dns');
    await team.untilShows('another', address);
  });

  test.concurrent('a Service that cannot be bound takes no port from a newer one', async () => {
    const team = await newTenant();
    const address = await team.serving('a');
    await team.expose('b-typo', { claim: 'a,typo', port: 443 });
    await team.expose('b-clash', { claim: 'a', ports: [80, 443].map((port) => ({ name: `p${port}`, port })) });
    await team.untilServiceReason('b-clash', 'PortConflict');
    await team.expose('c', { claim: 'a', port: 443 });
    await team.untilShows('c', address);
  });

  test.concurrent('when the first sharer moves, the other ends up on its own address again', async () => {
    const team = await newTenant();
    const [first, second] = await Promise.all([team.serving('a'), team.reserved('next')]);
    await team.expose('b', { claim: 'a', port: 443 });
    await team.untilServiceReason('b', 'Bound');
    await team.annotate('Service', 'a', { [CLAIM]: 'next' });
    await team.untilShows('a', second);
    await until(() => served(team, 'b').join() === first);
    await team.untilReason('a', 'Bound', 'Bound');
    expect(served(team, 'a')).toEqual([second]);
  });

  test.concurrent('status lists at most 50 Services, those in trouble first', async () => {
    const team = await newTenant();
    await team.serving('a');
    for (let index = 0; index < 55; index++) await team.expose(`z${index}`, { claim: 'a', type: 'ClusterIP' });
    const { status } = await until(async () => {
      const reservation = await team.reservation('a');
      return reservation.status.serviceNames.endsWith('+ 53 more') && reservation;
    });
    expect(status.services.map(({ reason }) => reason)).toEqual(Array(50).fill('NotLoadBalancer'));
  });
});

describe('a Service that cannot have a public address', () => {
  test.concurrent.each([
    ['NotLoadBalancer', { type: 'ClusterIP' }],
    ['InternalLoadBalancer', { annotations: { [INTERNAL]: 'true' } }],
    ['OtherLoadBalancerClass', { loadBalancerClass: 'example.com/other' }],
  ])('is refused as %s, and no field is written', async (reason, options) => {
    const team = await newTenant();
    await team.reserved('web');
    await team.expose('web', { claim: 'web', ...options });
    const service = await team.untilServiceReason('web', reason);
    await team.untilReason('web', 'Bound', reason);
    expect(bindingOf(service)).toEqual({});
    expect(service.metadata.annotations[MARKER]).toBe('refused');
    expect(service.spec.type).toBe(options.type ?? 'LoadBalancer');
  });

  test.concurrent('is bound once it becomes a LoadBalancer, and then cannot be made internal', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    await team.expose('web', { claim: 'web', type: 'ClusterIP' });
    const changed = await team.api.patch('Service', team.key('web'), { spec: { type: 'LoadBalancer' } });
    expect(bindingOf(changed)).toEqual(awaiting(address));
    await expect(team.annotate('Service', 'web', { [INTERNAL]: 'true' })).rejects.toThrow('off its reserved address');
  });
});

describe("another namespace's IP", () => {
  let owner, address;
  beforeAll(async () => {
    owner = await newTenant();
    address = await owner.reserved('web');
  });

  test('is not had through azure.name', async () => {
    const team = await newTenant();
    await team.reserve('web', { azure: { name: owner.ipName('web') } });
    await team.untilReason('web', 'Stalled', 'NotOwned');
    expect(bindingOf(await team.expose('web', { claim: 'web' }))).toEqual(HELD);
  });

  test.each([
    ['its name', () => ({ annotations: { [GROUP]: 'my-ips', [PIP_NAME]: owner.ipName('web') } })],
    [
      'its name in another case',
      () => ({ annotations: { [GROUP]: ' MY-IPS ', [PIP_NAME]: owner.ipName('web').toUpperCase() } }),
    ],
    ['its address', () => ({ annotations: { [GROUP]: 'my-ips', [IPV4]: address } })],
    ['loadBalancerIP', () => ({ annotations: { [GROUP]: 'my-ips' }, loadBalancerIP: address })],
    ['a forged marker', () => ({ annotations: { [GROUP]: 'my-ips', [MARKER]: 'kept' }, loadBalancerIP: address })],
  ])('is denied by %s', async (_, options) => {
    await expect((await newTenant()).expose('web', options())).rejects.toThrow('reserved for another namespace');
  });

  test('is denied to a Service in kube-system', async () => {
    const system = await newTenant('kube-system');
    const exposed = system.expose('by-hand', { annotations: { [GROUP]: 'my-ips', [IPV4]: address } });
    await expect(exposed).rejects.toThrow('reserved for another namespace');
  });

  test.each([
    [{ type: 'ClusterIP' }, { spec: { type: 'LoadBalancer' } }],
    [{ annotations: { [INTERNAL]: 'true' } }, { metadata: { annotations: { [INTERNAL]: null } } }],
  ])('is denied when the fields were stored earlier, under %j', async (options, change) => {
    const team = await newTenant();
    await team.expose('web', {
      ...options,
      annotations: { ...options.annotations, [GROUP]: 'my-ips', [PIP_NAME]: owner.ipName('web') },
    });
    await expect(team.api.patch('Service', team.key('web'), change)).rejects.toThrow('reserved for another namespace');
  });

  test('is not had by a Service that is being deleted, whose fields the webhook leaves alone', async () => {
    const team = await newTenant();
    await team.expose('web', { claim: 'absent' });
    await untilAttempted(team, 'web');
    const { cloudController } = shared.cluster;
    await cloudController.pause();
    await team.api.delete('Service', team.key('web'));
    const naming = { [CLAIM]: null, [GROUP]: 'my-ips', [PIP_NAME]: owner.ipName('web') };
    const stored = await team.annotate('Service', 'web', naming).finally(() => cloudController.resume());
    expect(bindingOf(stored)).toEqual({ group: 'my-ips', name: owner.ipName('web'), ipv4: 'pending' });
    await team.untilGone('Service', 'web');
    expect(shared.azure.history.filter(({ id }) => id === owner.ip('web').id).map(({ what }) => what)).toEqual([
      'created',
    ]);
  });

  test('is denied when it is retained with no ReservedIP, or is yet to be made', async () => {
    const team = await newTenant();
    await owner.reserved('retained');
    await owner.remove('ReservedIP', 'retained');
    const naming = (name) => team.expose('web', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: owner.ipName(name) } });
    await expect(naming('retained')).rejects.toThrow('reserved for another namespace');
    const unlisted = team.expose('web', { annotations: { [GROUP]: 'my-ips' }, loadBalancerIP: '192.0.2.250' });
    await expect(unlisted).rejects.toThrow('that the operator knows of');
    await expect(naming('future')).rejects.toThrow('a ReservedIP could be given that one');
  });

  test.each([
    [{}],
    [{ annotations: { [PIP_NAME]: '' }, loadBalancerIP: 'junk' }],
    [{ annotations: { [PREFIX]: 'some-prefix', [IPV4]: '192.0.2.250' } }],
    [{ annotations: { [PIP_NAME]: 'legacy' }, ...DUAL_STACK }],
  ])('nor may a Service make Azure create an IP in the group, as with %j', async (options) => {
    const exposed = (await newTenant()).expose('web', {
      ...options,
      annotations: { [GROUP]: 'my-ips', ...options.annotations },
    });
    await expect(exposed).rejects.toThrow('Azure would create one there');
  });

  describe('is judged by a read, and not by a list or by its name,', () => {
    const askFor = (team, fields) =>
      team.expose('web', { ...fields, annotations: { [GROUP]: 'my-ips', ...fields.annotations } });
    afterEach(() => {
      shared.azure.clearFaults();
      shared.azure.lagLists(0);
    });

    test('when another cluster has just made it under another template', async () => {
      const team = await newTenant();
      shared.azure.lagLists(600_000);
      const tags = { 'reservedip-owner': 'shop/web', 'reservedip-holder': 'mc_another' };
      shared.azure.createIP('my-ips', `other-${team.namespace}`, { tags });
      const byName = (name) => askFor(team, { annotations: { [PIP_NAME]: name } });
      await expect(byName(`other-${team.namespace}`)).rejects.toThrow('reserved for another namespace');
      await expect(byName(`later-${team.namespace}`)).rejects.toThrow('a ReservedIP could be given that one');
    });

    test('when it has just been imported for another namespace, and is denied if it cannot be read', async () => {
      const team = await newTenant();
      const name = `spare-${team.namespace}`;
      const { ipAddress: loadBalancerIP } = shared.azure.createIP('my-ips', name).properties;
      const dryRun = () =>
        team.api.create(loadBalancer(team.namespace, 'web', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: name } }), {
          dryRun: true,
        });
      await dryRun();

      shared.azure.lagLists(600_000);
      shared.azure.changeIP('my-ips', name, (ip) => (ip.tags = { 'reservedip-owner': 'shop/web' }));
      shared.azure.fault({
        when: ({ path }) => path.endsWith(name),
        then: { status: 503, code: 'ServiceUnavailable' },
      });
      await expect(dryRun()).rejects.toThrow('could not read the IP');
      await expect(askFor(team, { loadBalancerIP })).rejects.toThrow('reserved for another namespace');
    });
  });

  test('while an IP that nobody owns may still be named by hand', async () => {
    const team = await newTenant();
    const { properties } = shared.azure.createIP('my-ips', 'by-hand');
    await team.expose('web', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: 'by-hand' } });
    await team.untilShows('web', properties.ipAddress);
  });
});

describe('a DNS label annotation', () => {
  test.concurrent.each(['', 'different'])('of %j holds the Service, and the label stays', async (wanted) => {
    const team = await newTenant();
    await team.reserved('web', { azure: { dnsLabel: team.namespace } });
    await team.expose('web', { claim: 'web', annotations: { [DNS_LABEL]: wanted } });
    expect(bindingOf(await team.untilServiceReason('web', 'DNSLabelConflict'))).toEqual(HELD);
    await untilResyncs(shared.azure, shared.operator);
    expect(team.ip('web').properties.dnsSettings.domainNameLabel).toBe(team.namespace);
    expect(
      shared.azure.requests.filter(({ write, kind, path }) => write && kind === 'ip' && path.includes(team.namespace)),
    ).toHaveLength(1);
  });

  test.concurrent('that agrees is bound, and is held still when it later differs', async () => {
    const team = await newTenant();
    await team.serving(
      'web',
      { azure: { dnsLabel: team.namespace } },
      { annotations: { [DNS_LABEL]: team.namespace } },
    );
    const changed = await team.annotate('Service', 'web', { [DNS_LABEL]: '' });
    expect(team.api.warningsOf(changed)).toEqual([expect.stringContaining('DNSLabelConflict')]);
    expect(changed.metadata.annotations[DNS_LABEL]).toBe(team.namespace);
  });
});

describe('an IP that something else uses', () => {
  const frontendIn = (group) =>
    `${shared.azure.groupID(group)}/providers/Microsoft.Network/loadBalancers/old/frontendIPConfigurations/leaked`;

  test.concurrent("on this cluster's load balancer: status names the frontend and the fix", async () => {
    const team = await newTenant();
    await team.reserved('web');
    const frontend = frontendIn(shared.cluster.aks.nodeResourceGroup);
    shared.azure.attach(team.ip('web').id, frontend);
    const reservation = await team.untilReason('web', 'Bound', 'UnaccountedFrontend');
    expect(conditionOf(reservation, 'Bound').message).toContain(
      `az network lb frontend-ip delete -g ${shared.cluster.aks.nodeResourceGroup} --lb-name old -n leaked`,
    );
    await team.expose('web', { claim: 'web' });
    await team.untilServiceReason('web', 'UnaccountedFrontend');
    expect(
      shared.azure.requests.filter(
        ({ kind, principalID }) => kind === 'loadBalancer' && principalID === shared.operator.principalID,
      ),
    ).toEqual([]);
  });

  test.concurrent('elsewhere: the Service is held until it is let go', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    shared.azure.attach(team.ip('web').id, frontendIn('elsewhere'));
    const reservation = await team.untilReason('web', 'Active', 'InUseElsewhere');
    expect(conditionOf(reservation, 'Active').message).toContain(frontendIn('elsewhere'));
    expect(bindingOf(await team.expose('web', { claim: 'web' }))).toEqual(HELD);
    shared.azure.detach(team.ip('web').id);
    await team.untilShows('web', address);
  });
});

describe('Helm 4', () => {
  async function chartOf(team, options) {
    const file = (name, content) => shared.cluster.write(`${team.namespace}/${name}`, JSON.stringify(content));
    file('templates/service.yaml', loadBalancer(team.namespace, 'web', options));
    return file('Chart.yaml', { apiVersion: 'v2', name: 'app', version: '1.0.0' }).replace('/Chart.yaml', '');
  }
  const release = async (team, options, ...flags) =>
    shared.cluster.helm(['upgrade', '--install', 'app', await chartOf(team, options), '-n', team.namespace, ...flags]);

  test.concurrent.each([
    ['the claim alone', () => ({})],
    ['an empty loadBalancerIP', () => ({ loadBalancerIP: '' })],
    ["the IP's name", (team) => ({ annotations: { [PIP_NAME]: team.ipName('web') } })],
  ])('re-applies and force-replaces a chart with %s, with no conflict and no drift', async (_, fieldsFor) => {
    const team = await newTenant();
    const options = { claim: 'web', ...fieldsFor(team) };
    await release(team, options);
    const address = await team.reserved('web');
    await team.untilServiceReason('web', 'Bound');
    await release(team, options);
    await release(team, options, '--force-replace', '--server-side=false');
    expect(bindingsOf(team, 'web')).toEqual([HELD, awaiting(address), boundTo(team, 'web', address)]);
    expect(bindingOf(await team.service('web'))).toEqual(boundTo(team, 'web', address));
    expect(detaches(team)).toEqual([]);
  });

  test.concurrent('a chart that owns loadBalancerIP is not left with half a binding when the claim goes', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    await release(team, { claim: 'web', loadBalancerIP: '' });
    await team.untilServiceReason('web', 'Bound');
    expect(bindingOf(await team.annotate('Service', 'web', { [CLAIM]: null, [CONSENT]: address }))).toEqual({});
  });

  test.concurrent('a rollback to hand-written fields stays attached', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    await release(team, { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: team.ipName('web') } });
    await team.untilShows('web', address);
    await release(team, { claim: 'web' });
    await team.untilServiceReason('web', 'Bound');
    await shared.cluster.helm(['rollback', 'app', '-n', team.namespace]);
    expect(bindingOf(await team.untilServiceReason('web', undefined))).toEqual({
      group: 'my-ips',
      name: team.ipName('web'),
    });
    expect(detaches(team)).toEqual([]);
  });
});

test.each([
  ['when it is deleted', (team) => team.remove('Service', 'web')],
  ["by doctor's commands", () => deleteLeftovers(shared.azure, shared.cluster)],
])('a Service that is held after an attach which was never published is reported, and lets go %s', async (_, letGo) => {
  const { azure, cluster } = shared;
  const team = await newTenant();
  const address = await team.reserved('web');
  // The cloud provider attaches, and then fails to delete this leftover before it writes the status.
  const { id } = azure.createIP(cluster.aks.nodeResourceGroup, `leftover-${team.namespace}`, {
    tags: { 'k8s-azure-service': team.key('web') },
  });
  const lock = `${id}/providers/Microsoft.Authorization/locks/keep`;
  await azure.call('admin', 'PUT', lock, { properties: { level: 'CanNotDelete' } });
  // Making an IP for this one has it list the node group again.
  await team.expose('refresh');
  await team.untilShows('refresh');
  await team.expose('web', { claim: 'web' });
  await team.untilServiceReason('web', 'LoadBalancerFailed');

  await team.annotate('Service', 'web', { [CLAIM]: 'missing' });
  await until(async () => (await team.service('web')).metadata.annotations[MARKER] === 'held');
  await team.untilReason('web', 'Bound', 'UnaccountedFrontend');
  expect(served(team, 'web')).toEqual([address]);

  await azure.call('admin', 'DELETE', lock);
  await letGo(team);
  await team.untilReason('web', 'Bound', 'Unclaimed');
  expect(team.ip('web').properties.ipConfiguration).toBeUndefined();
  expect(served(team, 'refresh')).toHaveLength(1);
});
