// The other tests prove something only if the simulated cloud controller does the harm that the real one does.
// These pass with either.
import { NODE_NETWORK } from '../azure/node-network.ts';
import { Sandbox, until } from '../index.ts';
import { addressesOf, DNS_LABEL, GROUP, INTERNAL, IPV4, IPV6, PIP_NAME, PIP_NAME_V6 } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const ADDITIONAL_IPS = 'service.beta.kubernetes.io/azure-additional-public-ips';
const IP_TAGS = 'service.beta.kubernetes.io/azure-pip-ip-tags';
const SERVICE_TAG = 'k8s-azure-service';

let sandbox, azure, cluster, nodeGroup;
/** Each test has a namespace, and a resource group of the same name in which the controller may do anything. */
let team, group, grant;

beforeAll(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
  cluster = await sandbox.createCluster({
    name: 'blue',
    controllerManager: false,
    cloudController: { backoffMs: 100 },
  });
  nodeGroup = cluster.aks.nodeResourceGroup;
});

afterAll(() => sandbox.stop());

const allow = () => azure.grant(cluster.aks.principalID, 'Network Contributor', azure.groupID(group));

beforeEach(async () => {
  team = await Tenant.create(cluster);
  group = team.namespace;
  azure.createGroup(group);
  grant = allow();
});

// A Service that goes on failing would be counted in the next test's requests, or block its syncs.
afterEach(async () => {
  allow();
  for (const { metadata } of await team.api.list('Service', team.namespace))
    await team.remove('Service', metadata.name);
});

const createIP = (name, options) => azure.createIP(group, name, options).properties.ipAddress;
const pin = (name, more) => ({ [GROUP]: group, [PIP_NAME]: name, ...more });
const annotate = (name, annotations) => team.annotate('Service', name, annotations);
const shown = async (name) => addressesOf(await team.service(name));
const served = (name) => cluster.cloudController.servedAddresses(team.key(name));
const madeFor = (name) => azure.ips().filter(({ tags }) => tags?.[SERVICE_TAG] === team.key(name));
const attemptsOn = (name) => cluster.cloudController.attempts.filter(({ service }) => service === team.key(name));
const balancer = (name = 'kubernetes') => azure.loadBalancer(nodeGroup, name)?.properties;

const untilEvent = (name, reason, text = '') =>
  until(async () => (await team.events(name)).find((it) => it.reason === reason && it.message.includes(text)), {
    what: `${reason} on ${name} with "${text}"`,
  });
const untilFailure = (name, text) => untilEvent(name, 'SyncLoadBalancerFailed', text);

/** Gives the sync that follows an action, or a change that means nothing. */
async function synced(name, action = () => annotate(name, { prompt: crypto.randomUUID() })) {
  const before = attemptsOn(name).length;
  await action();
  return until(() => attemptsOn(name)[before], { what: `a sync of ${name}` });
}

/** A Service on a new IP of the same name. Gives the address. */
async function serving(name, { annotations, ...options } = {}, ipOptions = {}) {
  const address = createIP(name, ipOptions);
  await synced(name, () => team.expose(name, { annotations: pin(name, annotations), ...options }));
  await team.untilShows(name);
  return address;
}

/** A Service on an IP that the controller made. Gives that IP. */
async function servingOnItsOwn(name) {
  await synced(name, () => team.expose(name));
  await team.untilShows(name);
  return madeFor(name)[0];
}

function watchRequests() {
  const start = azure.requests.length;
  return () => azure.requests.slice(start).filter(({ principalID }) => principalID === cluster.aks.principalID);
}

