// Files and names as people save and type them. Azure ignores letter case, but its cloud provider does not always.
import { once } from 'node:events';
import { stringify } from 'yaml';
import { until } from '../../sandbox/until.ts';
import { untilResyncs, watchAzure } from '../../support/activity.js';
import { savedOnWindows } from '../../support/chart.js';
import { sharedInstallation } from '../../support/installation.js';
import { bindingOf, conditionOf, loadBalancer, reservedIP } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const shared = sharedInstallation({
  prepare: ({ azure, cluster: { aks } }) => {
    azure.createGroup('My-IPs');
    const settings = {
      subscriptionID: azure.subscriptionID.toUpperCase(),
      location: azure.location.toUpperCase(),
      nodeResourceGroup: aks.nodeResourceGroup.toUpperCase(),
      clusterID: aks.id.toUpperCase(),
      principalID: aks.principalID.toUpperCase(),
    };
    const classes = { default: { resourceGroup: 'MY-ips' }, other: { resourceGroup: 'my-IPS' } };
    return { values: { resyncSeconds: 1, azure: settings, classes } };
  },
});

test.concurrent('a configuration with every Azure name in another case serves and locks an address', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const address = await tenant.serving('web', { className: 'other' });
  expect(tenant.ip('web').properties.ipAddress).toBe(address);
  await tenant.untilReason('web', 'Protected', 'Locked');
});

test.concurrent("an IP is found whatever the case of its name and tags, and bound in Azure's spelling", async () => {
  const { azure, cluster } = shared;
  const tenant = await Tenant.create(cluster);
  const tags = {
    'ReservedIP-Owner': tenant.key('web').toUpperCase(),
    'RESERVEDIP-HOLDER': cluster.aks.nodeResourceGroup.toLowerCase(),
  };
  const { ipAddress } = azure.createIP('My-IPs', 'Legacy-IP', { tags }).properties;

  expect(await tenant.serving('web', { azure: { name: 'LEGACY-ip' } })).toBe(ipAddress);
  expect(bindingOf(await tenant.service('web')).name).toBe('Legacy-IP');
  await tenant.untilReason('web', 'Protected', 'Locked');
});

test.concurrent('a manifest saved on Windows, with spaces in its claim, gets both addresses', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const { namespace } = tenant;
  const objects = [
    reservedIP(namespace, 'v4'),
    reservedIP(namespace, 'v6', { ipFamily: 'IPv6' }),
    loadBalancer(namespace, 'web', { claim: ' v4,  v6 ', ipFamilyPolicy: 'RequireDualStack' }),
  ];
  const input = savedOnWindows(objects.map((object) => stringify(object)).join('---\n'));
  await shared.cluster.kubectl(['apply', '--filename', '-'], { input });
  const bound = await Promise.all(['v4', 'v6'].map((name) => tenant.untilReason(name, 'Bound', 'Bound')));
  await tenant.untilShows('web', ...bound.map(({ status }) => status.address));
});

test('the spellings cause no second grant and no repeated write', async () => {
  const { azure, cluster, operator } = shared;
  const tenant = await Tenant.create(cluster);
  for (const className of ['default', 'other']) await tenant.serving(className, { className });
  const isOurs = ({ properties }) => properties.principalId.toLowerCase() === cluster.aks.principalID;
  expect(azure.assignments(azure.groupID('my-ips')).filter(isOurs)).toHaveLength(1);

  const isLocked = (reservation) => conditionOf(reservation, 'Protected')?.status === 'True';
  await until(async () => (await cluster.api.list('ReservedIP')).every(isLocked));
  const { writes } = watchAzure(azure, operator);
  await untilResyncs(azure, operator, 3);
  expect(writes()).toEqual([]);
});

test('the operator runs on a configuration saved on Windows', async () => {
  const { azure, cluster, operator, sandbox } = shared;
  await operator.stop();
  const { config } = operator;
  const text = stringify({
    ...config,
    webhook: { ...config.webhook, port: await sandbox.host.ports.claim() },
    metrics: { port: await sandbox.host.ports.claim() },
  });
  const child = sandbox.spawnCli(['run', '--config', cluster.write('windows.yaml', savedOnWindows(text))], { cluster });
  const exited = once(child, 'exit');

  try {
    const tenant = await Tenant.create(cluster);
    const address = await tenant.reserved('web');
    expect(azure.ip('my-ips', tenant.ipName('web')).properties.ipAddress).toBe(address);
  } finally {
    child.kill();
    await exited;
    await operator.start();
  }
});
