// When the Service that came first leaves a shared address, Azure's cloud provider takes the others' rules along.
// It cannot drop a frontend that other Services use, and would try for ever.
import { until } from '../../sandbox/until.ts';
import { problemsOf } from '../../support/diagnosis.js';
import { sharedInstallation } from '../../support/installation.js';
import {
  bindingOf,
  CLAIM,
  conditionOf,
  CONSENT,
  GROUP,
  HELD,
  PIP_NAME,
  SHARED_FRONTEND,
} from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const shared = sharedInstallation();

// A test that fails halfway must not take the later ones with it.
afterEach(() => {
  shared.cluster.cloudController.resume();
  return shared.operator.start();
});

const served = (tenant, name) => shared.cluster.cloudController.servedAddresses(tenant.key(name));
const recordOn = async (tenant, name) => (await tenant.service(name)).metadata.annotations?.[SHARED_FRONTEND];

/** The Services `first` and `second` on the ReservedIP `first`, and a ReservedIP `other` to move to. */
async function sharers(spec) {
  const tenant = await Tenant.create(shared.cluster);
  const [address, other] = await Promise.all([tenant.serving('first', spec), tenant.reserved('other')]);
  await tenant.expose('second', { claim: 'first', port: 443 });
  await tenant.untilServiceReason('second', 'Bound');
  await until(() => recordOn(tenant, 'second'), { what: 'a record of the frontend that second shares' });
  return { tenant, address, other };
}

const moveFirst = (tenant) => tenant.annotate('Service', 'first', { [CLAIM]: 'other' });

async function expectSecondToReturn({ tenant, address, other }) {
  await tenant.untilShows('first', other);
  const isBack = () => expect(served(tenant, 'second')).toEqual([address]) ?? true;
  await until(isBack, { what: 'second to be served on its own address' });
}

test('a sharer whose ReservedIP is gone returns to its address', async () => {
  const scene = await sharers();
  await scene.tenant.remove('ReservedIP', 'first');
  await scene.tenant.untilServiceReason('second', 'ReservationNotFound');
  await moveFirst(scene.tenant);
  await expectSecondToReturn(scene);
});

test('a sharer returns to its address when a newcomer has attached it again at once', async () => {
  const scene = await sharers();
  const { cluster } = shared;
  await cluster.cloudController.pause();
  await moveFirst(scene.tenant);
  await scene.tenant.expose('third', { claim: 'first', port: 8080 });
  await cluster.dropWatches({
    whileAway: () => {
      cluster.cloudController.resume();
      return scene.tenant.untilShows('third', scene.address);
    },
  });
  await expectSecondToReturn(scene);
});

/**
 * Lets the cloud provider finish the move, and then `meanwhile`, with no operator to see either. The operator must
 * have done with `second`: any write to it after the move would make the cloud provider put it back at once.
 */
async function moveFirstUnseen(scene, meanwhile = () => {}) {
  const { cluster, operator } = shared;
  await cluster.cloudController.pause();
  await moveFirst(scene.tenant);
  await meanwhile();
  await operator.kill();
  cluster.cloudController.resume();
  await scene.tenant.untilShows('first', scene.other);
  expect(cluster.cloudController.servedAddresses(scene.tenant.key('second'))).toEqual([scene.other]);
}

test('a kept sharer returns to its address when the move ended while the operator was down', async () => {
  const scene = await sharers();
  await scene.tenant.annotate('Service', 'second', { [CLAIM]: 'missing' });
  await scene.tenant.untilServiceReason('second', 'ReservationNotFound');
  await moveFirstUnseen(scene);
  await shared.operator.start();
  await expectSecondToReturn(scene);
});

test('a sharer whose ReservedIP is gone returns when the operator was down for the move', async () => {
  const scene = await sharers();
  await scene.tenant.remove('ReservedIP', 'first');
  await scene.tenant.untilServiceReason('second', 'ReservationNotFound');
  await moveFirstUnseen(scene);
  const release = await shared.sandbox.cli(['release', scene.address, '--yes'], { allowFailure: true });
  expect(release.stderr).toContain(
    `The Service ${scene.tenant.key('second')} still shows or asks for ${scene.address}`,
  );
  await shared.operator.start();
  await expectSecondToReturn(scene);
});

test('a sharer that has lost its claim returns when the operator was down for the move', async () => {
  const scene = await sharers();
  await scene.tenant.annotate('Service', 'second', { [CLAIM]: null });
  await scene.tenant.untilServiceReason('second', 'ClaimRemoved');
  await moveFirstUnseen(scene, () => scene.tenant.expose('third', { claim: 'first', port: 8080 }));
  await scene.tenant.untilShows('third', scene.address);
  await shared.operator.start();
  await expectSecondToReturn(scene);
});