describe('choosing an IP', () => {
  test('an unbound Service gets a throw-away IP, which is deleted when the Service is bound', async () => {
    expect((await servingOnItsOwn('web')).id).toContain(nodeGroup);

    const address = createIP('web');
    const { metadata } = await annotate('web', pin('web'));
    await team.untilShows('web', address);
    expect(madeFor('web')).toEqual([]);
    const frontend = `a${metadata.uid.replaceAll('-', '').slice(0, 31)}`;
    expect(azure.ip(group, 'web').properties.ipConfiguration.id).toMatch(new RegExp(`/${frontend}$`));

    await team.remove('Service', 'web');
    expect(azure.ip(group, 'web').properties.ipConfiguration).toBeUndefined();
  });

  test('with only IPv4 pinned, it makes its own IPv6 address in our group', async () => {
    const address = await serving('web', { ipFamilyPolicy: 'RequireDualStack' });
    expect(await shown('web')).toEqual([address, expect.stringContaining(':')]);
    expect(madeFor('web').map(({ id }) => id)).toEqual([expect.stringMatching(`/${group}/.*-IPv6$`)]);
  });

  test('a placeholder name holds a Service, whose events are throttled, and another class is skipped', async () => {
    await team.expose('classed', { loadBalancerClass: 'example.com/other' });
    await team.expose('held', { annotations: { [PIP_NAME]: 'placeholder', [IPV4]: 'pending' } });
    for (let prompt = 1; prompt <= 30; prompt++) await synced('held');
    // Events are written in order, so all those of the held Service come before this one's.
    await team.expose('later');
    await untilEvent('later', 'EnsuredLoadBalancer');
    const failure = await untilFailure('held', `=placeholder for service ${team.key('held')} doesn't exist`);
    expect(failure.count).toBe(25);
    expect(madeFor('held')).toEqual([]);
    expect(attemptsOn('classed')).toEqual([]);
  });

  test('a name in the wrong case is attached but never published', async () => {
    const address = createIP('lower');
    await team.expose('web', { annotations: pin('LOWER') });
    await untilFailure('web', 'pip(LOWER) not found');
    expect([served('web'), await shown('web')]).toEqual([[address], []]);
  });

  test('the DNS label is overwritten', async () => {
    await serving('web', { annotations: { [DNS_LABEL]: `${group}-theirs` } }, { dnsLabel: `${group}-ours` });
    expect(azure.ip(group, 'web').properties.dnsSettings.domainNameLabel).toBe(`${group}-theirs`);
  });

  test('additional addresses are shown, and not attached', async () => {
    const address = await serving('web', { annotations: { [ADDITIONAL_IPS]: '192.0.2.200,192.0.2.201' } });
    expect([await shown('web'), served('web')]).toEqual([[address, '192.0.2.200', '192.0.2.201'], [address]]);
  });
});

describe('deleting an IP', () => {
  test('one that is tagged for the Service goes with it', async () => {
    await serving('web', {}, { tags: { service: team.key('web') } });
    await team.remove('Service', 'web');
    expect(azure.ip(group, 'web')).toBeUndefined();
  });

  test('one with a cost tag is taken over, and goes when an internal Service names it', async () => {
    await serving('web', {}, { tags: { service: 'shop' } });
    await team.remove('Service', 'web');
    expect(azure.ip(group, 'web').tags).toEqual({ service: 'shop', [SERVICE_TAG]: 'shop' });
    await team.expose('internal', { annotations: pin('web', { [INTERNAL]: 'true' }) });
    await team.untilShows('internal');
    expect(azure.ip(group, 'web')).toBeUndefined();
  });

  test('one that Azure will not delete is left, and the sync succeeds', async () => {
    const { id } = azure.createIP(group, 'busy', { tags: { [SERVICE_TAG]: team.key('web') } });
    azure.attach(id, `${azure.groupID(group)}/providers/Microsoft.Network/natGateways/out`);
    await serving('web');
    await untilEvent('web', 'DeletePublicIPAddress', 'PublicIPAddressCannotBeDeleted');
    await team.remove('Service', 'web');
    expect(attemptsOn('web').filter(({ result }) => result === 'failed')).toEqual([]);
    expect(azure.ip(group, 'busy')).toBeDefined();
  });

  test("a tagged one is deleted from under another Service's live frontend", async () => {
    const address = await serving('victim');
    azure.changeIP(group, 'victim', (ip) => (ip.tags = { [SERVICE_TAG]: team.key('web') }));
    await serving('web');
    expect(azure.ip(group, 'victim')).toBeUndefined();
    expect([await shown('victim'), served('victim')]).toEqual([[address], []]);
  });
});

