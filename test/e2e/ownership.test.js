// Whose address it is, when clusters and environments share a group.
import { Sandbox, until } from '../sandbox/index.ts';
import { untilResyncs } from '../support/activity.js';
import { addressesOf, bindingOf, CLAIM, conditionOf, GROUP, HELD, PIP_NAME } from '../support/manifests.js';
import { OtherCluster, untilListed } from '../support/other-cluster.js';
import { Tenant } from '../support/tenant.js';

const RECORD = 'reserved-ip/reserved-ip-seen-holders';
const ENVIRONMENT = 'reservedip-environment';
const classes = {
  default: { resourceGroup: 'my-ips' },
  second: { resourceGroup: 'second-ips' },
  closed: { resourceGroup: 'my-ips', create: false },
};

let sandbox, azure, unnamed, named;

beforeAll(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
  const start = async (name, values) => {
    const cluster = await sandbox.createCluster({ name, controllerManager: false });
    return { cluster, values: { resyncSeconds: 1, classes, ...values } };
  };
  [unnamed, named] = await Promise.all([start('unnamed'), start('named', { environment: 'production' })]);
  for (const site of [unnamed, named]) site.operator = await site.cluster.install({ values: site.values });
});
afterEach(() => {
  azure.clearFaults();
  azure.lagLists(0);
  // A message names only a few of the addresses that are left behind.
  for (const { name, tags, properties } of azure.ips('my-ips')) {
    if (tags?.['reservedip-since']?.startsWith('2020') && !properties.ipConfiguration) azure.destroyIP('my-ips', name);
  }
});
afterAll(() => sandbox?.stop());

const tenantOf = ({ cluster }) => Tenant.create(cluster);
const ipsOf = (team) => azure.ips().filter(({ tags }) => tags?.['reservedip-owner']?.startsWith(`${team.namespace}/`));
const messageOf = async (team, type, reason) => conditionOf(await team.untilReason('web', type, reason), type).message;
const untilEvent = (team, reason) => until(async () => (await team.events('web')).find((it) => it.reason === reason));
const untilMetric = ({ operator }, series) => until(async () => (await operator.metrics()).includes(series));
const untilSeen = ({ cluster }, other) =>
  until(async () => (await cluster.api.get('ConfigMap', RECORD)).data.holders.includes(other.nodeGroup));

