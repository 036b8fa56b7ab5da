import { until } from '../sandbox/index.ts';
import { untilResyncs, watchAzure } from '../support/activity.js';
import { sharedInstallation } from '../support/installation.js';
import { ADDRESS, conditionOf, HELD, bindingOf, addressesOf, reservedIP } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({
  azure: { takenDnsLabels: ['taken'], denyByPolicy: (ip) => ip.tags?.forbidden === 'yes' },
  prepare: ({ azure }) => {
    const prefixID = azure.createPrefix('my-ips', 'block', '198.51.100.16/28');
    const inGroup = (settings) => ({ resourceGroup: 'my-ips', ...settings });
    const classes = {
      block: inGroup({ prefixID }),
      range: inGroup({ prefixID: azure.createPrefix('my-ips', 'range', '198.51.100.32/28') }),
      'no-block': inGroup({ prefixID: `${prefixID}-missing` }),
      tagged: inGroup({ tags: { Team: 'platform' }, nameTemplate: 'prod-{namespace}-{name}', lock: false }),
      private: inGroup({ namespaces: ['insiders'] }),
    };
    return { values: { resyncSeconds: 1, classes } };
  },
});

beforeAll(() => {
  const { azure, operator } = shared;
  azure.grant(operator.principalID, ['Microsoft.Network/publicIPPrefixes/join/action'], azure.groupID('my-ips'));
});

const newTenant = (name) => Tenant.create(shared.cluster, name);
const writesTo = (name) => shared.azure.requests.filter(({ write, path }) => write && path.includes(name));
const messageOf = (reservation, type) => conditionOf(reservation, type).message;

describe('a new address', () => {
  test.concurrent('is a static Standard IP with our tags and a lock, and the control plane is granted', async () => {
    const { azure, cluster } = shared;
    const team = await newTenant();
    const address = await team.reserved('web');
    const ip = team.ip('web');
    expect(ip).toMatchObject({
      sku: { name: 'Standard' },
      properties: { ipAddress: address, publicIPAllocationMethod: 'Static' },
    });
    expect(ip.zones).toBeUndefined();
    expect(ip.tags).toEqual({
      'reservedip-owner': team.key('web'),
      'reservedip-holder': cluster.aks.nodeResourceGroup.toLowerCase(),
      'reservedip-environment': 'production',
      'reservedip-since': expect.stringMatching(/^\d{4}-\d\d-\d\dT.*Z$/),
    });
    expect(azure.locks(ip.id)).toMatchObject([{ name: 'reserved-ip', properties: { level: 'CanNotDelete' } }]);
    expect(
      azure
        .assignments(azure.groupID('my-ips'))
        .filter(({ properties }) => properties.principalId === cluster.aks.principalID),
    ).toMatchObject([
      { properties: { roleDefinitionId: expect.stringContaining('4d97b98b-1d4f-4787-a291-c67834d212e7') } },
    ]);

    const reservation = await team.reservation('web');
    expect(reservation.metadata.annotations[ADDRESS]).toBe(address);
    expect(reservation.metadata.finalizers).toBeUndefined();
    expect(reservation.status.conditions.map(({ type, status, reason }) => [type, status, reason])).toEqual([
      ['Ready', 'True', 'Reserved'],
      ['Active', 'True', 'HeldHere'],
      ['Bound', 'False', 'Unclaimed'],
      ['Protected', 'True', 'Locked'],
    ]);
    await until(async () => (await team.events('web')).some(({ reason }) => reason === 'Reserved'));
  });

  test.concurrent('that is there at the first poll costs one write of the status', async () => {
    const team = await newTenant();
    await team.reserved('web');
    const isOurs = ({ namespace, subresource }) => namespace === team.namespace && subresource === 'status';
    await until(() => shared.cluster.writesBy(shared.operator.user).some(isOurs));
    expect(shared.cluster.writesBy(shared.operator.user).filter(isOurs)).toHaveLength(1);
  });

  test.concurrent('takes its label, tags, timeout and zones, and zones that Azure rewrites are no drift', async () => {
    const team = await newTenant();
    await team.reserved('web', {
      azure: { dnsLabel: 'shop', tags: { env: 'prod' }, idleTimeoutMinutes: 15, zones: ['1', '3'] },
    });
    expect(team.ip('web')).toMatchObject({
      zones: expect.arrayContaining(['1', '3']),
      tags: { env: 'prod' },
      properties: { idleTimeoutInMinutes: 15, dnsSettings: { domainNameLabel: 'shop' } },
    });
    expect((await team.reconciled('web')).status.fqdn).toBe('shop.westeurope.cloudapp.azure.com');
    expect(writesTo(team.namespace).map(({ kind }) => kind)).toEqual(['ip', 'lock']);
  });

  test.concurrent("comes from the class's prefix, and can be chosen there", async () => {
    const team = await newTenant();
    expect(await team.reserved('chosen', { className: 'block', address: '198.51.100.29' })).toBe('198.51.100.29');
    expect(await team.reserved('any', { className: 'block' })).toMatch(/^198\.51\.100\.(1[6-9]|2\d|3[01])$/);
  });

  test.concurrent("follows the class's template, tags and lock", async () => {
    const team = await newTenant();
    await team.reserved('web', { className: 'tagged', azure: { tags: { team: 'mine' } } });
    const ip = shared.azure.ip('my-ips', `prod-${team.namespace}-web`);
    expect(ip.tags.team).toBe('platform');
    expect(shared.azure.locks(ip.id)).toEqual([]);
    expect(conditionOf(await team.reservation('web'), 'Protected')).toBeUndefined();
  });

  test.concurrent('with the longest names gets an IP of its own', async () => {
    const team = await newTenant('n'.repeat(63));
    const addresses = await Promise.all(['a', 'b'].map((last) => team.serving(`${'x'.repeat(62)}${last}`)));
    expect(new Set(addresses).size).toBe(2);
  });
});