test("a sharer returns whose ReservedIP went before its binding had the IP's name", async () => {
  const { cluster, operator } = shared;
  const tenant = await Tenant.create(cluster);
  const [address, other] = await Promise.all([tenant.serving('first'), tenant.reserved('other')]);
  await cluster.cloudController.pause();
  await tenant.expose('second', { claim: 'first', port: 443 });
  await operator.kill();
  await tenant.remove('ReservedIP', 'first');
  cluster.cloudController.resume();
  await tenant.untilShows('second', address);
  await operator.start();
  expect(bindingOf(await tenant.untilServiceReason('second', 'ReservationNotFound')).name).toBeUndefined();
  await until(() => recordOn(tenant, 'second'), { what: 'a record of the frontend that second shares' });

  await moveFirstUnseen({ tenant, other });
  await operator.start();
  await expectSecondToReturn({ tenant, address, other });
});

test('a sharer whose IP was left failed is prompted, and returns once the IP is repaired', async () => {
  const scene = await sharers();
  const { tenant } = scene;
  await tenant.remove('ReservedIP', 'first');
  await tenant.untilServiceReason('second', 'ReservationNotFound');
  shared.azure.changeIP('my-ips', tenant.ipName('first'), (ip) => (ip.properties.provisioningState = 'Failed'));
  await moveFirst(tenant);
  // Azure refuses a failed IP with a 429, and the cloud provider does not repair it then.
  await until(() => shared.azure.requests.some(({ kind, status }) => kind === 'loadBalancer' && status === 429));
  await shared.azure.call('admin', 'PUT', tenant.ip('first').id, tenant.ip('first'));
  await expectSecondToReturn(scene);
});

test('a sharer returns when a newcomer attached its address while the operator was down', async () => {
  const scene = await sharers();
  await moveFirstUnseen(scene, () => scene.tenant.expose('third', { claim: 'first', port: 8080 }));
  await scene.tenant.untilShows('third', scene.address);
  await shared.operator.start();
  await expectSecondToReturn(scene);
});

test('an address that is being deleted waits for a sharer that was taken off it', async () => {
  const scene = await sharers({ reclaimPolicy: 'Delete' });
  const { tenant } = scene;
  await tenant.api.delete('ReservedIP', tenant.key('first'));
  await tenant.untilReason('first', 'Reconciling', 'StillAttached');
  await tenant.untilServiceReason('second', 'ReservationTerminating');
  await moveFirstUnseen(scene);
  await shared.operator.start();
  await expectSecondToReturn(scene);

  await tenant.remove('Service', 'second');
  await tenant.untilGone('ReservedIP', 'first');
  expect(tenant.ip('first')).toBeUndefined();
});

test('an address that is being deleted waits for a Service that is moving to it', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const [, doomed] = await Promise.all([tenant.serving('web'), tenant.reserved('doomed', { reclaimPolicy: 'Delete' })]);
  await shared.cluster.cloudController.pause();
  await tenant.annotate('Service', 'web', { [CLAIM]: 'doomed' });
  await tenant.annotate('Service', 'web', { [CLAIM]: 'missing' });
  await tenant.untilServiceReason('web', 'ReservationNotFound');
  await tenant.api.delete('ReservedIP', tenant.key('doomed'));
  const waiting = await tenant.untilReason('doomed', 'Reconciling', 'StillAttached');
  expect(conditionOf(waiting, 'Reconciling').message).toContain(`the Service ${tenant.key('web')}`);

  await tenant.changeSpec('doomed', { reclaimPolicy: 'Retain' });
  await tenant.untilGone('ReservedIP', 'doomed');
  const release = await shared.sandbox.cli(['release', doomed, '--yes'], { allowFailure: true });
  expect(release.stderr).toContain(`The Service ${tenant.key('web')} still shows or asks for ${doomed}`);
  shared.cluster.cloudController.resume();
  await tenant.untilShows('web', doomed);
});

test('an address that is being deleted waits for a pending Service that names it by hand', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const doomed = await tenant.reserved('doomed', { reclaimPolicy: 'Delete' });
  await shared.cluster.cloudController.pause();
  await tenant.expose('by-hand', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: tenant.ipName('doomed') } });
  await tenant.api.delete('ReservedIP', tenant.key('doomed'));
  const waiting = await tenant.untilReason('doomed', 'Reconciling', 'StillAttached');
  expect(conditionOf(waiting, 'Reconciling').message).toContain(`the Service ${tenant.key('by-hand')}`);

  shared.cluster.cloudController.resume();
  await tenant.untilShows('by-hand', doomed);
  await tenant.remove('Service', 'by-hand');
  await tenant.untilGone('ReservedIP', 'doomed');
  expect(tenant.ip('doomed')).toBeUndefined();
});