const untag = ({ name }) => azure.changeIP(nodeGroup, name, (ip) => (ip.tags = {}));

/** A name that is not in its list makes the controller ask for the list again. */
async function causeMiss(annotations) {
  await synced('miss', () => team.expose('miss', { annotations: { ...annotations, [PIP_NAME]: 'absent' } }));
  await team.remove('Service', 'miss');
}

describe('the cached list of IPs', () => {
  test('has an IP deleted just after its tag was removed', async () => {
    const ip = await servingOnItsOwn('web');
    untag(ip);
    const address = createIP('web');
    await annotate('web', pin('web'));
    await team.untilShows('web', address);
    expect(azure.ip(nodeGroup, ip.name)).toBeUndefined();
  });

  test.each([
    ['is fresh after a miss, for the node group in lower case', (name) => name.toLowerCase(), true],
    ['stays stale for another spelling of the node group', (name) => name, false],
  ])('%s', async (_, spell, survives) => {
    const ip = await servingOnItsOwn('web');
    await synced('web', () => annotate('web', { [GROUP]: spell(nodeGroup), [PIP_NAME]: ip.name }));
    untag(ip);
    await causeMiss();
    await synced('web', () => annotate('web', { [IP_TAGS]: 'RoutingPreference=Internet' }));
    expect(azure.ips().some(({ properties }) => properties.ipAddress === ip.properties.ipAddress)).toBe(survives);
  });

  test('outlasts a refused refresh, so a Service still gets off its IP', async () => {
    await serving('web');
    azure.revoke(grant);
    await causeMiss({ [GROUP]: group });
    await team.remove('Service', 'web');
    expect(azure.ip(group, 'web').properties.ipConfiguration).toBeUndefined();
  });
});

describe('an IP on its way out of the node group', () => {
  afterEach(() => azure.lagLists(0));

  const writesIn = (requests) => requests().filter(({ write }) => write);
  const park = (name) => synced(name, () => team.api.patch('Service', team.key(name), { spec: { type: 'NodePort' } }));

  async function pinned(name) {
    const ip = await servingOnItsOwn(name);
    await synced(name, () => annotate(name, { [PIP_NAME]: ip.name }));
    return ip;
  }

  /** Untags and moves it, and has the controller see that it is gone. */
  async function move(ip, frontendFollowsMove) {
    Object.assign(azure.settings, { frontendFollowsMove });
    untag(ip);
    const body = { resources: [ip.id], targetResourceGroup: azure.groupID(group) };
    await azure.call('admin', 'POST', `${azure.groupID(nodeGroup)}/moveResources`, body);
    await until(() => azure.ip(group, ip.name));
    await causeMiss();
  }

  test('is pinned by name with no write, and is still deleted when its Service is parked', async () => {
    const ip = await servingOnItsOwn('web');
    const requests = watchRequests();
    await synced('web', () => annotate('web', { [PIP_NAME]: ip.name }));
    expect(writesIn(requests)).toEqual([]);
    await park('web');
    expect(azure.ip(nodeGroup, ip.name)).toBeUndefined();
  });

  test.each([
    ['survives parking once it is untagged', 0, true],
    ['is deleted by parking while lists still show its tag', Infinity, false],
  ])('%s', async (_, lagMs, survives) => {
    const ip = await pinned('web');
    azure.lagLists(lagMs);
    untag(ip);
    await park('web');
    expect(azure.ip(nodeGroup, ip.name) !== undefined).toBe(survives);
  });

  test('is saved by a lock from a stale cache, and the next sync succeeds', async () => {
    const ip = await servingOnItsOwn('web');
    const lock = `${ip.id}/providers/Microsoft.Authorization/locks/keep`;
    await azure.call('admin', 'PUT', lock, { properties: { level: 'CanNotDelete' } });
    untag(ip);
    const address = createIP('web');
    await annotate('web', pin('web'));
    await untilFailure('web', 'ScopeLocked');
    await team.untilShows('web', address);
    expect(azure.ip(nodeGroup, ip.name)).toBeDefined();
  });

  test('is swapped for a new one of the same name if the group is set before the move', async () => {
    const ip = await servingOnItsOwn('web');
    await synced('web', () => annotate('web', { [GROUP]: group }));
    expect(served('web')).toEqual([azure.ip(group, ip.name).properties.ipAddress]);
    expect(served('web')).not.toEqual([ip.properties.ipAddress]);
  });

  test('is tagged for the Service that gave it a DNS label', async () => {
    await team.expose('web', { annotations: { [DNS_LABEL]: group } });
    await team.untilShows('web');
    expect(madeFor('web')[0].tags['k8s-azure-dns-label-service']).toBe(team.key('web'));
  });

  describe.each([
    ['follows', true],
    ['keeps the old id', false],
  ])('when the frontend %s', (_, follows) => {
    test('is swapped for a new one of the same name if it moves unpinned', async () => {
      const ip = await servingOnItsOwn('web');
      await move(ip, follows);
      await synced('web');
      expect(served('web')).toEqual([azure.ip(nodeGroup, ip.name).properties.ipAddress]);
      expect(azure.ip(group, ip.name).properties.ipConfiguration).toBeUndefined();
    });

    test('stays attached if it moves pinned: syncs fail with no write until the group is set', async () => {
      const ip = await pinned('web');
      await move(ip, follows);
      const requests = watchRequests();
      expect(await synced('web')).toMatchObject({ result: 'failed' });
      expect(writesIn(requests)).toEqual([]);
      expect(served('web')).toEqual([ip.properties.ipAddress]);

      await annotate('web', { [GROUP]: group });
      await until(() => attemptsOn('web').at(-1).result === 'ensured');
      expect(writesIn(requests).map(({ kind }) => kind)).toEqual(follows ? [] : ['loadBalancer']);
      expect([await shown('web'), served('web')]).toEqual([[ip.properties.ipAddress], [ip.properties.ipAddress]]);
    });
  });
});

