import { fileURLToPath } from 'node:url';
import { Sandbox, until } from '../sandbox/index.ts';
import { untilResyncs, watchAzure } from '../support/activity.js';
import { bindingOf, conditionOf, GROUP, HELD } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/nginx', import.meta.url));
const values = { resyncSeconds: 1, environment: 'production' };
/** Only one test uses this class, so that test sees the first grant on its group. */
const classes = { unused: { resourceGroup: 'unused-ips' } };

let sandbox, azure, blue, green, blueOperator, greenOperator;

beforeAll(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
  [blue, green] = await Promise.all([
    sandbox.createCluster({ name: 'blue' }),
    sandbox.createCluster({ name: 'green', identity: 'user', nodeResourceGroup: `Custom_${'x'.repeat(70)}` }),
  ]);
  blueOperator = await blue.install({ values: { ...values, classes } });
  greenOperator = await green.install({ values: { ...values, classes } });
});
afterEach(() => {
  azure.clearFaults();
  azure.settings.honourIfNoneMatch = false;
  blue.cloudController.resume();
});
afterAll(() => sandbox?.stop());

const holderOf = (ip) => ip.tags['reservedip-holder'];
const nodeGroupOf = (cluster) => cluster.aks.nodeResourceGroup.toLowerCase();
const grantees = () => azure.assignments(azure.groupID('my-ips')).map(({ properties }) => properties.principalId);
const creationsOf = (name) => azure.history.filter(({ what, id }) => what === 'created' && id.endsWith(`/${name}`));
const inBoth = (namespace) => Promise.all([blue, green].map((cluster) => Tenant.create(cluster, namespace)));

test('a second cluster stands by: it is Ready and granted, holds its Service, and writes nothing to the IP', async () => {
  const [inBlue, inGreen] = await inBoth('standby');
  const spec = { className: 'unused' };
  const address = await inBlue.serving('web', spec);

  const { writes } = watchAzure(azure, greenOperator);
  await inGreen.reserve('web', spec);
  await inGreen.expose('web', { claim: 'web' });
  const standby = await inGreen.untilReason('web', 'Active', 'HeldByAnotherCluster');
  expect(standby.status).toMatchObject({ address, azure: { holder: nodeGroupOf(blue) } });
  expect(conditionOf(standby, 'Ready').status).toBe('True');
  expect(conditionOf(standby, 'Active').message).toContain(nodeGroupOf(blue));
  expect(bindingOf(await inGreen.untilServiceReason('web', 'HeldByAnotherCluster'))).toEqual(HELD);
  const isOfOtherTests = ({ path }) => path.includes('/my-ips/');
  expect(
    writes()
      .filter((write) => !isOfOtherTests(write))
      .map(({ kind }) => kind),
  ).toEqual(['assignment']);
});

test("the control plane's identity is granted, system-assigned or user-assigned, and never the kubelet's", async () => {
  for (const team of await inBoth('granted')) await team.reserved('web');
  expect(grantees()).toEqual(expect.arrayContaining([blue.aks.principalID, green.aks.principalID]));
  for (const { aks } of [blue, green]) expect(grantees()).not.toContain(aks.kubeletPrincipalID);
});

test('an idle address is not taken from a live cluster, by a claim or by hand', async () => {
  const [inBlue, inGreen] = await inBoth('idle');
  await inBlue.reserved('web');
  await inGreen.reserved('web');
  await inGreen.expose('web', { claim: 'web' });
  await untilResyncs(azure, greenOperator);
  expect(holderOf(inBlue.ip('web'))).toBe(nodeGroupOf(blue));
  expect(bindingOf(await inGreen.service('web'))).toEqual(HELD);
  const annotations = { [GROUP]: 'my-ips' };
  await expect(
    inGreen.expose('by-hand', { annotations, loadBalancerIP: inBlue.ip('web').properties.ipAddress }),
  ).rejects.toThrow('Another cluster has');
});

test("a live cluster's address cannot be named by hand where it has no ReservedIP", async () => {
  const [inBlue, inGreen] = await inBoth('no-object');
  const loadBalancerIP = await inBlue.reserved('web');
  await untilResyncs(azure, greenOperator, 1);
  await expect(inGreen.expose('web', { annotations: { [GROUP]: 'my-ips' }, loadBalancerIP })).rejects.toThrow(
    'Another cluster has',
  );
});

