// Azure's cloud provider cannot drop a frontend that other Services use, and would try for ever.
import { until } from '../sandbox/until.ts';
import { problemsOf } from '../support/diagnosis.js';
import { sharedInstallation } from '../support/installation.js';
import { bindingOf, CLAIM, conditionOf } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation();
afterEach(() => shared.cluster.cloudController.resume());

const served = (tenant, name) => shared.cluster.cloudController.servedAddresses(tenant.key(name));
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