describe('sharing a frontend', () => {
  test('goes by address over name, and refuses a port that is taken', async () => {
    createIP('other');
    const address = await serving('first');
    await team.expose('second', { annotations: pin('other', { [IPV4]: address }), port: 81 });
    await team.untilShows('second', address);
    await team.expose('third', { annotations: pin('first') });
    await untilFailure('third', 'checkLoadBalancerResourcesConflicts');
  });

  async function sharers() {
    const address = await serving('first');
    await synced('second', () => team.expose('second', { annotations: pin('first'), port: 81 }));
    await team.untilShows('second', address);
    return address;
  }

  test('a first sharer that moves to a free address takes the others along until they are synced', async () => {
    const [address, other] = [await sharers(), createIP('other')];
    await annotate('first', pin('other'));
    await team.untilShows('first', other);
    expect([await shown('second'), served('second')]).toEqual([[address], [other]]);
    await synced('second');
    expect(served('second')).toEqual([address]);
  });

  test('a first sharer that moves to a served address drops its frontend, which Azure refuses', async () => {
    const address = await sharers();
    await serving('other', { port: 82 });
    await annotate('first', pin('other'));
    await untilFailure('first', 'InvalidResourceReference');
    expect([served('first'), served('second')]).toEqual([[address], [address]]);
    await synced('first', () => annotate('first', pin('first')));
  });

  test('a first sharer that gives up a shared family drops its frontend, which Azure refuses', async () => {
    const v6 = createIP('v6', { family: 'IPv6' });
    const v4 = await serving('first', { annotations: { [PIP_NAME_V6]: 'v6' }, ipFamilyPolicy: 'RequireDualStack' });
    await team.expose('second', { annotations: { [GROUP]: group, [IPV6]: v6 }, ipFamilies: ['IPv6'], port: 81 });
    await team.untilShows('second', v6);
    await team.api.patch('Service', team.key('first'), { spec: { ipFamilyPolicy: 'SingleStack' } });
    await untilFailure('first', 'InvalidResourceReference');
    expect([served('first'), served('second')]).toEqual([[v4, v6], [v6]]);
  });

  test('with an outbound rule leaves the frontend there when the Service goes', async () => {
    const outbound = azure.ips(nodeGroup).find(({ tags }) => tags?.['aks-managed-type']);
    await team.expose('web', { annotations: { [PIP_NAME]: outbound.name } });
    await team.untilShows('web', outbound.properties.ipAddress);
    await team.remove('Service', 'web');
    await untilEvent('web', 'DeletingFrontendIPConfiguration', 'aksOutboundRule');
    expect(azure.ip(nodeGroup, outbound.name)).toEqual(outbound);
  });
});