test('a new address that takes longer says that Azure is working on it', async () => {
  const { azure } = shared;
  const { operationMs } = azure.settings;
  const team = await newTenant();
  azure.settings.operationMs = Infinity;
  try {
    await team.api.create(reservedIP(team.namespace, 'web'));
    await team.untilReason('web', 'Ready', 'Provisioning');
  } finally {
    azure.settings.operationMs = operationMs;
    azure.finishOperations();
  }
  await team.untilReason('web', 'Ready', 'Reserved');
});

describe('a change', () => {
  test.concurrent('is made in place, and foreign tags and properties survive', async () => {
    const team = await newTenant();
    const address = await team.serving('web', { azure: { dnsLabel: 'before', tags: { env: 'test' } } });
    shared.azure.changeIP('my-ips', team.ipName('web'), (ip) => {
      ip.tags.billing = 'theirs';
      ip.properties.ddosSettings = { protectionMode: 'Enabled' };
    });
    const text = `"quoted" 'and' <b> & $(touch x) ü`;
    await team.changeSpec('web', { azure: { dnsLabel: null, tags: { env: text }, idleTimeoutMinutes: 20 } });
    await until(() => team.ip('web').properties.idleTimeoutInMinutes === 20);
    expect(team.ip('web')).toMatchObject({
      tags: { env: text, billing: 'theirs' },
      properties: {
        ipAddress: address,
        dnsSettings: { domainNameLabel: 'before' },
        ddosSettings: { protectionMode: 'Enabled' },
      },
    });
  });

  test.concurrent("that meets someone else's is made again on top of it", async () => {
    const team = await newTenant();
    await team.reserved('web');
    const meddle = () => shared.azure.changeIP('my-ips', team.ipName('web'), (ip) => (ip.tags.theirs = 'kept'));
    shared.azure.fault({
      when: ({ method, path }) => method === 'PUT' && path.endsWith(team.ipName('web')),
      then: { before: meddle },
    });
    await team.changeSpec('web', { azure: { tags: { ours: 'set' } } });
    await until(() => team.ip('web').tags.ours);
    expect(team.ip('web').tags.theirs).toBe('kept');
  });

  test.concurrent('made in Azure to a tag or the lock is put right at the next resync', async () => {
    const { azure } = shared;
    const team = await newTenant();
    await team.reserved('web', { azure: { tags: { env: 'prod' } } });
    const { id } = team.ip('web');
    await azure.call('admin', 'DELETE', azure.locks(id)[0].id);
    azure.changeIP('my-ips', team.ipName('web'), (ip) => delete ip.tags.env);
    await until(() => team.ip('web').tags.env === 'prod' && azure.locks(id).length === 1);
  });
});

