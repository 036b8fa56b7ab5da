import { until } from '../../sandbox/index.ts';
import { untilResyncs, watchAzure, watchKubeWrites } from '../../support/activity.js';
import { doctorOn } from '../../support/doctor.js';
import { sharedInstallation } from '../../support/installation.js';
import { addressesOf, conditionOf, PIP_NAME } from '../../support/manifests.js';
import { runPlan } from '../../support/plan.js';
import { Tenant } from '../../support/tenant.js';

const values = { environment: 'production', resyncSeconds: 1 };
const shared = sharedInstallation({ values });

let azure, cluster, team, subnet;
beforeEach(async () => {
  ({ azure, cluster } = shared);
  team = await Tenant.create(cluster);
  subnet = `${azure.groupID('network')}/providers/Microsoft.Network/virtualNetworks/main/subnets/${team.namespace}`;
});

// The tests take turns with the cluster's one outbound profile.
afterEach(async () => {
  azure.clearFaults();
  setOutbound({});
  for (const kind of ['Service', 'ReservedIP']) {
    for (const { metadata } of await team.api.list(kind, team.namespace)) await team.remove(kind, metadata.name);
  }
  // To a later test's plan, a retained address would be a lost one.
  for (const { name } of azure.ips('my-ips')) azure.destroyIP('my-ips', name);
  const { nodeResourceGroup } = cluster.aks;
  if (azure.ip(nodeResourceGroup, team.namespace)) azure.destroyIP(nodeResourceGroup, team.namespace);
});

const setOutbound = (outbound) => azure.setOutbound(cluster.aks.id, outbound);
const cli = (...args) => shared.sandbox.cli(args, { cluster, allowFailure: true });
const untilOutbound = async (reason) => conditionOf(await team.untilReason('out', 'Outbound', reason), 'Outbound');
const doctor = () => doctorOn(cluster, ['reservedip/out', '-n', team.namespace]);

function useOwnGateway(options) {
  azure.putNatGateway('network', team.namespace, { subnets: [subnet], ...options });
  setOutbound({ type: 'userAssignedNATGateway', subnet });
}

test("a running cluster goes from AKS's address to a reserved one, by way of both", async () => {
  const managed = azure.ips(cluster.aks.nodeResourceGroup).find(({ tags }) => tags?.['aks-managed-type']);
  const old = managed.properties.ipAddress;
  // plan does not pass a cluster in which it has nothing to check.
  await team.serving('web');
  const atRisk = async () => (await doctorOn(cluster)).results.filter(({ reason }) => reason === 'OutboundAtRisk');
  expect(await atRisk()).toMatchObject([{ status: 'hint', message: expect.stringContaining(old) }]);
  expect((await cli('list')).stderr).toContain(old);
  expect(await runPlan(shared.sandbox)).toMatchObject({ ok: true, outboundChanges: [{ address: old }] });

  await team.reserved('out', { outbound: true });
  const { id } = team.ip('out');
  const { command } = await untilOutbound('OutboundNotUsed');
  expect(command).toContain(`--load-balancer-outbound-ips ${id} --load-balancer-managed-outbound-ip-count 1`);
  expect(azure.assignments(azure.groupID('my-ips')).map((it) => it.properties.principalId)).toContain(
    cluster.aks.principalID,
  );
  expect((await doctor()).found).toContain('fault OutboundNotUsed');

  setOutbound({ ips: [id], managed: 1 });
  const beside = await untilOutbound('UnreservedOutbound');
  expect(beside).toMatchObject({ status: 'True', message: expect.stringContaining(managed.name) });
  expect(beside.command).toContain(`--load-balancer-outbound-ips ${id} --subscription`);
  await until(async () =>
    (await team.events('out')).some((it) => it.reason === beside.reason && it.type === 'Warning'),
  );
  expect(await runPlan(shared.sandbox)).toMatchObject({ ok: false, lost: [{ address: old }] });
  expect(await runPlan(shared.sandbox, undefined, ['--allow', old])).toMatchObject({ ok: true });

  setOutbound({ ips: [id] });
  await untilOutbound('Outbound');
  expect(await atRisk()).toEqual([]);
  expect((await cli('list')).stdout).toMatch(new RegExp(` protected +outbound traffic +${team.key('out')} `));
});

test('a settled outbound address costs no writes, and stays Bound while Azure is away', async () => {
  await team.reserved('out', { outbound: true });
  setOutbound({ ips: [team.ip('out').id] });
  await untilOutbound('Outbound');
  await untilResyncs(azure, shared.operator);
  const [inAzure, inCluster] = [watchAzure(azure, shared.operator), watchKubeWrites(cluster, shared.operator)];
  await untilResyncs(azure, shared.operator, 3);
  azure.fault({
    when: ({ kind }) => kind === 'cluster',
    times: Infinity,
    then: { status: 503, code: 'ServiceUnavailable' },
  });
  await until(() => inAzure.requests().filter(({ status }) => status === 503).length > 1);
  expect([inAzure.writes(), inCluster()]).toEqual([[], []]);
});