const AZURE = 'service.beta.kubernetes.io/azure-';

test.each([
  ['SCTP', { protocol: 'SCTP' }],
  ['idle timeout', { annotations: { [`${AZURE}load-balancer-tcp-idle-timeout`]: '3600' } }],
  [
    'cannot set both',
    { annotations: { [`${AZURE}allowed-ip-ranges`]: '192.0.2.0/24' }, loadBalancerSourceRanges: ['198.51.100.0/24'] },
  ],
])('a Service that it can make no rule for stays pending: %s', async (text, options) => {
  await team.expose('web', options);
  await untilFailure('web', text);
  expect(await shown('web')).toEqual([]);
  // With both kinds of ranges, Azure's own controller cannot even delete the Service.
  await annotate('web', { [`${AZURE}allowed-ip-ranges`]: null });
});

describe('refusals by Azure', () => {
  test('an outbound IP that the cluster may not join fails every later Service, until the grant is made', async () => {
    const { id } = azure.createIP(group, 'outbound');
    azure.revoke(grant);
    azure.setOutbound(cluster.aks.id, { ips: [id], managed: 1 });
    await team.expose('web');
    await untilFailure('web', 'LinkedAuthorizationFailed');
    allow();
    await until(async () => (await shown('web')).length > 0);
    azure.setOutbound(cluster.aks.id, {});
    expect(azure.ip(group, 'outbound').properties.ipConfiguration).toBeUndefined();
    expect(served('web')).toEqual(await shown('web'));
  });

  test('without a grant, a sync costs three lists for each frontend, and two reads more', async () => {
    for (const name of ['one', 'two']) await servingOnItsOwn(name);
    const frontends = balancer().frontendIPConfigurations.length;
    const address = createIP('web');
    azure.revoke(grant);
    const requests = watchRequests();
    await team.expose('web', { annotations: pin('web', { [IPV4]: address }) });
    await untilFailure('web', 'RESPONSE 403: 403 Forbidden\nERROR CODE: AuthorizationFailed');
    await synced('web');
    const startOfSecondSync = requests().findIndex(({ kind }, index) => index > 0 && kind === 'loadBalancer');
    expect(startOfSecondSync).toBe(3 * frontends + 2);

    allow();
    await annotate('web', { prompt: 'granted' });
    await team.untilShows('web', address);
  });

  test('a lost grant fails other Services, and sticks a deletion until the group is taken off', async () => {
    const address = await serving('web');
    azure.revoke(grant);
    await team.expose('bystander');
    await untilFailure('bystander', 'LinkedAuthorizationFailed');
    await cluster.cloudController.restart();
    await team.api.delete('Service', team.key('web'));
    await untilFailure('web', 'failed to check if load balancer exists before cleanup');
    expect(served('web')).toEqual([address]);

    await annotate('web', { [GROUP]: null });
    await team.untilGone('Service', 'web');
    await team.untilShows('bystander');
  });

  test('a 429 is retried while others wait, then reported as throttling, so a failed IP is not repaired', async () => {
    createIP('failed');
    azure.changeIP(group, 'failed', (ip) => (ip.properties.provisioningState = 'Failed'));
    const requests = watchRequests();
    await team.expose('web', { annotations: pin('failed') });
    await until(() => requests().some(({ status }) => status === 429));
    await team.expose('waiting');
    // The real controller takes up to 72 s over it.
    const { error } = await until(() => attemptsOn('web')[0], { timeoutMs: 100_000 });
    expect(error).toContain('throttled due to too many requests');
    await team.untilShows('waiting');

    const writes = requests().filter(({ write }) => write);
    expect(writes.slice(0, 4).map(({ status }) => status)).toEqual([429, 429, 429, 429]);
    expect(writes.filter(({ path }) => path.endsWith('/failed'))).toEqual([]);
    azure.changeIP(group, 'failed', (ip) => (ip.properties.provisioningState = 'Succeeded'));
  });
});