describe('a change that Azure will not make', () => {
  test.concurrent('leaves the address in use, and says why', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    await team.changeSpec('web', { azure: { dnsLabel: 'taken' } });
    const { status } = await team.untilReason('web', 'Reconciling', 'DNSLabelTaken');
    expect(status.summary).toBe('DNSLabelTaken');
    await team.expose('web', { claim: 'web' });
    await team.untilShows('web', address);

    await team.changeSpec('web', { azure: { dnsLabel: team.namespace } });
    await until(async () => (await team.reservation('web')).status.summary === 'Bound');
  });

  test.concurrent("does not keep a new cluster from a dead one's address", async () => {
    const team = await newTenant();
    const tags = {
      'reservedip-owner': team.key('web'),
      'reservedip-holder': 'mc_deleted',
      'reservedip-environment': 'production',
    };
    const { properties } = shared.azure.createIP('my-ips', team.ipName('web'), { tags });
    expect(await team.serving('web', { azure: { dnsLabel: 'taken' } })).toBe(properties.ipAddress);
    expect(team.ip('web').tags['reservedip-holder']).toBe(shared.cluster.aks.nodeResourceGroup.toLowerCase());
  });
});

describe('an address that is lost', () => {
  test.concurrent('is not created again, and a new Service is held', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    shared.azure.destroyIP('my-ips', team.ipName('web'));
    const lost = await team.untilReason('web', 'Stalled', 'AddressLost');
    expect(lost.status.address).toBe(address);

    await team.expose('web', { claim: 'web' });
    expect(bindingOf(await team.untilServiceReason('web', 'AddressLost'))).toEqual(HELD);
    await team.reconciled('web');
    expect(team.ip('web')).toBeUndefined();

    await team.remove('ReservedIP', 'web');
    const fresh = await team.reserved('web');
    expect(fresh).not.toBe(address);
    await team.untilShows('web', fresh);
  });

  test.concurrent('is not replaced by an IP of the same name and tags', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    const { tags } = team.ip('web');
    shared.azure.destroyIP('my-ips', team.ipName('web'));
    const other = shared.azure.createIP('my-ips', team.ipName('web'), { tags }).properties.ipAddress;
    await team.untilReason('web', 'Ready', 'AddressLost');
    await team.expose('web', { claim: 'web' });
    const reservation = await team.reconciled('web');
    expect(reservation.status.address).toBe(address);
    expect(messageOf(reservation, 'Ready')).toContain(other);
    expect(bindingOf(await team.service('web'))).toEqual(HELD);
    expect(addressesOf(await team.service('web'))).toEqual([]);
  });

  test.concurrent.each([
    ['its annotation, after a restore', {}, { annotations: { [ADDRESS]: '192.0.2.77' } }],
    ['spec.address', { address: '192.0.2.77' }, {}],
  ])('is known from %s', async (_, spec, metadata) => {
    const team = await newTenant();
    await team.reserve('web', spec, metadata);
    await team.untilReason('web', 'Stalled', 'AddressLost');
    expect(writesTo(team.namespace)).toEqual([]);
  });
});

