import { parse } from 'yaml';
import { until } from '../sandbox/index.ts';
import { untilResyncs } from '../support/activity.js';
import { doctorOn } from '../support/doctor.js';
import { sharedInstallation } from '../support/installation.js';
import { conditionOf, INTERNAL, IPV4, SUBNET } from '../support/manifests.js';
import { runPlan } from '../support/plan.js';
import { Tenant } from '../support/tenant.js';

const lacksProtection = ({ name, properties }) =>
  name.startsWith('guarded_') && properties.ddosSettings.protectionMode !== 'Enabled';

let planID;
const shared = sharedInstallation({
  azure: { takenDnsLabels: ['taken'], denyByPolicy: (ip) => lacksProtection(ip) || ip.tags?.forbidden === 'yes' },
  prepare: async ({ azure, cluster, sandbox }) => {
    planID = azure.createDdosPlan('security', 'shield');
    const setup = [
      'setup',
      '--cluster',
      cluster.aks.id,
      '-g',
      'my-ips',
      '--ddos-plan-id',
      planID,
      '--environment',
      'production',
      ...endpoint(),
    ];
    const shielded = parse((await sandbox.cli(setup)).stdout).classes.default;
    const ungranted = { ...shielded, ddosPlanID: azure.createDdosPlan('security', 'other') };
    return { values: { resyncSeconds: 1, classes: { shielded, ungranted } } };
  },
});

const newTenant = (namespace) => Tenant.create(shared.cluster, namespace);
const endpoint = () => ['--endpoint', shared.azure.url];
const putsTo = (team, name) =>
  shared.azure.requests.filter(({ method, path }) => method === 'PUT' && path.endsWith(team.ipName(name)));
const ownIP = (team, name) =>
  shared.azure.createIP('my-ips', team.ipName(name), { tags: { 'reservedip-owner': team.key(name) } });

test.concurrent('a policy that demands DDoS protection says how to meet it, and the class of setup does', async () => {
  const team = await newTenant('guarded');
  await team.reserve('bare');
  const denied = await team.untilReason('bare', 'Stalled', 'PolicyDenied');
  expect(conditionOf(denied, 'Stalled').fix).toContain('ddosProtection: Enabled');

  await team.serving('web', { className: 'shielded' });
  expect(team.ip('web').properties.ddosSettings).toEqual({
    protectionMode: 'Enabled',
    ddosProtectionPlan: { id: planID },
  });
});

test.concurrent('a reverse name waits for its DNS record, slowly, while the address serves', async () => {
  const team = await newTenant();
  const azure = { dnsLabel: team.namespace, dnsLabelScope: 'NoReuse', routingPreference: 'Internet' };
  await team.reserve('web', { azure: { ...azure, reverseFqdn: 'mail.example.com' } });
  await team.expose('web', { claim: 'web' });
  await team.untilReason('web', 'Bound', 'Bound');
  // Azure may still be writing the tag that remembers the Service.
  const waiting = await until(async () => {
    const reservation = await team.reservation('web');
    expect(conditionOf(reservation, 'Reconciling')).toBeUndefined();
    return reservation;
  });
  expect(conditionOf(waiting, 'Ready')).toMatchObject({ status: 'True', reason: 'SettingPending' });
  expect(waiting.status.fqdn).toContain('.sysgen.');
  const { problems } = await doctorOn(shared.cluster, ['rip/web', '-n', team.namespace, ...endpoint()]);
  expect(problems).toContainEqual(
    expect.objectContaining({ status: 'hint', fix: expect.stringContaining('A record') }),
  );

  const tries = putsTo(team, 'web').length;
  await untilResyncs(shared.azure, shared.operator, 3);
  expect(putsTo(team, 'web').length).toBeLessThanOrEqual(tries + 1);

  shared.azure.settings.dnsRecords['mail.example.com'] = waiting.status.address;
  await team.reconciled('web');
  await team.untilReason('web', 'Ready', 'Reserved');
  expect(team.ip('web').zones).toEqual(['1', '2', '3']);
  expect(team.ip('web').properties).toMatchObject({
    dnsSettings: { reverseFqdn: 'mail.example.com.' },
    ipTags: [{ ipTagType: 'RoutingPreference', tag: 'Internet' }],
  });

  await team.changeSpec('web', { azure: { reverseFqdn: '' } });
  await until(() => !team.ip('web').properties.dnsSettings.reverseFqdn);
});

test.concurrent('settings that Azure refuses hold up no other, and are named', async () => {
  const team = await newTenant();
  await team.reserved('web', { azure: { dnsLabel: team.namespace } });
  const { fqdn } = team.ip('web').properties.dnsSettings;
  const azure = { dnsLabel: 'taken', tags: { forbidden: 'yes' }, idleTimeoutMinutes: 20, reverseFqdn: fqdn };
  await team.changeSpec('web', { azure });
  await until(() => team.ip('web').properties.dnsSettings.reverseFqdn);
  expect(team.ip('web').properties.idleTimeoutInMinutes).toBe(20);
  const refused = await team.untilReason('web', 'Reconciling', 'PolicyDenied');
  expect(conditionOf(refused, 'Reconciling').message).toMatch(/^spec.azure.dnsLabel, spec.azure.tags: /);
  expect(conditionOf(refused, 'Ready').status).toBe('True');
});