test('a Service that was bound to a taken port cannot get in ahead of a sharer that is returning', async () => {
  const { cluster } = shared;
  const tenant = await Tenant.create(cluster);
  const [address, other, own] = await Promise.all([
    tenant.serving('first'),
    tenant.reserved('other'),
    tenant.serving('late', {}, { port: 443 }),
  ]);
  await cluster.dropWatches({
    whileAway: async () => {
      await tenant.expose('second', { claim: 'first', port: 443 });
      await tenant.untilShows('second', address);
      expect(bindingOf(await tenant.annotate('Service', 'late', { [CLAIM]: 'first' })).loadBalancerIP).toBe(address);
    },
  });
  expect(bindingOf(await tenant.untilServiceReason('late', 'PortConflict'))).toEqual(HELD);

  await moveFirst(tenant);
  await expectSecondToReturn({ tenant, address, other });
  expect(cluster.cloudController.servedAddresses(tenant.key('late'))).toEqual([own]);
  await tenant.annotate('Service', 'late', { [CLAIM]: 'late' });
  expect(bindingOf(await tenant.untilServiceReason('late', 'Bound')).loadBalancerIP).toBe(own);
});

test('a Service that claims something else keeps its port for as long as it is on the address', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const [left, right, spare] = await Promise.all([
    tenant.serving('left'),
    tenant.serving('right'),
    tenant.reserved('spare'),
  ]);
  await tenant.annotate('Service', 'left', { [CLAIM]: 'right' });
  await tenant.annotate('Service', 'right', { [CLAIM]: 'left' });
  expect(bindingOf(await tenant.untilServiceReason('left', 'PortConflict')).loadBalancerIP).toBe(left);
  expect(bindingOf(await tenant.service('right')).loadBalancerIP).toBe(right);
  await tenant.untilServiceReason('right', 'PortConflict');

  await tenant.annotate('Service', 'left', { [CLAIM]: 'spare' });
  await tenant.untilShows('left', spare);
  await tenant.untilShows('right', left);
});

test("only a Service on another's frontend has a record of it, and loses that when it is unbound", async () => {
  const { tenant, address } = await sharers();

  expect(await recordOn(tenant, 'second')).toBe(tenant.ip('first').properties.ipConfiguration.id.toLowerCase());
  expect(await recordOn(tenant, 'first')).toBeUndefined();

  await tenant.annotate('Service', 'second', { [CLAIM]: null, [CONSENT]: address });
  await until(async () => (await recordOn(tenant, 'second')) === undefined, { what: 'the record to go' });
});

const syncsOf = (tenant, name) =>
  shared.cluster.cloudController.attempts.filter(({ service }) => service === tenant.key(name));

async function join(tenant, name, claim, options) {
  await tenant.expose(name, { claim, ...options });
  await tenant.untilServiceReason(name, 'Bound');
}

