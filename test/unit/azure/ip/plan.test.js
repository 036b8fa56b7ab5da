import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { planIP } from '../../../../src/azure/ip/plan.ts';
import { planRelease } from '../../../../src/azure/ip/release.ts';
import { ADDRESS, loadBalancer, reservedIP } from '../../../support/manifests.js';
import { check, mostly } from '../../../support/property-check.js';

const STEPS = ['create', 'update', 'wait', 'refuse', 'none'];
const HERE = 'mc_blue';
const [OURS, OTHER] = ['203.0.113.1', '203.0.113.2'];
const frontendIn = (group) =>
  `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/loadBalancers/kubernetes/frontendIPConfigurations/f`;

const gatewayIn = (group) => `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/natGateways/out`;

const withoutUnset = (object) => JSON.parse(JSON.stringify(object));
const sometimes = (...values) => fc.constantFrom(undefined, ...values);
const tagsFrom = (...keys) =>
  fc
    .uniqueArray(fc.tuple(fc.constantFrom(...keys), fc.string({ maxLength: 3 })), {
      selector: ([key]) => key.toLowerCase(),
      maxLength: 2,
    })
    .map(Object.fromEntries);

const reservations = fc
  .record({
    spec: fc.record({
      ipFamily: mostly('IPv4', 'IPv6'),
      reclaimPolicy: fc.constantFrom('Delete', 'Retain'),
      address: mostly(undefined, OURS, OTHER),
      azure: fc.record({
        name: mostly(undefined, 'shop_web'),
        tags: tagsFrom('team', 'Team', 'env'),
        dnsLabel: mostly(undefined, 'shop', 'old'),
        idleTimeoutMinutes: mostly(undefined, 4, 20),
      }),
    }),
    known: sometimes(OURS, OURS, OTHER),
    isRestored: fc.boolean(),
  })
  .map(({ spec, known, isRestored }) =>
    withoutUnset({
      ...reservedIP('shop', 'web', spec, { annotations: { [ADDRESS]: known } }),
      status: { address: isRestored ? undefined : known },
    }),
  );

const ips = fc
  .record({
    ipAddress: mostly(OURS, OTHER, undefined),
    provisioningState: mostly('Succeeded', 'Failed', 'Updating', 'Deleting'),
    sku: mostly({ name: 'Standard', tier: 'Regional' }, { name: 'Basic' }),
    zones: sometimes(['1'], ['3', '1', '2']),
    idleTimeoutInMinutes: fc.constantFrom(4, 30),
    dnsSettings: sometimes({ domainNameLabel: 'old', fqdn: 'old.example', reverseFqdn: 'mail.example' }),
    ddosSettings: sometimes({ protectionMode: 'Enabled' }),
    ipTags: sometimes([{ ipTagType: 'RoutingPreference', tag: 'Internet' }]),
    use: mostly(
      {},
      { ipConfiguration: { id: frontendIn('MC_Blue') } },
      { ipConfiguration: { id: frontendIn('mc_green') } },
      ...['mc_blue', 'mc_green', 'network'].map((group) => ({ natGateway: { id: gatewayIn(group) } })),
    ),
    foreignTags: tagsFrom('TEAM', 'cost', 'Billing'),
    ownTags: fc.record({
      'reservedip-owner': mostly('shop/web', 'Shop/Web', 'mail/web', undefined),
      'reservedip-holder': fc.constantFrom(HERE, 'MC_Blue', 'mc_green', 'mc_green', undefined),
      'reservedip-environment': mostly('production', undefined, undefined, 'Production', 'staging'),
      'reservedip-since': mostly('2029-01-01T00:00:00.000Z', undefined),
      'k8s-azure-service': mostly(undefined, undefined, 'shop/web'),
    }),
  })
  .map(({ use, foreignTags, ownTags, ...properties }) =>
    withoutUnset({
      ...stored({ location: 'westeurope', publicIPAllocationMethod: 'Static', publicIPAddressVersion: 'IPv4' }),
      ...properties,
      ...use,
      tags: { ...foreignTags, ...ownTags },
    }),
  );