describe('the rest of the network', () => {
  const poolAddresses = () =>
    balancer()
      .backendAddressPools.find(({ name }) => name === 'kubernetes')
      .properties.loadBalancerBackendAddresses.map(({ properties }) => properties.ipAddress);

  async function openPorts(address) {
    const path = `${azure.groupID(nodeGroup)}/providers/Microsoft.Network/networkSecurityGroups`;
    const { body } = await azure.call('admin', 'GET', `${path}/${NODE_NETWORK.securityGroupName}`);
    return body.properties.securityRules
      .map(({ properties }) => properties)
      .filter((rule) => (rule.destinationAddressPrefixes ?? [rule.destinationAddressPrefix]).includes(address))
      .flatMap((rule) => rule.destinationPortRanges ?? rule.destinationPortRange)
      .toSorted();
  }

  test("the security group opens each sharer's port for as long as it is there", async () => {
    const address = await serving('first');
    await team.expose('second', { annotations: pin('first'), port: 81 });
    await team.untilShows('second', address);
    expect(await openPorts(address)).toEqual(['80', '81']);
    await team.remove('Service', 'first');
    expect(await openPorts(address)).toEqual(['81']);
    await team.remove('Service', 'second');
    expect(await openPorts(address)).toEqual([]);
  });

  test('a sync that finds all in place writes nothing', async () => {
    await serving('web', { ipFamilyPolicy: 'RequireDualStack' });
    const requests = watchRequests();
    expect(await synced('web')).toMatchObject({ result: 'ensured' });
    expect(requests().filter(({ write }) => write)).toEqual([]);
  });

  test('a new Node joins the backend pool, and has each Service synced again', async () => {
    await serving('web');
    expect(poolAddresses()).toEqual(['10.224.0.4']);
    const requests = watchRequests();
    const [{ spec, status }] = await team.api.list('Node');
    const addresses = ['10.224.1.4', 'fd00:224::104'].map((address) => ({ type: 'InternalIP', address }));
    await team.api.create({
      kind: 'Node',
      metadata: { name: 'node-1' },
      spec: { providerID: spec.providerID.replace(/0$/, '1') },
      status: { ...status, addresses },
    });
    await untilEvent('web', 'UpdatedLoadBalancer');
    expect(poolAddresses().toSorted()).toEqual(['10.224.0.4', '10.224.1.4']);
    expect(requests().map(({ path }) => path)).toContain(azure.ipID(group, 'web'));
  });

  test('an internal Service is on a load balancer of its own, which goes with the last of them', async () => {
    await serving('web');
    await annotate('web', { [INTERNAL]: 'true', [IPV4]: '10.224.0.50' });
    await team.untilShows('web', '10.224.0.50');
    await team.expose('dynamic', { annotations: { [INTERNAL]: 'true' } });
    const [dynamic] = await team.untilShows('dynamic');
    const frontends = balancer('kubernetes-internal').frontendIPConfigurations;
    expect(frontends.map(({ properties }) => properties.privateIPAddress)).toEqual(['10.224.0.50', dynamic]);
    expect(served('web')).toEqual([]);

    await team.expose('outside', { annotations: { [INTERNAL]: 'true', [IPV4]: '10.9.9.9' } });
    await untilFailure('outside', 'PrivateIPAddressNotInSubnet');
    for (const name of ['web', 'dynamic']) await team.remove('Service', name);
    expect(balancer('kubernetes-internal')).toBeUndefined();
  });
});