describe('an IP that exists', () => {
  const owned = (team, more) => ({ 'reservedip-owner': team.key('web'), ...more });

  test.concurrent('is taken by its owner tag, under any name', async () => {
    const team = await newTenant();
    const name = `Legacy-${team.namespace}`;
    const { properties } = shared.azure.createIP('my-ips', name, { tags: owned(team) });
    expect(await team.serving('web', { azure: { name: name.toUpperCase() }, address: properties.ipAddress })).toBe(
      properties.ipAddress,
    );
    expect(bindingOf(await team.service('web')).name).toBe(name);
  });

  test.concurrent.each([
    ['NotOwned', 'reserved-ip import', () => ({})],
    ['NotOwned', 'belongs to other/web', () => ({ tags: { 'reservedip-owner': 'other/web' } })],
    ['CloudProviderOwned', 'k8s-azure-service', (team) => ({ tags: owned(team, { 'k8s-azure-service': 'a/b' }) })],
    ['CloudProviderOwned', 'the tag service', (team) => ({ tags: owned(team, { service: 'web' }) })],
    ['UnusableIP', 'Basic', (team) => ({ tags: owned(team), sku: 'Basic' })],
    ['UnusableIP', 'StandardV2', (team) => ({ tags: owned(team), sku: 'StandardV2' })],
    ['UnusableIP', 'eastus', (team) => ({ tags: owned(team), location: 'eastus' })],
    ['UnusableIP', 'ipFamily: IPv6', (team) => ({ tags: owned(team), family: 'IPv6' })],
  ])('is refused as %s (%s), untouched even by Delete', async (reason, text, options) => {
    const team = await newTenant();
    const before = shared.azure.createIP('my-ips', team.ipName('web'), options(team));
    await team.reserve('web', { reclaimPolicy: 'Delete' });
    const refused = await team.untilReason('web', 'Stalled', reason);
    expect(messageOf(refused, 'Ready')).toContain(text);
    expect(refused.status.address).toBeUndefined();
    await team.remove('ReservedIP', 'web');
    expect(team.ip('web')).toEqual(before);
  });

  test.concurrent('with another address than spec.address is refused', async () => {
    const team = await newTenant();
    shared.azure.createIP('my-ips', team.ipName('web'), { tags: owned(team) });
    await team.reserve('web', { address: '192.0.2.200' });
    await team.untilReason('web', 'Stalled', 'AddressMismatch');
  });
});

test.concurrent.each([
  ['ClassNotFound', { className: 'constructor' }, 'block, default'],
  ['NamespaceNotAllowed', { className: 'private' }, 'classes.private.namespaces'],
  ['IPNotFound', { azure: { name: 'no-such-ip' } }, 'never creates'],
  ['DNSLabelTaken', { azure: { dnsLabel: 'taken' } }, 'spec.azure.dnsLabel'],
  ['PolicyDenied', { azure: { tags: { forbidden: 'yes' } } }, 'Meet the policy'],
  ['PrefixNotFound', { className: 'no-block' }, 'prefixID'],
])('%s stalls, names the next step, and creates nothing', async (reason, spec, text) => {
  const team = await newTenant();
  await team.reserve('web', spec);
  expect(messageOf(await team.untilReason('web', 'Stalled', reason), 'Stalled')).toContain(text);
  expect(team.ip('web')).toBeUndefined();
});

test.concurrent('a stalled reservation recovers when its spec is mended', async () => {
  const team = await newTenant();
  await team.reserve('web', { azure: { dnsLabel: 'taken' } });
  await team.untilReason('web', 'Stalled', 'DNSLabelTaken');
  await team.changeSpec('web', { azure: { dnsLabel: 'free-label' } });
  expect(conditionOf(await team.untilReason('web', 'Ready', 'Reserved'), 'Stalled')).toBeUndefined();
});