const situations = fc
  .record({
    reservation: reservations,
    ip: fc.option(ips, { nil: undefined, freq: 6 }),
    settings: fc.record({
      tags: tagsFrom('env', 'ENV', 'policy'),
      prefixID: mostly(undefined, 'a-prefix'),
      create: mostly(true, false),
    }),
    holder: fc.constantFrom('alive', 'deleting', 'gone', 'unreadable'),
    environment: fc.constant('production'),
    users: mostly([], [loadBalancer('shop', 'web')]),
  })
  .map((situation) => ({
    ...situation,
    holder: holderOf(situation.ip) === 'mc_green' ? situation.holder : undefined,
    clusterInfo: { location: 'westeurope', nodeResourceGroup: HERE },
    outbound: { isOnManagedGateway: situation.ip?.natGateway?.id.includes('/mc_') },
    location: { group: 'my-ips', name: 'shop_web' },
    owned: situation.ip ? [situation.ip] : [],
    retained: [],
    now: new Date('2030-01-01'),
  }));

/** The IP once Azure has carried out a PUT. */
function stored(body) {
  const { dnsSettings } = body;
  return withoutUnset({
    ipAddress: OURS,
    ...withoutUnset(body),
    id: '/subscriptions/s/resourceGroups/my-ips/providers/Microsoft.Network/publicIPAddresses/shop_web',
    name: 'shop_web',
    etag: 'an-etag',
    provisioningState: 'Succeeded',
    dnsSettings: dnsSettings && { ...dnsSettings, fqdn: `${dnsSettings.domainNameLabel}.example` },
  });
}

const holderOf = (ip) => ip?.tags['reservedip-holder']?.toLowerCase();
const isOwned = (ip) => ip.tags['reservedip-owner']?.toLowerCase() === 'shop/web';
const environmentOf = (ip) => ip.tags['reservedip-environment']?.toLowerCase();
const knownAddressOf = ({ metadata }) => metadata.annotations[ADDRESS];

