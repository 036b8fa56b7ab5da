import { until } from '../sandbox/index.ts';
import { watchAzure } from '../support/activity.js';
import { sharedInstallation } from '../support/installation.js';
import { addressesOf, bindingOf, CLAIM, conditionOf, CONSENT, GROUP, HELD, INTERNAL } from '../support/manifests.js';
import { loadBalancer, MARKER, PIP_NAME } from '../support/manifests.js';
import { historyOf, nameAnHourLater, SERVICES_TAG, servingNamed } from '../support/naming.js';
import { Tenant } from '../support/tenant.js';

// With the default resync, the replica that does not lead has listed none of the IPs that these tests make.
const shared = sharedInstallation({
  replicas: 2,
  prepare: async ({ cluster }) => void (services = await cluster.record('Service')),
});
let services;

const newTeam = () => Tenant.create(shared.cluster);
const tagOf = (team, name = 'web') => team.ip(name).tags[SERVICES_TAG];
const untilTag = (team, value, name) => until(() => tagOf(team, name) === value, { what: `the tag to be ${value}` });
const messageOn = (service) => conditionOf(service, 'reservedip.io/Bound').message;

describe('the tag', () => {
  test.concurrent('lists each Service that is served, however it claims, and keeps one that is deleted', async () => {
    const team = await newTeam();
    await servingNamed(team);
    expect(tagOf(team)).toBe('app');
    await team.expose('annotated', { claim: 'web', port: 81 });
    await untilTag(team, 'app,annotated');
    await team.expose('add-on', { port: 82, annotations: { [GROUP]: 'my-ips', [PIP_NAME]: team.ipName('web') } });
    await untilTag(team, 'app,annotated,add-on');

    await team.remove('Service', 'annotated');
    await team.reconciled('web');
    expect(tagOf(team)).toBe('app,annotated,add-on');
  });

  test.concurrent.each([
    ['its name is taken out', (team) => team.changeSpec('web', { serviceNames: [] })],
    ['its ReservedIP is deleted', (team) => team.remove('ReservedIP', 'web')],
  ])('loses a Service that leaves with consent after %s', async (_, dropClaim) => {
    const team = await newTeam();
    const address = await servingNamed(team);
    await dropClaim(team);
    await team.annotate('Service', 'app', { [CONSENT]: address });
    await untilTag(team, undefined);

    await team.remove('Service', 'app');
    expect(bindingOf(await team.expose('app'))).toEqual({});
  });

  test.concurrent('follows a Service whose annotation is changed to another ReservedIP', async () => {
    const team = await newTeam();
    await Promise.all([team.serving('web'), team.reserved('next')]);
    await team.annotate('Service', 'web', { [CLAIM]: 'next' });
    await Promise.all([untilTag(team, 'web', 'next'), untilTag(team, undefined, 'web')]);
  });

  test.concurrent('has as many as fit, makes room for one that is served, and is then left alone', async () => {
    const team = await newTeam();
    const names = [...'abcde'].map((letter) => letter.repeat(63));
    const address = await team.reserved('web', { serviceNames: names });
    for (const [index, name] of names.entries()) {
      await team.expose(name, { port: 80 + index });
      await team.untilShows(name, address);
      await untilTag(team, names.slice(0, Math.min(index + 1, 4)).join());
    }
    await team.remove('Service', names[1]);
    await untilTag(team, names.toSpliced(1, 1).join());

    const { writes } = watchAzure(shared.azure, shared.operator);
    await team.reconciled('web');
    expect(writes().filter(({ path }) => path.includes(team.namespace))).toEqual([]);
  });

  test.concurrent('is left out of an IP that has no room for it', async () => {
    const team = await newTeam();
    await team.reserved('web', { serviceNames: ['app'] });
    await team.untilReason('web', 'Protected', 'Locked');
    shared.azure.changeIP('my-ips', team.ipName('web'), ({ tags }) => {
      while (Object.keys(tags).length < 50) tags[`theirs-${Object.keys(tags).length}`] = 'x';
    });
    const { writes } = watchAzure(shared.azure, shared.operator);
    await team.expose('app');
    await team.untilReason('web', 'Bound', 'Bound');
    expect([tagOf(team), writes().filter(({ path }) => path.includes(team.namespace))]).toEqual([undefined, []]);
  });

  test.concurrent('that a policy refuses is reported, keeps no Service waiting, and is given up', async () => {
    const team = await newTeam();
    const isTagging = ({ path, body }) => path.includes(team.namespace) && !!body?.tags?.[SERVICES_TAG];
    const lift = shared.azure.fault({
      when: isTagging,
      times: Infinity,
      then: { status: 403, code: 'RequestDisallowedByPolicy' },
    });
    const { writes } = watchAzure(shared.azure, shared.operator);
    const refused = () => writes().filter(({ path, status }) => path.includes(team.namespace) && status === 403);
    await servingNamed(team);
    await until(async () =>
      (await team.events('web')).some(({ message }) => message.includes('Remembering its Services')),
    );
    for (let round = 0; round < 4; round++) await team.reconciled('web');
    expect(refused()).toHaveLength(3);
    lift();
  });
});