test.concurrent('a namespace that the class lists may use it', async () => {
  const team = await newTenant('insiders');
  expect(await team.reserved('web', { className: 'private' })).toBe(team.ip('web').properties.ipAddress);
});

describe('an IP of a prefix that is deleted in Azure', () => {
  async function deleted(spec) {
    const team = await newTenant();
    const address = await team.reserved('web', { className: 'range', ...spec });
    await team.untilReason('web', 'Protected', 'Locked');
    shared.azure.destroyIP('my-ips', team.ipName('web'));
    return { team, address };
  }

  test.concurrent('is drawn again if its address is pinned, with a warning', async () => {
    const { team, address } = await deleted({ address: '198.51.100.46' });
    const event = await until(async () =>
      (await team.events('web')).find(({ message }) => message.includes('had been deleted')),
    );
    expect([event.type, team.ip('web').properties.ipAddress]).toEqual(['Warning', address]);
    await until(() => shared.azure.locks(team.ip('web').id).length === 1);
  });

  test.concurrent('is drawn again once it is pinned as the message says', async () => {
    const { team, address } = await deleted();
    const lost = await team.untilReason('web', 'Stalled', 'AddressLost');
    expect([conditionOf(lost, 'Stalled').fix, team.ip('web')]).toEqual([
      expect.stringContaining(`Set spec.address to ${address}`),
      undefined,
    ]);
    await team.changeSpec('web', { address });
    await team.untilReason('web', 'Ready', 'Reserved');
    expect(team.ip('web').properties.ipAddress).toBe(address);
  });

  test.concurrent('is lost if something else has its address by then', async () => {
    const { team, address } = await deleted({ address: '198.51.100.45' });
    shared.azure.createGroup('elsewhere');
    shared.azure.createIP('elsewhere', 'quicker', { address });
    expect(messageOf(await team.untilReason('web', 'Stalled', 'AddressLost'), 'Stalled')).toContain(
      'did not give it again',
    );
    expect(team.ip('web')).toBeUndefined();
  });
});

describe('deleting a ReservedIP', () => {
  test.concurrent('under Retain keeps the IP and its lock, and the same file finds it again', async () => {
    const team = await newTenant();
    const address = await team.reserved('web');
    await team.remove('ReservedIP', 'web');
    await untilResyncs(shared.azure, shared.operator);
    expect(shared.azure.locks(team.ip('web').id)).toHaveLength(1);
    expect(await team.reserved('web')).toBe(address);
  });

  test.concurrent('under Delete waits for its Service, takes no new one, then deletes the IP', async () => {
    const team = await newTenant();
    const address = await team.serving('web', { reclaimPolicy: 'Delete' });
    expect(shared.azure.locks(team.ip('web').id)).toEqual([]);
    await team.api.delete('ReservedIP', team.key('web'));
    await team.untilReason('web', 'Reconciling', 'StillAttached');
    await team.expose('late', { claim: 'web', port: 443 });
    expect(bindingOf(await team.untilServiceReason('late', 'ReservationTerminating'))).toEqual(HELD);
    expect(shared.cluster.cloudController.servedAddresses(team.key('web'))).toEqual([address]);

    await team.remove('Service', 'web');
    await team.untilGone('ReservedIP', 'web');
    expect(team.ip('web')).toBeUndefined();
  });

  test.concurrent('that was once retained removes our lock, but never another', async () => {
    const { azure } = shared;
    const team = await newTenant();
    await team.reserved('web');
    const theirs = `${team.ip('web').id}/providers/Microsoft.Authorization/locks/audit`;
    await azure.call('admin', 'PUT', theirs, { properties: { level: 'CanNotDelete' } });
    await team.changeSpec('web', { reclaimPolicy: 'Delete' });
    await until(async () => (await team.reservation('web')).metadata.finalizers);
    await team.api.delete('ReservedIP', team.key('web'));
    await team.untilReason('web', 'Stalled', 'ScopeLocked');
    expect(azure.locks(team.ip('web').id).map(({ name }) => name)).toContain('audit');

    await azure.call('admin', 'DELETE', theirs);
    await team.untilGone('ReservedIP', 'web');
    expect(team.ip('web')).toBeUndefined();
  });

  test.concurrent('leaves an IP that a NAT gateway uses, and Retain lets the object go', async () => {
    const team = await newTenant();
    await team.reserved('web', { reclaimPolicy: 'Delete' });
    const gateway = `${shared.azure.groupID('network')}/providers/Microsoft.Network/natGateways/outbound`;
    shared.azure.attach(team.ip('web').id, gateway);
    await team.api.delete('ReservedIP', team.key('web'));
    expect(messageOf(await team.untilReason('web', 'Reconciling', 'StillAttached'), 'Reconciling')).toContain(gateway);

    await team.changeSpec('web', { reclaimPolicy: 'Retain' });
    await team.untilGone('ReservedIP', 'web');
    expect(team.ip('web')).toBeDefined();
  });

  test.concurrent('under Delete leaves an IP that has come back with another address', async () => {
    const team = await newTenant();
    await team.reserved('web', { reclaimPolicy: 'Delete' });
    const { tags } = team.ip('web');
    shared.azure.destroyIP('my-ips', team.ipName('web'));
    const other = shared.azure.createIP('my-ips', team.ipName('web'), { tags });
    await team.remove('ReservedIP', 'web');
    expect(team.ip('web')).toEqual(other);
  });
});

