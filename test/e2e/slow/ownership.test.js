// Whose address it is, when clusters and environments share a group.
import { Sandbox, until } from '../../sandbox/index.ts';
import { untilResyncs } from '../../support/activity.js';
import { addressesOf, bindingOf, CLAIM, conditionOf, GROUP, HELD, PIP_NAME } from '../../support/manifests.js';
import { OtherCluster, untilListed } from '../../support/other-cluster.js';
import { Tenant } from '../../support/tenant.js';

const NO_ENVIRONMENT = { environment: null };
const ENVIRONMENT = 'reservedip-environment';
const classes = {
  default: { resourceGroup: 'my-ips' },
  second: { resourceGroup: 'second-ips' },
  closed: { resourceGroup: 'my-ips', create: false },
};

let sandbox, azure, stagingSite, productionSite;

async function startSite(name, ownValues) {
  const cluster = await sandbox.createCluster({ name, controllerManager: false });
  const values = { resyncSeconds: 1, classes, ...ownValues };
  return { cluster, values, operator: await cluster.install({ values }) };
}

beforeAll(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
  stagingSite = await startSite('staging', { environment: 'staging' });
  productionSite = await startSite('production');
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

test('of two environments that create one IP at once, only one ever has the address', async () => {
  const teams = await Promise.all([stagingSite, productionSite].map(({ cluster }) => Tenant.create(cluster, 'race')));
  const bothSawNothing = Promise.withResolvers();
  let writers = 0;
  azure.fault({
    when: ({ method, path }) => method === 'PUT' && path.endsWith(teams[0].ipName('web')),
    times: 2,
    then: { before: () => (++writers === 2 ? bothSawNothing.resolve() : bothSawNothing.promise) },
  });
  await Promise.all(teams.map((team) => team.reserve('web')));

  const ip = await until(() => teams[0].ip('web')?.properties.ipAddress && teams[0].ip('web'));
  const [winner, loser] = ip.tags[ENVIRONMENT] === 'staging' ? teams : teams.toReversed();
  expect((await winner.untilReason('web', 'Ready', 'Reserved')).status.address).toBe(ip.properties.ipAddress);
  expect((await loser.untilReason('web', 'Ready', 'OtherEnvironment')).status.address).toBeUndefined();
});

describe.each([0, 1500])('with lists that lag by %i ms', (lagMs) => {
  beforeEach(() => azure.lagLists(lagMs));

  test.each([
    ['name the environment', {}, { type: 'Ready', whileUp: 'OtherEnvironment', whileDown: 'OtherEnvironment' }],
    ['name none', NO_ENVIRONMENT, { type: 'Active', whileUp: 'HeldByAnotherCluster', whileDown: 'HandoverRequired' }],
  ])(
    "staging neither serves nor deletes production's addresses that %s",
    async (_, options, { type, whileUp, whileDown }) => {
      const staging = await tenantOf(stagingSite);
      const production = new OtherCluster(azure, options);
      const web = await production.reserve(staging.key('web'));
      const mail = await production.reserve(staging.key('mail'));
      await staging.reserve('web', { address: web.address });
      await staging.reserve('mail', { reclaimPolicy: 'Delete' });
      await staging.expose('web', { claim: 'web' });
      const { status } = await staging.untilReason('web', type, whileUp);
      expect(status.azure?.takesOver).toBeFalsy();

      production.delete();
      // This ReservedIP comes to a cluster that has never seen its holder.
      const late = await OtherCluster.gone(azure, options).reserve(staging.key('late'));
      await staging.reserve('late');
      for (const name of ['web', 'mail', 'late']) await staging.untilReason(name, type, whileDown);
      expect(bindingOf(await staging.untilServiceReason('web', whileDown))).toEqual(HELD);
      await untilMetric(
        stagingSite,
        `reservedip_service_pending{namespace="${staging.namespace}",name="web",reason="${whileDown}"}`,
      );
      await staging.remove('ReservedIP', 'mail');
      const holders = ipsOf(staging).map(({ tags }) => tags['reservedip-holder']);
      expect(holders).toEqual([production.nodeGroup, production.nodeGroup, expect.stringContaining('other-')]);
      expect(staging.ip('late').properties.ipAddress).toBe(late.address);
      expect(azure.locks(mail.id)).toHaveLength(1);
    },
  );

  test('a ReservedIP with no spec gets the IP that was imported for it', async () => {
    const team = await tenantOf(productionSite);
    const { name, properties } = azure.createIP('my-ips', `legacy-${team.namespace}`);
    await sandbox.cli(['import', name, '--as', team.key('web')], { cluster: team.cluster });
    expect(await team.serving('web')).toBe(properties.ipAddress);
    expect(ipsOf(team)).toHaveLength(1);
  });

  test('a Service that loses its claim keeps its address, and the claim mends it', async () => {
    const team = await tenantOf(productionSite);
    const address = await team.serving('web');
    await team.annotate('Service', 'web', { [CLAIM]: null });
    expect(addressesOf(await team.untilServiceReason('web', 'ClaimRemoved'))).toEqual([address]);
    await team.annotate('Service', 'web', { [CLAIM]: 'web' });
    expect(addressesOf(await team.untilServiceReason('web', 'Bound'))).toEqual([address]);
  });

  test("a Service in kube-system is held, and cannot take another namespace's new address", async () => {
    const [team, system] = [await tenantOf(productionSite), new Tenant(productionSite.cluster, 'kube-system')];
    expect(bindingOf(await system.expose(team.namespace, { claim: 'absent' }))).toEqual(HELD);
    const byHand = { annotations: { [GROUP]: 'my-ips' }, loadBalancerIP: await team.reserved('web') };
    await expect(system.expose(`${team.namespace}-by-hand`, byHand)).rejects.toThrow('reserved for another namespace');
    await system.remove('Service', team.namespace);
  });

  test("an add-on's Service counts as using its address, and a misspelt claim is held", async () => {
    const team = await tenantOf(productionSite);
    await team.reserved('web');
    // By its name the cloud provider would also find an early version with no address, and keep that for two minutes.
    await untilListed(azure, team.ip('web'));
    await team.expose('add-on', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: team.ipName('web') } });
    expect((await team.untilReason('web', 'Bound', 'Bound')).status.serviceNames).toBe('add-on');
    await team.expose('misspelt', { annotations: { 'reservedip.io/claim': 'web' } });
    expect(bindingOf(await team.untilServiceReason('misspelt', 'MisspeltClaim'))).toEqual(HELD);
  });

  test('a rebuild with another nameTemplate recovers the address', async () => {
    const team = await tenantOf(productionSite);
    const { address } = await OtherCluster.gone(azure).reserve(team.key('web'), { name: `old-${team.namespace}-web` });
    expect(await team.serving('web')).toBe(address);
    expect(ipsOf(team)).toHaveLength(1);
    expect((await untilEvent(team, 'Recovered')).message).toContain(address);
  });

  test('a rebuild with a typo in the namespace names the address that it left behind', async () => {
    const typo = await tenantOf(productionSite);
    const owner = `${typo.namespace}-meant/web`;
    const { name, address } = await OtherCluster.gone(azure).reserve(owner);
    await untilMetric(
      productionSite,
      `reservedip_left_behind_address{name="${name}",address="${address}",owner="${owner}"}`,
    );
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
    const team = await tenantOf(productionSite);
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

test('one handover gives a cluster every address with no environment whose holder is gone', async () => {
  const team = await tenantOf(productionSite);
  const old = OtherCluster.gone(azure, NO_ENVIRONMENT);
  const web = await old.reserve(team.key('web'));
  const mail = await old.reserve(team.key('mail'), { name: `old-${team.namespace}` });
  await team.reserve('web');
  await team.reserve('mail');
  await Promise.all(['web', 'mail'].map((name) => team.expose(name, { claim: name })));
  expect(await messageOf(team, 'Active', 'HandoverRequired')).toContain('handover -A --to');
  const { message } = conditionOf(await team.untilReason('mail', 'Ready', 'EnvironmentUnknown'), 'Ready');
  expect(message).toContain('handover -A --to');

  await sandbox.cli(['handover', '--all', '-n', team.namespace, '--to', 'production', '--yes'], {
    cluster: team.cluster,
  });
  await team.untilShows('web', web.address);
  await team.untilShows('mail', mail.address);
  expect(ipsOf(team).map(({ tags }) => tags[ENVIRONMENT])).toEqual(['production', 'production']);
});

describe('an environment', () => {
  test('lets a standby take over unaided', async () => {
    const team = await tenantOf(productionSite);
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
    const team = await tenantOf(productionSite);
    await team.reserved('web');
    const { [ENVIRONMENT]: environment, ...tags } = team.ip('web').tags;
    expect(environment).toBe('production');
    azure.createIP('my-ips', team.ipName('retained'), { tags: { ...tags, 'reservedip-owner': team.key('retained') } });
    await until(() => team.ip('retained').tags[ENVIRONMENT] === 'production');
  });

  test('is not written for ever to an IP on which a policy refuses it', async () => {
    const team = await tenantOf(productionSite);
    const isWrite = ({ method, path }) => method === 'PUT' && path.endsWith(team.ipName('retained'));
    azure.fault({ when: isWrite, times: Infinity, then: { status: 403, code: 'RequestDisallowedByPolicy' } });
    const tags = {
      'reservedip-owner': team.key('retained'),
      'reservedip-holder': productionSite.cluster.aks.nodeResourceGroup,
    };
    azure.createIP('my-ips', team.ipName('retained'), { tags });
    await until(() => azure.requests.filter(isWrite).length >= 3);
    await untilResyncs(azure, productionSite.operator, 2);
    expect(azure.requests.filter(isWrite)).toHaveLength(3);
  });

  test("keeps its address when a new IP with no holder has the class's name for the ReservedIP", async () => {
    const team = await tenantOf(productionSite);
    await OtherCluster.gone(azure, { environment: 'production' }).reserve(team.key('web'), {
      name: `old-${team.namespace}`,
    });
    azure.createIP('my-ips', team.ipName('web'), { tags: { 'reservedip-owner': team.key('web') } });
    await untilResyncs(azure, productionSite.operator, 1);
    await team.reserve('web');
    await team.untilReason('web', 'Stalled', 'SeveralOwnedIPs');
    expect(team.ip('web').tags[ENVIRONMENT]).toBeUndefined();
  });

  test("keeps another from the IP even under the holder's name, and its live Service serving", async () => {
    const team = await tenantOf(stagingSite);
    const address = await team.serving('web', { reclaimPolicy: 'Delete' });
    azure.changeIP('my-ips', team.ipName('web'), (ip) => (ip.tags[ENVIRONMENT] = 'production'));
    expect(await messageOf(team, 'Stalled', 'OtherEnvironment')).toContain('environment: production');
    expect(addressesOf(await team.untilServiceReason('web', 'OtherEnvironment'))).toEqual([address]);
    await team.remove('Service', 'web');
    await team.remove('ReservedIP', 'web');
    expect(team.ip('web')).toMatchObject({ tags: { [ENVIRONMENT]: 'production' }, properties: { ipAddress: address } });
  });

  test("does not trade its address for one with no environment under the class's name", async () => {
    const team = await tenantOf(productionSite);
    const blue = OtherCluster.gone(azure, { environment: 'production' });
    const own = await blue.reserve(team.key('web'), { name: `old-${team.namespace}` });
    const staging = OtherCluster.gone(azure, NO_ENVIRONMENT);
    await untilResyncs(azure, productionSite.operator, 1);
    await staging.reserve(team.key('web'));
    await team.reserve('web');
    expect(await messageOf(team, 'Stalled', 'SeveralOwnedIPs')).toContain(own.address);
    expect(team.ip('web').tags['reservedip-holder']).toBe(staging.nodeGroup);

    await team.remove('ReservedIP', 'web');
    expect(await team.reserved('web', { azure: { name: own.name } })).toBe(own.address);
  });

  test('gets an address of its own beside that of a live other one', async () => {
    const team = await tenantOf(productionSite);
    const qa = new OtherCluster(azure, { environment: 'qa' });
    const { address } = await qa.reserve(team.key('web'), { name: `qa-${team.namespace}` });
    expect(await team.reserved('web')).not.toBe(address);
  });
});

describe('before it creates, the operator', () => {
  test.each([
    ['EnvironmentUnknown', () => new OtherCluster(azure, NO_ENVIRONMENT), {}],
    ['OwnedInAnotherGroup', () => OtherCluster.gone(azure), { group: 'second-ips' }],
  ])('stalls with %s, and names the IP', async (reason, holder, place) => {
    const team = await tenantOf(productionSite);
    const { name, address } = await holder().reserve(team.key('web'), { name: `old-${team.namespace}`, ...place });
    // For the groups of other classes, the operator goes by its latest lists.
    await untilResyncs(azure, productionSite.operator, 1, place.group);
    await team.reserve('web');
    expect(await messageOf(team, 'Stalled', reason)).toContain(`${name} (${address}`);
    expect(ipsOf(team)).toHaveLength(1);
    azure.destroyIP(place.group ?? 'my-ips', name);
    await team.untilReason('web', 'Ready', 'Reserved');
  });

  test('stalls with OtherEnvironment if its own has no IP and the other is down, since it may be misspelt', async () => {
    const team = await tenantOf(await startSite('misspelt', { environment: 'prodution' }));
    const { name, address } = await OtherCluster.gone(azure).reserve(team.key('web'), {
      name: `old-${team.namespace}`,
    });
    await team.reserve('web');
    expect(await messageOf(team, 'Stalled', 'OtherEnvironment')).toContain(`${name} (${address}`);
    expect(ipsOf(team)).toHaveLength(1);
    await team.cluster.delete();
  });

  test('waits for a list of its group that is newer than the ReservedIP', async () => {
    const team = await tenantOf(productionSite);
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
    const team = await tenantOf(productionSite);
    const { name, address } = await OtherCluster.gone(azure).reserve(team.key('web'), {
      name: `old-${team.namespace}`,
    });
    azure.lagLists(Infinity);
    azure.changeIP('my-ips', name, (ip) => (ip.tags['reservedip-owner'] = 'someone/else'));
    expect(await team.reserved('web')).not.toBe(address);
    await untilResyncs(azure, productionSite.operator, 2);
    expect(conditionOf(await team.reservation('web'), 'Ready').reason).toBe('Reserved');
    expect(await productionSite.operator.metrics()).not.toContain(`reservedip_duplicate_address{name="${name}"`);
    expect(azure.ip('my-ips', name).tags['reservedip-owner']).toBe('someone/else');
  });

  test('checks that the class allows it, and recovers an address either way', async () => {
    const team = await tenantOf(productionSite);
    await team.reserve('web', { className: 'closed' });
    await team.untilReason('web', 'Stalled', 'CreationForbidden');
    expect(ipsOf(team)).toEqual([]);
    const { address } = await OtherCluster.gone(azure).reserve(team.key('web'));
    expect((await team.untilReason('web', 'Ready', 'Reserved')).status.address).toBe(address);
  });
});

test('a second IP with the same owner is reported for as long as it exists', async () => {
  const team = await tenantOf(productionSite);
  const address = await team.reserved('web');
  const twin = azure.createIP('my-ips', `twin-${team.namespace}`, { tags: { 'reservedip-owner': team.key('web') } });
  await untilListed(azure, twin);
  expect(await messageOf(team, 'Ready', 'DuplicateOwner')).toContain(twin.properties.ipAddress);
  await untilMetric(productionSite, `reservedip_duplicate_address{name="${twin.name}"`);
  await untilResyncs(azure, productionSite.operator, 1);
  expect((await team.reservation('web')).status.address).toBe(address);
  azure.destroyIP('my-ips', twin.name);
  await team.untilReason('web', 'Ready', 'Reserved');
});

test('a second IP that only an old list gives the same owner is not reported', async () => {
  const team = await tenantOf(productionSite);
  await team.reserved('web');
  const twin = azure.createIP('my-ips', `twin-${team.namespace}`, { tags: { 'reservedip-owner': team.key('web') } });
  azure.lagLists(Infinity);
  azure.changeIP('my-ips', twin.name, (ip) => (ip.tags['reservedip-owner'] = team.key('other')));
  await untilResyncs(azure, productionSite.operator, 3);
  expect(conditionOf(await team.reservation('web'), 'Ready').reason).toBe('Reserved');
  expect((await team.events('web')).map(({ reason }) => reason)).not.toContain('DuplicateOwner');
});