describe('the first of two sharers, when it claims an address that is already served', () => {
  async function sharers() {
    const tenant = await Tenant.create(shared.cluster);
    const [address, other] = await Promise.all([tenant.serving('first'), tenant.reserved('other')]);
    await join(tenant, 'second', 'first', { port: 443 });
    return { tenant, address, other };
  }
  const moveFirst = (tenant) => tenant.annotate('Service', 'first', { [CLAIM]: 'other' });

  test('is kept with the cause, and moves by itself once the other has left', async () => {
    const { tenant, address, other } = await sharers();
    await join(tenant, 'third', 'other', { port: 8080 });
    expect(tenant.api.warningsOf(await moveFirst(tenant))).toEqual([expect.stringContaining('Service second relies')]);
    expect(bindingOf(await tenant.untilServiceReason('first', 'FrontendShared')).ipv4).toBe(address);
    expect(await problemsOf(tenant, 'first')).toContainEqual(expect.objectContaining({ reason: 'FrontendShared' }));

    await tenant.remove('Service', 'second');
    await tenant.untilServiceReason('first', 'Bound');
    expect(served(tenant, 'first')).toEqual([other]);
    expect(syncsOf(tenant, 'first').filter(({ result }) => result === 'failed')).toEqual([]);
  });

  test('gives that cause on both its ReservedIPs if it is dual stack, and stays on both addresses', async () => {
    const tenant = await Tenant.create(shared.cluster);
    const [v4, v6] = await Promise.all([
      tenant.reserved('first'),
      tenant.reserved('v6', { ipFamily: 'IPv6' }),
      tenant.reserved('other'),
    ]);
    await join(tenant, 'first', 'first,v6', { ipFamilyPolicy: 'RequireDualStack' });
    await join(tenant, 'second', 'first', { port: 443 });
    await join(tenant, 'third', 'other', { port: 8080 });
    await tenant.annotate('Service', 'first', { [CLAIM]: 'other,v6' });
    for (const name of ['other', 'v6']) await tenant.untilReason(name, 'Bound', 'FrontendShared');
    expect(served(tenant, 'first').toSorted()).toEqual([v4, v6].toSorted());
  });

  test('gets there by being created again, which leaves the other in place', async () => {
    const { tenant, address, other } = await sharers();
    await join(tenant, 'third', 'other', { port: 8080 });
    await tenant.remove('Service', 'first');
    await join(tenant, 'first', 'other');
    expect([served(tenant, 'first'), served(tenant, 'second')]).toEqual([[other], [address]]);
  });

  test('goes back to its own when the other address came into use just ahead of it', async () => {
    const { tenant, address } = await sharers();
    await shared.cluster.cloudController.pause();
    await tenant.expose('third', { claim: 'other', port: 8080 });
    await moveFirst(tenant);
    await tenant.untilServiceReason('first', 'Attaching');
    shared.cluster.cloudController.resume();

    await until(async () => bindingOf(await tenant.service('first')).ipv4 === address, { what: 'first to go back' });
    await tenant.untilServiceReason('first', 'FrontendShared');
    const earlier = syncsOf(tenant, 'first').length;
    await tenant.annotate('Service', 'first', { touched: 'yes' });
    const succeeds = () =>
      syncsOf(tenant, 'first').some(({ result }, index) => index >= earlier && result === 'ensured');
    await until(succeeds, { what: 'a sync of first to succeed' });
    expect([served(tenant, 'first'), served(tenant, 'second')]).toEqual([[address], [address]]);
  });

  test('does not hinder the second from doing the same', async () => {
    const { tenant, other } = await sharers();
    await join(tenant, 'third', 'other', { port: 8080 });
    await tenant.annotate('Service', 'second', { [CLAIM]: 'other' });
    await tenant.untilShows('second', other);
  });
});

describe('a dual-stack Service that gives up a family', () => {
  async function dualStack() {
    const tenant = await Tenant.create(shared.cluster);
    const [v4, v6] = await Promise.all([tenant.reserved('v4'), tenant.reserved('v6', { ipFamily: 'IPv6' })]);
    await join(tenant, 'first', 'v4,v6', { ipFamilyPolicy: 'RequireDualStack' });
    return { tenant, v4, v6 };
  }
  const SHARES_IPV6 = { port: 443, ipFamilies: ['IPv6'] };
  const setPolicy = (tenant, ipFamilyPolicy) =>
    tenant.api.patch('Service', tenant.key('first'), { spec: { ipFamilyPolicy } });

  test('is refused with the cause while another Service shares that one', async () => {
    const { tenant, v4, v6 } = await dualStack();
    await join(tenant, 'second', 'v6', SHARES_IPV6);
    await expect(setPolicy(tenant, 'SingleStack')).rejects.toThrow(`relies on this one's frontend for ${v6}`);

    await tenant.remove('Service', 'second');
    await until(() => setPolicy(tenant, 'SingleStack'), { what: 'the change to be admitted' });
    await tenant.untilShows('first', v4);
  });

  test('may do so while only the other is shared', async () => {
    const { tenant, v4 } = await dualStack();
    await join(tenant, 'second', 'v4', { port: 443 });
    await setPolicy(tenant, 'SingleStack');
    await tenant.untilShows('first', v4);
  });

  test('is not Bound when a sharer got in ahead of the change, until that is undone', async () => {
    const { tenant, v6 } = await dualStack();
    await shared.cluster.cloudController.pause();
    await tenant.expose('second', { claim: 'v6', ...SHARES_IPV6 });
    await setPolicy(tenant, 'SingleStack');
    shared.cluster.cloudController.resume();
    const stuck = await tenant.untilServiceReason('first', 'FrontendShared');
    expect(conditionOf(stuck, 'reservedip.io/Bound').status).toBe('False');
    expect(served(tenant, 'second')).toEqual([v6]);

    await setPolicy(tenant, 'RequireDualStack');
    await tenant.untilServiceReason('first', 'Bound');
  });
});
