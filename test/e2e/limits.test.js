import { until } from '../sandbox/index.ts';
import { sharedInstallation } from '../support/installation.js';
import { largeReservation, largeService, PLACES } from '../support/large-objects.js';
import { CLAIM, conditionOf, MARKER } from '../support/manifests.js';
import { JUNK, webhookCaller } from '../support/reviews.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({ cluster: { controllerManager: false } });

let team, send;
beforeEach(async () => {
  team = await Tenant.create(shared.cluster);
  send = await webhookCaller(shared.cluster, shared.operator);
});

const messageOf = (service) => conditionOf(service, 'reservedip.io/Bound').message;

describe('the webhook', () => {
  test.each([
    ['objects', { 'transfer-encoding': 'chunked' }],
    ['objects', {}],
    ['nesting', {}],
  ])('refuses a body of too many %s, sent with %j', async (kind, headers) => {
    expect(await send(JUNK[kind](7_500_000), headers)).toEqual({
      status: 413,
      message: expect.stringContaining('at most 500000 JSON values'),
    });
  });

  test('tells whoever writes a Service that is too large', async () => {
    // The API server spends six bytes on each of these.
    const written = team.expose('web', { claim: 'web', loadBalancerIP: '<'.repeat(1_450_000) });
    await expect(written).rejects.toThrow('with its old version it can have at most 8 MiB');
  });

  test('drops a sender that stalls, and admits a change to the largest of Services behind it and a flood', async () => {
    await team.api.create(largeService(team.namespace, 'web', 'labels', { bytes: 1_400_000, claim: 'one' }));
    const stalled = send('[', { 'content-length': 7_500_000 }).catch(({ code }) => code);
    const body = Buffer.from(JUNK.objects(7_500_000));
    const flood = Promise.all(Array.from({ length: 5 }, () => send(body)));
    const { metadata } = await team.annotate('Service', 'web', { [CLAIM]: 'another', [MARKER]: null });
    expect(metadata.annotations[MARKER]).toBe('held');
    expect((await flood).map(({ status }) => status)).toEqual(Array(5).fill(413));
    expect(await stalled).toBe('ECONNRESET');
  });
});

test('a Service with a long list of ranges is served, and warned only of what is wrong at its far end', async () => {
  const key = 'service.beta.kubernetes.io/azure-allowed-ip-ranges';
  const ranges = Array.from({ length: 250 }, (_, index) => `198.51.${index}.0/24`).join();
  const address = await team.serving('web', {}, { annotations: { [key]: ranges } });
  expect(messageOf(await team.service('web'))).toBe(`The Service is served on ${address}.`);
  await team.annotate('Service', 'web', { [key]: `${ranges},nonsense` });
  await until(async () => expect(messageOf(await team.service('web'))).toContain('leaves out the bad range') ?? true);
});

test('the last of many ports is kept from a sharer', async () => {
  await team.reserved('web');
  const { ports } = PLACES.ports('web', 5000);
  await team.expose('first', { claim: 'web', ports });
  await team.untilServiceReason('first', 'Bound');
  await team.expose('second', { claim: 'web', port: ports.at(-1).port });
  await team.untilServiceReason('second', 'PortConflict');
});

test('a Service with too many labels for allowedServices is told so', async () => {
  await team.reserved('web', { allowedServices: { matchLabels: { a: 'b' } } });
  await team.expose('web', { claim: 'web', labels: { ...PLACES.labels('web', 5000).labels, a: 'b' } });
  expect(messageOf(await team.untilServiceReason('web', 'ServiceNotAllowed'))).toContain('too many labels');
});

test('a large ReservedIP gets its address and gives it up, and loses nothing that the cache leaves out', async () => {
  const manifest = largeReservation(team.namespace, 'web', { reclaimPolicy: 'Delete' });
  await team.api.create(manifest);
  const { metadata } = await team.untilReason('web', 'Ready', 'Reserved');
  const { labels, annotations, finalizers } = manifest.metadata;
  expect(metadata).toMatchObject({ labels, annotations, finalizers: [...finalizers, 'reservedip.io/release'] });

  await team.api.delete('ReservedIP', team.key('web'));
  await until(async () => (await team.reservation('web')).metadata.finalizers.length === finalizers.length);
  expect((await team.reservation('web')).metadata.finalizers).toEqual(finalizers);
  expect(team.ip('web')).toBeUndefined();
});