describe.each([0, 1500])('with lists that lag by %i ms', (lagMs) => {
  beforeEach(() => azure.lagLists(lagMs));

  test("staging neither serves nor deletes production's addresses while production is rebuilt", async () => {
    const staging = await tenantOf(unnamed);
    const production = new OtherCluster(azure);
    const web = await production.reserve(staging.key('web'));
    const mail = await production.reserve(staging.key('mail'));
    await staging.reserve('web', { address: web.address });
    await staging.reserve('mail', { reclaimPolicy: 'Delete' });
    await staging.expose('web', { claim: 'web' });
    expect(await messageOf(staging, 'Active', 'HeldByAnotherCluster')).toMatch(
      /will not take over.*set the Helm value environment/,
    );
    expect((await staging.reservation('web')).status.azure.takesOver).toBe(false);

    production.delete();
    expect(await messageOf(staging, 'Active', 'HandoverRequired')).toContain(
      `handover web -n ${staging.namespace} --to`,
    );
    expect(bindingOf(await staging.untilServiceReason('web', 'HandoverRequired'))).toEqual(HELD);
    await untilMetric(
      unnamed,
      `reservedip_service_pending{namespace="${staging.namespace}",name="web",reason="HandoverRequired"}`,
    );
    await staging.untilReason('mail', 'Active', 'HandoverRequired');
    await staging.remove('ReservedIP', 'mail');
    expect(ipsOf(staging).map(({ tags }) => tags['reservedip-holder'])).toEqual([
      production.nodeGroup,
      production.nodeGroup,
    ]);
    expect(azure.locks(mail.id)).toHaveLength(1);
  });

  test('a ReservedIP with no spec gets the IP that was imported for it', async () => {
    const team = await tenantOf(unnamed);
    const { name, properties } = azure.createIP('my-ips', `legacy-${team.namespace}`);
    await sandbox.cli(['import', name, '--as', team.key('web')], { cluster: team.cluster });
    expect(await team.serving('web')).toBe(properties.ipAddress);
    expect(ipsOf(team)).toHaveLength(1);
  });

  test('a Service that loses its claim keeps its address, and the claim mends it', async () => {
    const team = await tenantOf(unnamed);
    const address = await team.serving('web');
    await team.annotate('Service', 'web', { [CLAIM]: null });
    expect(addressesOf(await team.untilServiceReason('web', 'ClaimRemoved'))).toEqual([address]);
    await team.annotate('Service', 'web', { [CLAIM]: 'web' });
    expect(addressesOf(await team.untilServiceReason('web', 'Bound'))).toEqual([address]);
  });

  test("a Service in kube-system is held, and cannot take another namespace's new address", async () => {
    const [team, system] = [await tenantOf(unnamed), new Tenant(unnamed.cluster, 'kube-system')];
    expect(bindingOf(await system.expose(team.namespace, { claim: 'absent' }))).toEqual(HELD);
    const byHand = { annotations: { [GROUP]: 'my-ips' }, loadBalancerIP: await team.reserved('web') };
    await expect(system.expose(`${team.namespace}-by-hand`, byHand)).rejects.toThrow('reserved for another namespace');
    await system.remove('Service', team.namespace);
  });

  test("an add-on's Service counts as using its address, and a misspelt claim is held", async () => {
    const team = await tenantOf(unnamed);
    await team.reserved('web');
    await team.expose('add-on', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: team.ipName('web') } });
    expect((await team.untilReason('web', 'Bound', 'Bound')).status.serviceNames).toBe('add-on');
    await team.expose('misspelt', { annotations: { 'reservedip.io/claim': 'web' } });
    expect(bindingOf(await team.untilServiceReason('misspelt', 'MisspeltClaim'))).toEqual(HELD);
  });

  test('a rebuild with another nameTemplate recovers the address', async () => {
    const team = await tenantOf(unnamed);
    const { address } = await OtherCluster.gone(azure).reserve(team.key('web'), { name: `old-${team.namespace}-web` });
    expect(await team.serving('web')).toBe(address);
    expect(ipsOf(team)).toHaveLength(1);
    expect((await untilEvent(team, 'Recovered')).message).toContain(address);
  });

  test('a rebuild with a typo in the namespace names the address that it left behind', async () => {
    const typo = await tenantOf(unnamed);
    const owner = `${typo.namespace}-meant/web`;
    const { name, address } = await OtherCluster.gone(azure).reserve(owner);
    await untilMetric(unnamed, `reservedip_left_behind_address{name="${name}",address="${address}",owner="${owner}"}`);
    await typo.reserved('web');
    expect(await untilEvent(typo, 'Created')).toMatchObject({
      type: 'Warning',
      message: expect.stringContaining(`${address}, owner ${owner}`),
    });

    await typo.reserve('pinned', { address });
    const { message } = conditionOf(await typo.untilReason('pinned', 'Stalled', 'AddressInOtherIP'), 'Stalled');
    expect(message).toContain(`meant to be ${owner}`);
    expect(typo.ip('pinned')).toBeUndefined();
  });

  test('an IP that is made again under its name is not served, and is not called protected', async () => {
    const team = await tenantOf(unnamed);
    await team.reserved('web');
    await team.untilReason('web', 'Protected', 'Locked');
    const { name, tags } = team.ip('web');
    azure.destroyIP('my-ips', name);
    const remade = azure.createIP('my-ips', name, { tags });
    await team.expose('web', { claim: 'web' });
    expect(conditionOf(await team.untilReason('web', 'Ready', 'AddressLost'), 'Protected')).toBeUndefined();
    expect(addressesOf(await team.service('web'))).toEqual([]);
    expect(team.ip('web').properties.ipConfiguration).toBeUndefined();

    await team.remove('Service', 'web');
    await team.remove('ReservedIP', 'web');
    expect(await team.reserved('web')).toBe(remade.properties.ipAddress);
    await team.untilReason('web', 'Protected', 'Locked');
    expect(azure.locks(remade.id)).toHaveLength(1);
  });
});