test('an address that serves both directions is healthy without the field, and outlasts its Service and Delete', async () => {
  const address = await team.serving('out', { reclaimPolicy: 'Delete' });
  setOutbound({ ips: [team.ip('out').id] });
  await team.remove('Service', 'out');
  await untilOutbound('Outbound');
  await team.untilReason('out', 'Bound', 'Bound');
  expect((await doctor()).stdout).not.toMatch(/detach|delete|"fault"/i);

  await team.api.delete('ReservedIP', team.key('out'));
  await team.untilReason('out', 'Reconciling', 'StillAttached');
  await team.changeSpec('out', { reclaimPolicy: 'Retain' });
  await team.untilGone('ReservedIP', 'out');
  expect(await cli('release', address, '--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('sends outbound traffic from it'),
  });
  expect(team.ip('out').properties.ipAddress).toBe(address);
});

test.each([
  ['another claim', 'other'],
  ['no claim', null],
])('a Service whose frontend has come to carry outbound traffic keeps its address with %s', async (_, claim) => {
  const address = await team.serving('out');
  // This one has the operator read the cluster's profile at each resync, so that a recent answer is at hand.
  await team.reserved('watched', { outbound: true });
  await team.reserved('other');
  setOutbound({ ips: [team.ip('out').id] });
  await team.annotate('Service', 'out', { 'reservedip.io/name': claim, 'reservedip.io/replace-address': address });
  expect(addressesOf(await team.untilServiceReason('out', 'FrontendShared'))).toEqual([address]);
  await untilOutbound('Outbound');
});

test('adopt does not move an IP of the node group that the cluster sends traffic from', async () => {
  const { nodeResourceGroup } = cluster.aks;
  const { id, name } = azure.createIP(nodeResourceGroup, team.namespace);
  setOutbound({ ips: [id] });
  await team.expose('web', { annotations: { [PIP_NAME]: name } });
  await team.untilShows('web');
  expect(await cli('adopt', 'service/web', '-n', team.namespace, '--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('traffic leaves from'),
  });
  expect(azure.ip(nodeResourceGroup, name)).toBeDefined();
});

test('a StandardV2 address serves a managed NAT gateway, and no Service', async () => {
  await expect(team.reserve('wrong', { azure: { sku: 'StandardV2' } })).rejects.toThrow('needs outbound: true');
  await team.reserved('out', { outbound: true, azure: { sku: 'StandardV2' } });
  await team.expose('web', { claim: 'out' });
  expect(addressesOf(await team.untilServiceReason('web', 'OutboundOnly'))).toEqual([]);
  await team.remove('Service', 'web');
  setOutbound({ type: 'managedNATGateway', sku: 'StandardV2', ips: [team.ip('out').id] });
  await team.untilReason('out', 'Bound', 'Bound');
});

test('behind a firewall, Bound is Unknown and the address is Ready', async () => {
  setOutbound({ type: 'userDefinedRouting', subnet });
  await team.reserved('out', { outbound: true });
  const firewall = `${azure.groupID('hub')}/providers/Microsoft.Network/azureFirewalls/hub/azureFirewallIpConfigurations/a`;
  azure.attach(team.ip('out').id, firewall);
  const reservation = await team.reconciled('out');
  expect(conditionOf(reservation, 'Bound')).toMatchObject({ status: 'Unknown', reason: 'OutboundUnseen' });
  expect(conditionOf(reservation, 'Active').status).toBe('True');
  expect((await doctor()).status).toBe(0);
});

test('without the right to read NAT gateways, the operator claims nothing of one and works otherwise', async () => {
  azure.fault({
    when: ({ kind }) => kind === 'natGateway',
    times: Infinity,
    then: { status: 403, code: 'AuthorizationFailed' },
  });
  await team.reserved('out', { outbound: true });
  setOutbound({ ips: [team.ip('out').id] });
  await untilOutbound('Outbound');
  setOutbound({ ips: [team.ip('out').id], subnet });
  await untilOutbound('OutboundUnseen');
  setOutbound({});
  await untilOutbound('OutboundNotUsed');
  useOwnGateway({ ips: [team.ip('out').id] });
  expect((await untilOutbound('OutboundUnseen')).message).toContain('natGateways/read');
  azure.clearFaults();
  await untilOutbound('Outbound');
});

test("an address on the user's NAT gateway is healthy without the field, and a new cluster inherits it", async () => {
  azure.createGroup('MC_old');
  const tags = {
    'reservedip-owner': team.key('out'),
    'reservedip-holder': 'MC_old',
    'reservedip-environment': 'production',
  };
  useOwnGateway({ ips: [azure.createIP('my-ips', team.ipName('out'), { tags }).id] });
  await team.reserve('out');
  const standby = await team.untilReason('out', 'Bound', 'Bound');
  expect(conditionOf(standby, 'Active').reason).toBe('HeldByAnotherCluster');
  expect(JSON.stringify(standby.status)).not.toContain('handover');

  azure.deleteGroup('MC_old');
  await team.untilReason('out', 'Active', 'HeldHere');
  expect(team.ip('out').tags['reservedip-holder']).toBe(cluster.aks.nodeResourceGroup.toLowerCase());
  await team.expose('web', { claim: 'out' });
  await team.untilServiceReason('web', 'OutboundOnly');
  expect((await doctorOn(cluster, ['-n', team.namespace])).stdout).not.toMatch(/detach/i);
});
