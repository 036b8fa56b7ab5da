import { until } from '../sandbox/index.ts';
import { INTERFACE } from '../sandbox/metallb/announcing.ts';
import { BareMetalTenant, foreignPool, METALLB, poolName, sharedBareMetal } from '../support/bare-metal.js';
import { doctorOn } from '../support/doctor.js';
import { tryPrinted } from '../support/printed-commands.js';

const addresses = ['192.0.2.0/24'];
const shared = sharedBareMetal(async ({ cluster }) => {
  shared.metallb = await cluster.installMetalLB();
  const classes = { default: { addresses }, wired: { addresses }, routed: { addresses, advertise: 'None' } };
  await cluster.install({ values: { provider: 'metallb', classes } });
});
afterEach(() => shared.metallb.recover());

const newTenant = () => BareMetalTenant.create(shared.cluster);
const create = (kind, name, spec) => shared.api.create({ kind, metadata: { namespace: METALLB, name }, spec });
const statusesOf = async (kind, { namespace }) =>
  (await shared.api.list(kind)).filter(({ status }) => status?.serviceNamespace === namespace);

function untilDoctorFinds(tenant, found) {
  return until(async () => {
    const diagnosis = await doctorOn(shared.cluster, ['svc/web', '-n', tenant.namespace]);
    expect(diagnosis.found).toEqual(found);
    await tryPrinted(shared.cluster, diagnosis.problems);
    return diagnosis;
  });
}

test('Bound is false while every speaker is dead, though their statuses remain', async () => {
  const tenant = await newTenant();
  await tenant.serving('web', { address: '192.0.2.1' });
  await shared.metallb.crash('speaker');
  await tenant.untilReason('web', 'Bound', 'SpeakerDown');
  expect(await statusesOf('ServiceL2Status', tenant)).toHaveLength(1);
  await untilDoctorFinds(tenant, ['fault MetalLBNotRunning', 'fault SpeakerDown']);

  await shared.metallb.recover();
  await tenant.untilReason('web', 'Bound', 'Bound');
});

test('doctor finds an interface that no node has, until the advertisement is corrected', async () => {
  const tenant = await newTenant();
  const useInterface = (name) =>
    shared.api.patch('L2Advertisement', `${METALLB}/reserved-ip-wired`, { spec: { interfaces: [name] } });
  await tenant.serving('web', { className: 'wired', address: '192.0.2.2' });
  await useInterface('typo0');
  const { problems } = await untilDoctorFinds(tenant, ['fault AnnounceFailed']);
  expect(problems[0].message).toContain('typo0');
  expect(await statusesOf('ServiceL2Status', tenant)).toHaveLength(1);

  const { lastTimestamp } = (await tenant.events('web')).find(({ reason }) => reason === 'announceFailed');
  await until(() => Date.now() >= Date.parse(lastTimestamp) + 1000, { what: 'a later timestamp' });
  await useInterface(INTERFACE);
  await untilDoctorFinds(tenant, []);
});

test('doctor finds a BGPAdvertisement with no peer, and says that it cannot see a session', async () => {
  const tenant = await newTenant();
  await tenant.reserve('web', { className: 'routed', address: '192.0.2.3' });
  await tenant.expose('web', { claim: 'web' });
  await create('BGPAdvertisement', 'routed', { ipAddressPools: [poolName('192.0.2.3')], peers: ['router'] });
  await untilDoctorFinds(tenant, ['fault NoBGPPeer']);
  await create('BGPPeer', 'another');
  await untilDoctorFinds(tenant, ['fault NoBGPPeer']);

  await create('BGPPeer', 'router');
  await tenant.untilReason('web', 'Bound', 'Bound');
  expect((await untilDoctorFinds(tenant, [])).notChecked).toMatchObject([{ what: 'BGP sessions' }]);
});

test('a Pod that is terminating and still serves keeps the address announced', async () => {
  const tenant = await newTenant();
  const { namespace } = tenant;
  await shared.api.create({
    kind: 'EndpointSlice',
    metadata: { namespace, name: 'web', labels: { 'kubernetes.io/service-name': 'web' } },
    addressType: 'IPv4',
    endpoints: [{ addresses: ['10.244.0.9'], conditions: { ready: false, serving: true, terminating: true } }],
  });
  await tenant.serving('web', { address: '192.0.2.4' }, { selector: undefined });
  expect(await statusesOf('ServiceL2Status', tenant)).toHaveLength(1);
});

test('with the controller down, the speakers reject the loss of a pool by themselves and keep announcing', async () => {
  const tenant = await newTenant();
  await shared.api.create(foreignPool('own', ['198.51.100.1/32']));
  await create('L2Advertisement', 'own', { ipAddressPools: ['own'] });
  await tenant.expose('web', { loadBalancerIP: '198.51.100.1' });
  await untilDoctorFinds(tenant, []);

  await shared.metallb.crash('controller');
  await shared.api.delete('IPAddressPool', `${METALLB}/own`);
  await untilDoctorFinds(tenant, ['fault MetalLBNotRunning', 'fault ConfigurationInvalid', 'fault AddressInNoPool']);
  expect(await statusesOf('ServiceL2Status', tenant)).toHaveLength(1);

  await shared.metallb.recover();
  await until(async () => (await statusesOf('ServiceL2Status', tenant)).length === 0);
  await tenant.remove('Service', 'web');
});
