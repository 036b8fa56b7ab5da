import { until } from '../../sandbox/index.ts';
import { doctorOn, withoutAzureLogin } from '../../support/doctor.js';
import { sharedInstallation } from '../../support/installation.js';
import { paste } from '../../support/printed-commands.js';
import { Tenant } from '../../support/tenant.js';

const selector = { app: 'web' };
const classes = { default: { resourceGroup: 'my-ips' }, manual: { resourceGroup: 'manual-ips', role: 'None' } };
const shared = sharedInstallation({ values: { environment: 'production', classes } });

/** The IPs of the running test. Some tests examine the whole cluster, so each takes away what it made. */
let team, made;
beforeEach(async () => {
  made = [];
  team = await Tenant.create(shared.cluster);
  await until(() => shared.cluster.runPod({ namespace: team.namespace, name: 'app', labels: selector }));
});
afterEach(async () => {
  shared.azure.clearFaults();
  for (const kind of ['Service', 'ReservedIP'])
    for (const { metadata } of await team.api.list(kind, team.namespace)) await team.remove(kind, metadata.name);
  for (const [group, name] of made) shared.azure.destroyIP(group, name);
});

const doctor = (env) => doctorOn(shared.cluster, ['-n', team.namespace], env);
const faultsIn = ({ found }) => [...new Set(found.filter((it) => it.startsWith('fault')))];
const newCluster = () => shared.azure.createCluster({ name: `other-${crypto.randomUUID().slice(0, 8)}` });

function createOwnedIP(name, { holder, environment, group = 'my-ips', ipName = team.ipName(name) }) {
  const tags = { 'reservedip-owner': team.key(name), 'reservedip-holder': holder.nodeResourceGroup };
  made.push([group, ipName]);
  return shared.azure.createIP(group, ipName, {
    tags: { ...tags, ...(environment && { 'reservedip-environment': environment }) },
  });
}

async function standBy({ className = 'default', ...options } = { environment: 'production' }) {
  const holder = newCluster();
  const ip = createOwnedIP('web', { holder, group: classes[className].resourceGroup, ...options });
  await team.reserve('web', { className, address: ip.properties.ipAddress });
  await team.untilReason('web', 'Active', 'HeldByAnotherCluster');
  return holder;
}

async function hold(name, options) {
  await team.expose(name, { selector, claim: 'web', ...options });
  await team.untilServiceReason(name, 'HeldByAnotherCluster');
}

function untilFaults(faults) {
  return until(async () => {
    const diagnosis = await doctor();
    expect([diagnosis.status, faultsIn(diagnosis)]).toEqual([Math.min(faults.length, 1), faults]);
    return diagnosis;
  });
}

describe('a standby that would take over', () => {
  test('passes with its held Services, and does serve them once the holder is deleted', async () => {
    const holder = await standBy();
    await hold('web');
    await hold('admin', { port: 81 });
    const { found, results } = await untilFaults([]);
    expect(found).toContain('hint GrantPropagating');
    expect(results.filter(({ link }) => link === 'binding')).toMatchObject(Array(2).fill({ status: 'ok' }));
    expect((await doctor(withoutAzureLogin(shared.sandbox))).status).toBe(0);

    shared.azure.deleteCluster(holder.id);
    await team.reconciled('web');
    await team.untilReason('web', 'Bound', 'Bound');
  });

  test('fails for a port conflict, and for a Service with no endpoints', async () => {
    await standBy();
    await hold('first');
    await hold('second');
    await hold('third', { port: 81, selector: { app: 'typo' } });
    await untilFaults(['fault PortConflict', 'fault SelectorMatchesNoPod']);
  });

  test('fails while a grant that is left to the user is missing', async () => {
    const { azure, cluster } = shared;
    await standBy({ className: 'manual', environment: 'production' });
    const { problems } = await untilFaults(['fault GrantMissing']);
    const [, role, principal, scope] = /--role '(.+)' --assignee-object-id (\S+) .* --scope (\S+)$/.exec(
      problems.find(({ reason }) => reason === 'GrantMissing').paste[0],
    );
    expect(principal).toBe(cluster.aks.principalID);
    const grant = azure.grant(principal, role, scope);
    await untilFaults([]);
    azure.revoke(grant);
  });

  test("fails as soon as the operator's grant is revoked, but not while a list lacks it", async () => {
    const { azure, cluster } = shared;
    await standBy();
    azure.fault({
      when: (it) => it.kind === 'assignmentList' && it.principalID === azure.adminPrincipalID,
      then: 'staleList',
    });
    expect((await doctor()).status).toBe(0);

    const grants = azure.assignments(azure.groupID('my-ips'));
    azure.revoke(grants.find(({ properties }) => properties.principalId === cluster.aks.principalID).id);
    expect(faultsIn(await doctor())).toEqual(['fault GrantMissing']);
    await team.reconciled('web');
    await untilFaults([]);
  });
});