describe('the record of holders', () => {
  afterEach(() => unnamed.operator.start());

  test('covers a ReservedIP that comes later, after a restart too', async () => {
    const team = await tenantOf(unnamed);
    const production = new OtherCluster(azure);
    await production.reserve(team.key('web'));
    await untilSeen(unnamed, production);
    await unnamed.operator.stop();
    production.delete();
    await unnamed.operator.start();
    await team.reserve('web');
    await team.untilReason('web', 'Active', 'HandoverRequired');
  });

  test('is ignored when a backup brings it from another cluster', async () => {
    const team = await tenantOf(unnamed);
    const predecessor = OtherCluster.gone(azure);
    const { address } = await predecessor.reserve(team.key('web'));
    await unnamed.operator.stop();
    const metadata = { namespace: 'reserved-ip', name: 'reserved-ip-seen-holders' };
    if (await team.api.get('ConfigMap', RECORD)) await team.api.delete('ConfigMap', RECORD);
    await team.api.create({
      kind: 'ConfigMap',
      metadata,
      data: { cluster: 'another', holders: predecessor.nodeGroup },
    });
    await unnamed.operator.start();
    expect(await team.serving('web')).toBe(address);
  });

  test('leaves out a cluster whose node group is being deleted', async () => {
    const team = await tenantOf(unnamed);
    const predecessor = new OtherCluster(azure);
    const { operationMs } = azure.settings;
    azure.settings.operationMs = Infinity;
    await azure.call('admin', 'DELETE', azure.groupID(predecessor.nodeGroup));
    azure.settings.operationMs = operationMs;
    await predecessor.reserve(team.key('web'));
    await team.reserve('web');
    expect((await team.untilReason('web', 'Active', 'HeldByAnotherCluster')).status.azure.takesOver).toBe(true);
    azure.finishOperations();
    await team.untilReason('web', 'Active', 'HeldHere');
  });
});

describe('an environment', () => {
  test('lets a standby take over unaided', async () => {
    const team = await tenantOf(named);
    const blue = new OtherCluster(azure, { environment: 'production' });
    const { address } = await blue.reserve(team.key('web'));
    await team.reserve('web');
    await team.expose('web', { claim: 'web' });
    const { status } = await team.untilReason('web', 'Active', 'HeldByAnotherCluster');
    expect(status.azure).toMatchObject({ environment: 'production', takesOver: true });
    blue.delete();
    await team.untilShows('web', address);
    expect((await untilEvent(team, 'TakenOver')).message).toContain(blue.nodeGroup);
  });

  test('is added to every IP that the cluster holds, with or without a ReservedIP', async () => {
    const team = await tenantOf(named);
    await team.reserved('web');
    const { [ENVIRONMENT]: environment, ...tags } = team.ip('web').tags;
    expect(environment).toBe('production');
    azure.createIP('my-ips', team.ipName('retained'), { tags: { ...tags, 'reservedip-owner': team.key('retained') } });
    await until(() => team.ip('retained').tags[ENVIRONMENT] === 'production');
  });

  test('is not written for ever to an IP on which a policy refuses it', async () => {
    const team = await tenantOf(named);
    const isWrite = ({ method, path }) => method === 'PUT' && path.endsWith(team.ipName('retained'));
    azure.fault({ when: isWrite, times: Infinity, then: { status: 403, code: 'RequestDisallowedByPolicy' } });
    const tags = { 'reservedip-owner': team.key('retained'), 'reservedip-holder': named.cluster.aks.nodeResourceGroup };
    azure.createIP('my-ips', team.ipName('retained'), { tags });
    await until(() => azure.requests.filter(isWrite).length >= 3);
    await untilResyncs(azure, named.operator, 2);
    expect(azure.requests.filter(isWrite)).toHaveLength(3);
  });

  test("keeps its address when a new IP with no holder has the class's name for the ReservedIP", async () => {
    const team = await tenantOf(named);
    await OtherCluster.gone(azure, { environment: 'production' }).reserve(team.key('web'), {
      name: `old-${team.namespace}`,
    });
    azure.createIP('my-ips', team.ipName('web'), { tags: { 'reservedip-owner': team.key('web') } });
    await untilResyncs(azure, named.operator, 1);
    await team.reserve('web');
    await team.untilReason('web', 'Stalled', 'SeveralOwnedIPs');
    expect(team.ip('web').tags[ENVIRONMENT]).toBeUndefined();
  });

  test("keeps an unnamed cluster from the IP even under the holder's name, and its live Service serving", async () => {
    const team = await tenantOf(unnamed);
    const address = await team.serving('web', { reclaimPolicy: 'Delete' });
    azure.changeIP('my-ips', team.ipName('web'), (ip) => (ip.tags[ENVIRONMENT] = 'production'));
    expect(await messageOf(team, 'Stalled', 'OtherEnvironment')).toContain('environment: production');
    expect(addressesOf(await team.untilServiceReason('web', 'OtherEnvironment'))).toEqual([address]);
    await team.remove('Service', 'web');
    await team.remove('ReservedIP', 'web');
    expect(team.ip('web')).toMatchObject({ tags: { [ENVIRONMENT]: 'production' }, properties: { ipAddress: address } });
  });

  test("does not trade its address for one that an unnamed cluster left under the class's name", async () => {
    const team = await tenantOf(named);
    const blue = OtherCluster.gone(azure, { environment: 'production' });
    const own = await blue.reserve(team.key('web'), { name: `old-${team.namespace}` });
    const staging = OtherCluster.gone(azure);
    await untilResyncs(azure, named.operator, 1);
    await staging.reserve(team.key('web'));
    await team.reserve('web');
    expect(await messageOf(team, 'Stalled', 'SeveralOwnedIPs')).toContain(own.address);
    expect(team.ip('web').tags['reservedip-holder']).toBe(staging.nodeGroup);

    await team.remove('ReservedIP', 'web');
    expect(await team.reserved('web', { azure: { name: own.name } })).toBe(own.address);
  });

  test('gets an address of its own beside that of a live other one', async () => {
    const team = await tenantOf(named);
    const staging = new OtherCluster(azure, { environment: 'staging' });
    const { address } = await staging.reserve(team.key('web'), { name: `staging-${team.namespace}` });
    expect(await team.reserved('web')).not.toBe(address);
  });
});