describe('planIP', () => {
  const checkPlans = (cases, holds) => check(situations, cases, (it, reach) => holds(planIP(it), it, reach));

  const isPinnedInPrefix = ({ reservation, settings }) =>
    !!settings.prefixID && !reservation.spec.azure.name && reservation.spec.address === knownAddressOf(reservation);

  test('never deletes, and creates only an absent IP that is not imported, and never with a second address', async () => {
    await checkPlans([...STEPS, 'drawn again'], ({ step, body }, situation, reach) => {
      const { ip, reservation, settings } = situation;
      reach(step);
      assert(STEPS.includes(step));
      if (step !== 'create') return;
      assert(settings.create && !ip && !reservation.spec.azure.name);
      assert(!reservation.spec.address || settings.prefixID);
      if (!knownAddressOf(reservation)) return;
      reach('drawn again');
      assert(isPinnedInPrefix(situation));
      assert.deepEqual([body.ipAddress, body.publicIPPrefix.id], [knownAddressOf(reservation), settings.prefixID]);
    });
  });

  test('says AddressLost when the known address is gone or differs', async () => {
    await checkPlans(['gone', 'differs'], (plan, situation, reach) => {
      const { ip, reservation } = situation;
      const known = knownAddressOf(reservation);
      if (!known || (ip ? [known, undefined].includes(ip.ipAddress) : isPinnedInPrefix(situation))) return;
      reach(ip ? 'differs' : 'gone');
      assert.equal(plan.finding?.reason, 'AddressLost');
    });
  });

  test("uses only an IP with its own owner tag, and without the cloud provider's", async () => {
    await checkPlans(['not owned', "the cloud provider's"], ({ step }, { ip }, reach) => {
      if (!ip || (isOwned(ip) && !ip.tags['k8s-azure-service'])) return;
      reach(isOwned(ip) ? "the cloud provider's" : 'not owned');
      assert.equal(step, 'refuse');
    });
  });

  test('lets a cluster write or bind only if it holds the IP, or may take it over', async () => {
    const cases = ['holder', 'no holder', 'gone', 'alive', 'deleting', 'unreadable', 'in use elsewhere'];
    await checkPlans(cases, (plan, { ip, holder, environment }, reach) => {
      if (!ip || plan.step === 'refuse') return;
      const isHolder = holderOf(ip) === HERE;
      const isElsewhere = Boolean((ip.natGateway ?? ip.ipConfiguration)?.id.includes('mc_green'));
      const other = isElsewhere ? 'in use elsewhere' : (holder ?? 'no holder');
      reach(isHolder ? 'holder' : other);
      const mayTake = !isElsewhere && (!holder || (holder === 'gone' && environmentOf(ip) === environment));
      if (plan.step === 'update') assert(isHolder || mayTake);
      if (plan.isHolder) assert(isHolder);
      if (plan.active?.severity === 'good') assert(isHolder && !isElsewhere);
    });
  });

  test('refuses an IP of another environment whoever holds it, and tags with its own each that it holds', async () => {
    await checkPlans(['another', 'tagged'], (plan, { ip, environment }, reach) => {
      if (ip && ![undefined, environment].includes(environmentOf(ip))) {
        reach('another');
        assert.equal(plan.step, 'refuse');
      }
      const held = plan.isHolder ? ip : plan.body;
      if (!held) return;
      reach('tagged');
      assert.equal(environmentOf(held), environment);
    });
  });

  test('waits only for an operation that is under way', async () => {
    await checkPlans(['wait'], ({ step }, { ip }, reach) => {
      if (step !== 'wait') return;
      reach(step);
      assert(['Updating', 'Deleting'].includes(ip.provisioningState));
    });
  });

  test('keeps the etag and every tag and property that the spec does not set', async () => {
    await checkPlans(['update'], ({ step, body }, { ip, reservation, settings }, reach) => {
      if (step !== 'update') return;
      reach(step);
      const { tags, dnsLabel, idleTimeoutMinutes } = reservation.spec.azure;
      const setKeys = Object.keys({ ...tags, ...settings.tags, 'reservedip-holder': '' }).map((key) =>
        key.toLowerCase(),
      );
      for (const [key, value] of Object.entries(ip.tags)) {
        assert(setKeys.includes(key.toLowerCase()) ? key in body.tags : body.tags[key] === value, key);
      }
      assert.equal(new Set(Object.keys(body.tags).map((key) => key.toLowerCase())).size, Object.keys(body.tags).length);
      const changeable = {
        tags: null,
        ...(dnsLabel && { dnsSettings: null }),
        ...(idleTimeoutMinutes && { idleTimeoutInMinutes: null }),
      };
      assert.deepEqual({ ...body, ...changeable }, { ...ip, ...changeable });
      assert.equal(body.dnsSettings?.reverseFqdn, ip.dnsSettings?.reverseFqdn);
    });
  });

  test('has nothing left to do once its write is applied', async () => {
    await checkPlans(['create', 'update'], ({ step, body }, situation, reach) => {
      if (!body) return;
      reach(step);
      const ip = stored({ ipAddress: situation.reservation.spec.address, ...withoutUnset(body) });
      const next = planIP({ ...situation, ip, holder: undefined, now: new Date('2031-01-01') });
      assert.deepEqual([next.step, next.isHolder], ['none', true]);
    });
  });
});

describe('planRelease', () => {
  const checkPlans = (cases, holds) =>
    check(situations, cases, (it, reach) =>
      holds(
        planRelease(it.reservation, it.users, it.ip, { nodeResourceGroup: HERE, environment: it.environment }),
        it,
        reach,
      ),
    );

  test('lets a Retain object go at once, and deletes nothing', async () => {
    await checkPlans(['Retain'], ({ step }, { reservation }, reach) => {
      if (reservation.spec.reclaimPolicy !== 'Retain') return;
      reach('Retain');
      assert.equal(step, 'done');
    });
  });

  test('deletes only its own idle IP, with the expected address, on the cluster that has it', async () => {
    await checkPlans(
      ['delete', 'blocked', 'wait', 'done'],
      ({ step }, { ip, reservation, users, environment }, reach) => {
        reach(step);
        if (step === 'done') return;
        assert(isOwned(ip) && holderOf(ip) === HERE);
        assert([undefined, environment].includes(environmentOf(ip)));
        if (step !== 'delete') return;
        assert.deepEqual(users, []);
        assert(!ip.ipConfiguration && !ip.natGateway && ['Succeeded', 'Failed'].includes(ip.provisioningState));
        for (const expected of [knownAddressOf(reservation), reservation.spec.address]) {
          assert(!expected || !ip.ipAddress || expected === ip.ipAddress);
        }
      },
    );
  });
});