test("a 403 on the holder's node group proves nothing", async () => {
  const [inBlue, inGreen] = await inBoth('unreadable');
  await inBlue.reserved('web');
  await inGreen.reserved('web');
  await inGreen.expose('web', { claim: 'web' });
  const mend = azure.fault({
    when: ({ kind, path, principalID }) =>
      kind === 'group' && principalID === greenOperator.principalID && path.toLowerCase().endsWith(nodeGroupOf(blue)),
    times: Infinity,
    then: { status: 403, code: 'AuthorizationFailed' },
  });
  await until(async () => conditionOf(await inGreen.reservation('web'), 'Active').message.includes('may not read'));
  mend();
  expect(holderOf(inGreen.ip('web'))).toBe(nodeGroupOf(blue));
});

test.each(['attached', 'detached'])(
  "pruning a standby's Delete ReservedIP leaves the %s IP and the grant",
  async (state) => {
    const [inBlue, inGreen] = await inBoth(state);
    const spec = { reclaimPolicy: 'Delete' };
    const held = await (state === 'attached' ? inGreen.serving('web', spec) : inGreen.reserved('web', spec));
    await inBlue.reserved('web', spec);
    await inBlue.remove('ReservedIP', 'web');
    expect(inGreen.ip('web').properties.ipAddress).toBe(held);
    expect(grantees()).toContain(green.aks.principalID);
  },
);

test('a cluster that lost the holder tag unawares reads it afresh, and does not delete', async () => {
  const [inBlue] = await inBoth('unawares');
  await inBlue.reserved('web', { reclaimPolicy: 'Delete' });
  await untilResyncs(azure, blueOperator, 1);
  const mend = azure.fault({
    when: ({ kind }) => kind === 'ipList',
    times: Infinity,
    then: { status: 503, code: 'ServiceUnavailable' },
  });
  azure.changeIP('my-ips', inBlue.ipName('web'), (ip) => (ip.tags['reservedip-holder'] = nodeGroupOf(green)));
  await inBlue.remove('ReservedIP', 'web').finally(mend);
  expect(inBlue.ip('web')).toBeDefined();
});

test('an IP that a live cluster failed to create and then gave up is reported, with a command that frees it', async () => {
  const [inBlue, inGreen] = await inBoth('abandoned');
  const name = inBlue.ipName('web');
  const mend = azure.fault({
    when: ({ method, path }) => method === 'PUT' && path.endsWith(name),
    times: Infinity,
    then: 'failedOperation',
  });
  await inBlue.reserve('web');
  await until(() => inBlue.ip('web')?.properties.provisioningState === 'Failed');
  await inBlue.remove('ReservedIP', 'web');

  await inGreen.reserve('web');
  const waiting = await inGreen.untilReason('web', 'Ready', 'CreationFailedElsewhere').finally(mend);
  expect(conditionOf(waiting, 'Ready').message).toContain(`reserved-ip release ${name} --context THAT_CONTEXT`);
  // Green has its own IP there before the command can look for the old one.
  const greenHasIt = () => {
    azure.finishOperations();
    return inGreen.untilReason('web', 'Active', 'HeldHere');
  };
  azure.fault({ when: ({ method, path }) => method === 'DELETE' && path.endsWith(name), then: { after: greenHasIt } });
  await sandbox.cli(['release', name, '--yes'], { cluster: blue });
  expect(holderOf(inGreen.ip('web'))).toBe(nodeGroupOf(green));
});

test('when the holder tag moves, the former holder keeps serving, and the new one binds once it is let go', async () => {
  const [inBlue, inGreen] = await inBoth('moved');
  const moved = await inBlue.serving('web');
  await blue.cloudController.pause();
  await inBlue.expose('pending', { claim: 'web', port: 443 });
  await inGreen.reserved('web');
  await inGreen.expose('web', { claim: 'web' });

  azure.changeIP('my-ips', inBlue.ipName('web'), (ip) => (ip.tags['reservedip-holder'] = green.aks.nodeResourceGroup));
  expect(bindingOf(await inBlue.untilServiceReason('pending', 'ReleaseRequired'))).toEqual(HELD);
  blue.cloudController.resume();
  await inGreen.untilReason('web', 'Active', 'InUseElsewhere');
  expect(blue.cloudController.servedAddresses(inBlue.key('web'))).toEqual([moved]);

  await inBlue.remove('Service', 'web');
  await inGreen.untilShows('web', moved);
  await inBlue.untilReason('web', 'Active', 'HeldByAnotherCluster');
});