test.concurrent('a plan that the operator may not join leaves the IP unbilled, and names the command', async () => {
  const team = await newTenant();
  ownIP(team, 'web');
  await team.reserved('web', { className: 'ungranted', azure: { idleTimeoutMinutes: 9 } });
  const refused = await team.untilReason('web', 'Reconciling', 'MissingLinkedRight');
  expect(conditionOf(refused, 'Reconciling').command).toMatch(/setup .*--ddos-plan-id \S+\/other$/);
  expect(team.ip('web').properties).toMatchObject({
    idleTimeoutInMinutes: 9,
    ddosSettings: { protectionMode: 'VirtualNetworkInherited' },
  });
});

test.concurrent('a fixed setting that differs is reported by the status, doctor and plan', async () => {
  const team = await newTenant();
  const { ipAddress } = ownIP(team, 'web').properties;
  await team.reserve('web', { azure: { routingPreference: 'Internet' } });
  const reported = await team.untilReason('web', 'Ready', 'FixedSettingDiffers');
  expect([reported.status.address, conditionOf(reported, 'Ready').status]).toEqual([ipAddress, 'True']);
  const args = ['-n', team.namespace, ...endpoint()];
  expect((await doctorOn(shared.cluster, args)).found).toContain('hint FixedSettingDiffers');
  const { warnings } = await runPlan(shared.sandbox, undefined, args, { cluster: shared.cluster });
  expect(warnings).toMatchObject([{ kind: 'ReservedIP', name: 'web', reason: 'FixedSettingDiffers' }]);
});

test.concurrent("an imported IP keeps its settings through an update, and import's manifest shows them", async () => {
  const team = await newTenant();
  const { name } = shared.azure.createIP('my-ips', team.namespace, { dnsLabel: team.namespace });
  shared.azure.changeIP('my-ips', name, ({ properties }) => {
    properties.dnsSettings.reverseFqdn = 'old.example.com.';
    properties.ipTags = [{ ipTagType: 'RoutingPreference', tag: 'Internet' }];
    properties.ddosSettings = { protectionMode: 'Enabled', ddosCustomPolicy: { id: 'theirs' } };
  });
  const { dnsSettings, ipTags, ddosSettings } = structuredClone(shared.azure.ip('my-ips', name).properties);
  const args = ['import', name, '--as', team.key('web'), ...endpoint()];
  const { spec } = parse((await shared.sandbox.cli(args, { cluster: shared.cluster })).stdout);
  expect(spec.azure).toEqual({ name, dnsLabel: name, reverseFqdn: 'old.example.com.', routingPreference: 'Internet' });

  await team.reserved('web', { azure: { name, idleTimeoutMinutes: 9 } });
  const kept = { dnsSettings, ipTags, ddosSettings };
  expect(shared.azure.ip('my-ips', name).properties).toMatchObject({ ...kept, idleTimeoutInMinutes: 9 });
});

test.concurrent('doctor and plan explain what endangers a private address, and pass a dedicated subnet', async () => {
  const { azure, cluster, sandbox } = shared;
  const team = await newTenant();
  azure.addSubnet(cluster.aks.nodeResourceGroup, 'frontends', '10.225.0.0/24');
  const shares = 'PrivateSubnetShared';
  const cases = {
    dedicated: [{ [SUBNET]: 'frontends', [IPV4]: '10.225.0.10' }, []],
    dynamic: [{ [SUBNET]: 'frontends' }, ['PrivateAddressNotPinned']],
    kept: [{ [SUBNET]: 'frontends', [IPV4]: '10.225.0.255' }, ['PrivateAddressKeptByAzure']],
    outside: [{ [SUBNET]: 'frontends', [IPV4]: '10.9.9.9' }, ['PrivateAddressOutsideSubnet']],
    shared: [{ [SUBNET]: 'aks-subnet', [IPV4]: '10.224.0.50' }, [shares]],
    taken: [{ [IPV4]: '10.224.0.4' }, ['PrivateAddressTaken', shares]],
  };
  const hasFailed = async (name) => (await team.events(name)).some(({ reason }) => reason === 'SyncLoadBalancerFailed');
  for (const [name, [annotations]] of Object.entries(cases)) {
    await team.expose(name, { annotations: { [INTERNAL]: 'true', ...annotations } });
  }
  await Promise.all(['dedicated', 'dynamic', 'shared'].map((name) => team.untilShows(name)));
  await Promise.all(['kept', 'outside', 'taken'].map((name) => until(() => hasFailed(name))));

  const expected = Object.values(cases).flatMap(([, reasons]) => reasons);
  const args = ['-n', team.namespace, ...endpoint()];
  const { problems } = await doctorOn(cluster, args);
  expect(problems.map(({ reason }) => reason).filter((it) => it.startsWith('Private'))).toEqual(expected);
  const { warnings } = await runPlan(sandbox, undefined, args, { cluster });
  expect(warnings.map(({ reason }) => reason)).toEqual(expected);
  expect(warnings[0].message).toContain(`${IPV4}: ${(await team.untilShows('dynamic'))[0]}`);
});

test('a routing preference in a region with no zones is sent without them', async () => {
  const { regionsWithoutZones } = shared.azure.settings;
  regionsWithoutZones.push('westeurope');
  try {
    const team = await newTenant();
    await team.reserved('web', { azure: { routingPreference: 'Internet' } });
    expect(team.ip('web').zones).toBeUndefined();
    expect(team.ip('web').properties.ipTags).toEqual([{ ipTagType: 'RoutingPreference', tag: 'Internet' }]);
  } finally {
    regionsWithoutZones.pop();
  }
});