describe('a new Service that an address remembers', () => {
  async function comingBack(dropClaim) {
    const team = await newTeam();
    const address = await servingNamed(team);
    await dropClaim(team);
    await team.remove('Service', 'app');
    return { team, address };
  }
  const withoutName = (team) => team.changeSpec('web', { serviceNames: null });

  test.concurrent('is held by every replica if it is not named, and gets the address once it is', async () => {
    const { team, address } = await comingBack(withoutName);
    const dryRun = () => team.api.create(loadBalancer(team.namespace, 'app'), { dryRun: true });
    // Writes that overlap take connections of their own, and so reach both replicas.
    for (const answer of await Promise.all(Array.from({ length: 6 }, dryRun))) expect(bindingOf(answer)).toEqual(HELD);

    await team.expose('app');
    const message = messageOn(await team.untilServiceReason('app', 'AddressRemembered'));
    expect(message).toContain(`${address}. To get that back, add app to spec.serviceNames of ReservedIP web.`);
    expect(message).toContain(`${CONSENT}=${address}`);

    await nameAnHourLater(team, 'web', ['app']);
    await team.untilShows('app', address);
    expect(new Set(historyOf(services, team, 'app'))).toEqual(new Set(['', address]));
  });

  test.concurrent('is held if the ReservedIP is missing, and gets another address only with consent', async () => {
    const { team, address } = await comingBack((it) => it.remove('ReservedIP', 'web'));
    expect(bindingOf(await team.expose('app'))).toEqual(HELD);
    expect(messageOn(await team.untilServiceReason('app', 'AddressRemembered'))).toContain('apply ReservedIP web');

    await team.annotate('Service', 'app', { [CONSENT]: address });
    expect(await team.untilShows('app')).not.toContain(address);
    await untilTag(team, undefined);
  });

  test.concurrent('is not held once the address has been deleted', async () => {
    const team = await newTeam();
    await servingNamed(team, { reclaimPolicy: 'Delete' });
    await team.remove('Service', 'app');
    await team.remove('ReservedIP', 'web');
    const dryRun = () => team.api.create(loadBalancer(team.namespace, 'app'), { dryRun: true });
    for (const answer of await Promise.all(Array.from({ length: 6 }, dryRun))) expect(bindingOf(answer)).toEqual({});
  });

  test.concurrent('is not held if it is internal, asks for an IP of its own, or is in another namespace', async () => {
    const { team } = await comingBack(withoutName);
    const dryRun = ({ namespace }, options) =>
      team.api.create(loadBalancer(namespace, 'app', options), { dryRun: true });
    expect(bindingOf(await dryRun(team, { annotations: { [INTERNAL]: 'true' } }))).toEqual({});
    expect(bindingOf(await dryRun(team, { annotations: { [PIP_NAME]: 'mine' } }))).toEqual({ name: 'mine' });
    expect(bindingOf(await dryRun(await newTeam()))).toEqual({});
  });
});

test.concurrent(
  'a Service that was held while its address was being attached stays held without its claim',
  async () => {
    const team = await newTeam();
    const address = await team.reserved('web');
    await team.expose('app', { claim: 'absent' });
    // The cloud provider ends a sync that it had begun while the Service claimed web.
    const status = { loadBalancer: { ingress: [{ ip: address }] } };
    await team.api.patch('Service', team.key('app'), { status }, { subresource: 'status' });

    const path = `/api/v1/namespaces/${team.namespace}/services/app?dryRun=All`;
    const dryRun = () => team.api.request('PUT', path, { apiVersion: 'v1', ...loadBalancer(team.namespace, 'app') });
    // Writes that overlap reach both replicas.
    for (const answer of await Promise.all(Array.from({ length: 6 }, dryRun))) expect(bindingOf(answer)).toEqual(HELD);
    await team.annotate('Service', 'app', { [CLAIM]: null });
    expect(messageOn(await team.untilServiceReason('app', 'AddressRemembered'))).toContain(`${CONSENT}=${address}`);
    expect(bindingOf(await team.annotate('Service', 'app', { [CONSENT]: address }))).toEqual({});
  },
);

test('a Service that came back while the operator was down is warned, and returns unasked once it is named', async () => {
  const team = await newTeam();
  const address = await servingNamed(team);
  await team.changeSpec('web', { serviceNames: null });
  await team.remove('Service', 'app');
  await shared.operator.stop();
  await team.expose('app');
  const [stray] = await team.untilShows('app').finally(() => shared.operator.start());

  expect(addressesOf(await team.untilServiceReason('app', 'AddressRemembered'))).toEqual([stray]);
  await nameAnHourLater(team, 'web', ['app']);
  await team.untilShows('app', address);
});

test('a hold outlasts a restart of the operator while Azure does not answer, and still yields to consent', async () => {
  const team = await newTeam();
  const address = await servingNamed(team);
  await team.changeSpec('web', { serviceNames: null });
  await team.remove('Service', 'app');
  await team.expose('app');
  const held = await team.untilServiceReason('app', 'AddressRemembered');

  await shared.operator.stop();
  const isOperators = ({ principalID }) => principalID === shared.operator.principalID;
  const lift = shared.azure.fault({ when: isOperators, times: Infinity, then: { status: 503 } });
  try {
    await shared.operator.start();
    const touched = await team.annotate('Service', 'app', { [MARKER]: null });
    expect([bindingOf(touched), messageOn(touched)]).toEqual([HELD, messageOn(held)]);
    expect(historyOf(services, team, 'app').at(-1)).toBe('');
    expect(bindingOf(await team.annotate('Service', 'app', { [CONSENT]: address }))).toEqual({});
  } finally {
    lift();
    await shared.operator.stop();
    await shared.operator.start();
  }
});
