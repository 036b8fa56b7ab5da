import { readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { until } from '../../sandbox/until.ts';
import { serviceOfGateway } from '../../support/gateway.js';
import { sharedInstallation } from '../../support/installation.js';
import { addressesOf, loadBalancer } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const GATEWAY = new URL('../../../examples/nginx-to-gateway/gateway.yaml', import.meta.url);
const CONTROLLER = 'ingress-nginx-controller';
const PORTS = [
  { name: 'http', port: 80 },
  { name: 'https', port: 443 },
];

const shared = sharedInstallation({ cluster: { cloudController: { cacheMs: 500 } } });

const run = async (...args) => (await shared.sandbox.cli([...args, '--yes'], { cluster: shared.cluster })).stdout;
const apply = (input) => shared.cluster.kubectl(['apply', '--filename', '-'], { input });

/** Whether the load balancer has a rule for port 80 on this address. */
function answersOn(address) {
  const { azure, cluster } = shared;
  const frontend = azure.ips().find(({ properties }) => properties.ipAddress === address).properties.ipConfiguration;
  const rules = azure.loadBalancer(cluster.aks.nodeResourceGroup, 'kubernetes').properties.loadBalancingRules;
  return rules.some(
    ({ properties }) =>
      properties.frontendPort === 80 &&
      properties.frontendIPConfiguration.id.toLowerCase() === frontend?.id.toLowerCase(),
  );
}

/** Each time from now on that the address does not answer, with the writes of the load balancer that it took to end. */
function watchGaps(address) {
  const gaps = [];
  let open;
  shared.azure.onAnswer(({ kind, write }) => {
    if (kind !== 'loadBalancer' || !write) return;
    if (open) Object.assign(open, { writes: open.writes + 1, ms: performance.now() - open.since });
    if (answersOn(address)) open = undefined;
    else if (!open) gaps.push((open = { since: performance.now(), writes: 0 }));
  });
  return gaps;
}

async function giveAddressTo(tenant, name, address, file) {
  const printed = await run('import', address, '--as', tenant.key(name));
  await apply(file ?? printed);
  await tenant.untilReason(name, 'Ready', 'Reserved');
}

test('a Gateway in another namespace takes the address that AKS made for ingress-nginx, and gives it back', async () => {
  const nginx = await Tenant.create(shared.cluster, 'ingress-nginx');
  await nginx.api.create(loadBalancer(nginx.namespace, CONTROLLER, { ports: PORTS }));
  const [address] = await nginx.untilShows(CONTROLLER);
  const gaps = watchGaps(address);

  const firstFile = await run('adopt', `service/${CONTROLLER}`, '-n', nginx.namespace, '--settle', '1');
  await apply(firstFile);

  const gateway = await Tenant.create(shared.cluster, 'gateway');
  const { name } = (await gateway.api.create(serviceOfGateway(parse(await readFile(GATEWAY, 'utf8'))))).metadata;
  await gateway.untilServiceReason(name, 'ReservationNotFound');

  await giveAddressTo(gateway, 'ingress', address);
  await gateway.untilServiceReason(name, 'PortConflict');
  await nginx.untilReason(CONTROLLER, 'Ready', 'NotOwned');
  await nginx.remove('ReservedIP', CONTROLLER);
  expect(addressesOf(await gateway.service(name))).toEqual([]);
  expect(gaps).toEqual([]);

  await nginx.api.patch('Service', nginx.key(CONTROLLER), { spec: { type: 'ClusterIP' } });
  await gateway.untilReason('ingress', 'Bound', 'Bound');
  await gateway.untilShows(name, address);
  expect(gaps).toMatchObject([{ writes: 1 }]);

  await giveAddressTo(nginx, CONTROLLER, address, firstFile);
  await nginx.api.patch('Service', nginx.key(CONTROLLER), { spec: { type: 'LoadBalancer' } });
  await nginx.untilServiceReason(CONTROLLER, 'PortConflict');
  expect(gaps).toHaveLength(1);
  await gateway.remove('Service', name);
  await nginx.untilShows(CONTROLLER, address);
  await until(() => answersOn(address));
  expect(gaps).toMatchObject([{ writes: 1 }, { writes: 1 }]);

  const [there, back] = gaps.map(({ ms }) => Math.round(ms));
  process.stderr.write(`With Azure simulated, the gap was ${there} ms to the Gateway and ${back} ms back.\n`);
}, 600_000);