test.each([false, true])(
  'two clusters that create one IP at once agree on it (If-None-Match honoured: %s)',
  async (honoured) => {
    azure.settings.honourIfNoneMatch = honoured;
    const teams = await inBoth(`race-${honoured}`);
    const bothSawNothing = Promise.withResolvers();
    let writers = 0;
    const meet = () => (++writers === 2 ? bothSawNothing.resolve() : bothSawNothing.promise);
    azure.fault({
      when: ({ method, path }) => method === 'PUT' && path.endsWith(teams[0].ipName('web')),
      times: 2,
      then: { before: meet },
    });

    expect(new Set(await Promise.all(teams.map((team) => team.reserved('web')))).size).toBe(1);
    const active = await Promise.all(
      teams.map(async (team) => conditionOf(await team.reconciled('web'), 'Active').status),
    );
    expect(active.toSorted()).toEqual(['False', 'True']);
    expect(creationsOf(teams[0].ipName('web'))).toHaveLength(1);
  },
);

describe('when the holder is deleted', () => {
  let standby, standbyAddress, address;

  beforeAll(async () => {
    const doomed = await sandbox.createCluster({ name: 'doomed' });
    await doomed.install({ values });
    await doomed.kubectl(['apply', '-f', EXAMPLE]);
    [address] = await new Tenant(doomed, 'default').untilShows('nginx');
    await (await Tenant.create(doomed, 'early')).reserved('web');

    const holder = await Tenant.create(doomed, 'takeover');
    await doomed.kubectl(['apply', '-n', holder.namespace, '-f', EXAMPLE]);
    [standbyAddress] = await holder.untilShows('nginx');
    standby = await Tenant.create(green, holder.namespace);
    await green.kubectl(['apply', '-n', standby.namespace, '-f', EXAMPLE]);
    await standby.untilServiceReason('nginx', 'HeldByAnotherCluster');
    await doomed.delete();
  }, 400_000);

  test('the standby takes over unaided', async () => {
    await standby.untilShows('nginx', standbyAddress);
    expect(holderOf(standby.ip('web'))).toBe(nodeGroupOf(green));
  });

  describe('in a new cluster', () => {
    let rebuilt, early, withoutPrincipalID;

    beforeAll(async () => {
      rebuilt = await sandbox.createCluster({ name: 'rebuilt', identity: 'servicePrincipal' });
      early = await Tenant.create(rebuilt, 'early');
      // This Service arrives before the chart, so AKS gives it an address of its own.
      await early.expose('web', { claim: 'web' });
      await early.untilShows('web');
      const operator = await rebuilt.install({ values });
      await rebuilt.kubectl(['apply', '-f', EXAMPLE]);
      withoutPrincipalID = await new Tenant(rebuilt, 'default').untilReason('web', 'Stalled', 'PrincipalUnknown');
      await operator.upgrade({ azure: { principalID: rebuilt.aks.principalID } });
    }, 400_000);
    afterAll(() => rebuilt?.stop());

    test('a service principal stalls, and asks for azure.principalID', () => {
      const { message } = conditionOf(withoutPrincipalID, 'Stalled');
      expect(message).toMatch(/azure\.principalID.*az ad sp show --id [0-9a-f-]{36}/);
    });

    test('the same files give the same address, and no IP is created', async () => {
      await new Tenant(rebuilt, 'default').untilShows('nginx', address);
      expect(rebuilt.cloudController.servedAddresses('default/nginx')).toEqual([address]);
      expect(creationsOf('default_web')).toHaveLength(1);
    });

    test('a Service that came before the operator moves to its older reservation with no consent', async () => {
      await early.untilServiceReason('web', 'ReservationNotFound');
      await early.untilShows('web', await early.reserved('web'));
    });
  });
});