describe('before it creates, the operator', () => {
  test.each([
    ['EnvironmentUnknown', () => new OtherCluster(azure), {}],
    ['OtherEnvironment', () => OtherCluster.gone(azure, { environment: 'staging' }), {}],
    ['OwnedInAnotherGroup', () => OtherCluster.gone(azure), { group: 'second-ips' }],
  ])('stalls with %s, and names the IP', async (reason, holder, place) => {
    const team = await tenantOf(unnamed);
    const { name, address } = await holder().reserve(team.key('web'), { name: `old-${team.namespace}`, ...place });
    // For the groups of other classes, the operator goes by its latest lists.
    await untilResyncs(azure, unnamed.operator, 1, place.group);
    await team.reserve('web');
    expect(await messageOf(team, 'Stalled', reason)).toContain(`${name} (${address}`);
    expect(ipsOf(team)).toHaveLength(1);
    azure.destroyIP(place.group ?? 'my-ips', name);
    await team.untilReason('web', 'Ready', 'Reserved');
  });

  test('waits for a list of its group that is newer than the ReservedIP', async () => {
    const team = await tenantOf(unnamed);
    const mend = azure.fault({
      when: ({ kind }) => kind === 'ipList',
      times: Infinity,
      then: { status: 503, code: 'ServiceUnavailable' },
    });
    const { properties } = azure.createIP('my-ips', `new-${team.namespace}`, {
      tags: { 'reservedip-owner': team.key('web') },
    });
    await team.reserve('web');
    await team.untilReason('web', 'Ready', 'AzureUnavailable');
    mend();
    expect((await team.untilReason('web', 'Ready', 'Reserved')).status.address).toBe(properties.ipAddress);
  });

  test('does not take an IP that only an old list says is its own', async () => {
    const team = await tenantOf(unnamed);
    const { name, address } = await OtherCluster.gone(azure).reserve(team.key('web'), {
      name: `old-${team.namespace}`,
    });
    azure.lagLists(Infinity);
    azure.changeIP('my-ips', name, (ip) => (ip.tags['reservedip-owner'] = 'someone/else'));
    expect(await team.reserved('web')).not.toBe(address);
    expect(azure.ip('my-ips', name).tags['reservedip-owner']).toBe('someone/else');
  });

  test('checks that the class allows it, and recovers an address either way', async () => {
    const team = await tenantOf(unnamed);
    await team.reserve('web', { className: 'closed' });
    await team.untilReason('web', 'Stalled', 'CreationForbidden');
    expect(ipsOf(team)).toEqual([]);
    const { address } = await OtherCluster.gone(azure).reserve(team.key('web'));
    expect((await team.untilReason('web', 'Ready', 'Reserved')).status.address).toBe(address);
  });
});

test('a second IP with the same owner is reported for as long as it exists', async () => {
  const team = await tenantOf(unnamed);
  const address = await team.reserved('web');
  const twin = azure.createIP('my-ips', `twin-${team.namespace}`, { tags: { 'reservedip-owner': team.key('web') } });
  await untilListed(azure, twin);
  expect(await messageOf(team, 'Ready', 'DuplicateOwner')).toContain(twin.properties.ipAddress);
  await untilMetric(unnamed, `reservedip_duplicate_address{name="${twin.name}"`);
  await untilResyncs(azure, unnamed.operator, 1);
  expect((await team.reservation('web')).status.address).toBe(address);
  azure.destroyIP('my-ips', twin.name);
  await team.untilReason('web', 'Ready', 'Reserved');
});