describe('a fault in Azure', () => {
  const onWrite = (team, then) =>
    shared.azure.fault({ when: ({ method, path }) => method === 'PUT' && path.endsWith(team.ipName('web')), then });
  const creations = (team) =>
    shared.azure.history.filter(({ what, id }) => what === 'created' && id.includes(team.namespace));

  test.concurrent.each([
    ['lostReply'],
    ['failedOperation'],
    [{ status: 504, code: 'GatewayTimeout' }],
    [{ status: 429, code: 'RetryableError' }],
    [{ status: 409, code: 'AnotherOperationInProgress' }],
  ])('(%j) while creating ends in one address', async (effect) => {
    const team = await newTenant();
    onWrite(team, effect);
    expect(await team.reserved('web')).toBe(team.ip('web').properties.ipAddress);
    expect(team.ip('web').properties.provisioningState).toBe('Succeeded');
    expect(creations(team)).toHaveLength(1);
  });

  test('that empties the list is not taken for a lost address', async () => {
    const { azure, operator } = shared;
    const team = await newTenant();
    await team.serving('web');
    const { versions } = await shared.cluster.record('ReservedIP');
    const { writes } = watchAzure(azure, operator);
    const mend = azure.fault({
      when: ({ kind, principalID }) => kind === 'ipList' && principalID === operator.principalID,
      times: Infinity,
      then: 'staleList',
    });
    await untilResyncs(azure, operator);
    mend();
    expect(versions.filter(({ metadata }) => metadata.namespace === team.namespace)).toHaveLength(1);
    expect(writes().filter(({ path }) => path.includes(team.namespace))).toEqual([]);
  });
});

test('a lock that Azure refuses for one IP holds up no other', async () => {
  const team = await Tenant.create(shared.cluster);
  const remove = shared.azure.fault({
    when: ({ kind, write, path }) => kind === 'lock' && write && path.includes(team.ipName('refused')),
    times: Infinity,
    then: { status: 404, code: 'ResourceNotFound' },
  });
  await team.reserve('refused');
  await team.untilReason('refused', 'Protected', 'AzureRefused');
  await team.reserve('other');
  await team.untilReason('other', 'Protected', 'Locked');
  expect(shared.azure.locks(team.ip('other').id)).toHaveLength(1);
  remove();
});