test('a standby that would not take over fails with what to set, though no Service claims it', async () => {
  await standBy({});
  const { problems } = await untilFaults(['fault HeldByAnotherCluster']);
  expect(problems.find(({ status }) => status === 'fault').fix).toContain('give both the same Helm value environment');
});

test('an address that is not pinned gives a hint, which its command ends', async () => {
  const { cluster, sandbox } = shared;
  await team.reserved('web');
  const { status, problems } = await doctor();
  expect([status, problems]).toMatchObject([
    0,
    [{ reason: 'AddressNotPinned', message: expect.stringContaining(team.key('web')) }],
  ]);

  const { stdout } = await sandbox.cli(problems[0].paste[0].split(' ').slice(1), { cluster });
  await cluster.kubectl(['apply', '-f', '-'], { input: stdout });
  await until(async () => (await doctor()).found.length === 0);
});

test('an address is named as left behind once its holder is gone, until a ReservedIP claims it', async () => {
  const holder = newCluster();
  const { ipAddress } = createOwnedIP('old', { holder, environment: 'production' }).properties;
  const leftBehind = async () =>
    (await doctorOn(shared.cluster)).problems.filter((it) => it.reason === 'AddressLeftBehind');
  expect(await leftBehind()).toEqual([]);

  shared.azure.deleteCluster(holder.id);
  const hints = await leftBehind();
  expect(hints).toMatchObject([
    { status: 'hint', message: expect.stringContaining(`${ipAddress}, owner ${team.key('old')}`) },
  ]);
  expect((await paste(shared.cluster, hints[0].paste[0])).stdout).toContain(`address: ${ipAddress}`);
  await team.reserve('old');
  expect(await leftBehind()).toEqual([]);
});

describe('two IPs with one owner', () => {
  const duplicate = (environment) =>
    createOwnedIP('web', { holder: shared.cluster.aks, environment, ipName: `${team.namespace}-second` });

  test('in one environment are a fault, which shows with only a kubeconfig too', async () => {
    await team.reserved('web');
    const { ipAddress } = duplicate('production').properties;
    const fault = { status: 'fault', reason: 'DuplicateOwner', message: expect.stringContaining(ipAddress) };
    const faultsOf = ({ problems }) => problems.filter(({ status }) => status === 'fault');
    expect(faultsOf(await doctorOn(shared.cluster))).toMatchObject([fault]);

    // The operator learns of the second from a list, which it makes as it starts.
    await shared.operator.stop();
    await shared.operator.start();
    await team.untilReason('web', 'Ready', 'DuplicateOwner');
    expect(faultsOf(await doctorOn(shared.cluster))).toMatchObject([fault]);
    expect(faultsOf(await doctor(withoutAzureLogin(shared.sandbox)))).toMatchObject([fault]);
  });

  test('in two environments are none', async () => {
    await team.reserved('web');
    duplicate('staging');
    expect((await doctorOn(shared.cluster)).status).toBe(0);
  });
});
