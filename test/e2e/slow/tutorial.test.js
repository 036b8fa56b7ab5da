// Types the commands of the manual's own pages, so that neither they nor the output that the pages show can go stale.
import { readFileSync } from 'node:fs';
import { Sandbox, until } from '../../sandbox/index.ts';
import { loadBalancer, reservedIP } from '../../support/manifests.js';
import { Reader } from '../../support/manual.js';
import { asYAML, runPlan } from '../../support/plan.js';
import { Tenant } from '../../support/tenant.js';

const TIMEOUT_MS = 400_000;
const CLUSTER = { group: 'my-clusters', cloudController: { cacheMs: 500 } };
const SERVICES = ['api', 'web'];

let sandbox;
beforeEach(async () => void (sandbox = await Sandbox.start()));
afterEach(() => sandbox?.stop());

/** Someone who has the cluster blue, and a repository with two Services. */
async function readerWithCluster(moreObjects = []) {
  const reader = await Reader.start(sandbox, CLUSTER);
  reader.use(await sandbox.createCluster({ name: 'blue', ...CLUSTER }));
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
  const services = SERVICES.map((name) => loadBalancer('shop', name, { selector: { app: 'shop' } }));
  sandbox.host.write('my-manifests/0-shop.yaml', asYAML([namespace, ...moreObjects, ...services]));
  sandbox.host.write('.gitconfig', '[user]\nname = Reader\nemail = reader@example.com\n');
  await reader.type('git init ~/my-manifests');
  return reader;
}

async function addressesIn(cluster) {
  const shop = new Tenant(cluster, 'shop');
  return (await Promise.all(SERVICES.map((name) => shop.untilShows(name)))).flat();
}

const servedBy = ({ cloudController }) => SERVICES.flatMap((name) => cloudController.servedAddresses(`shop/${name}`));

test(
  'the tutorial protects a running cluster, and its rebuild needs no new grant to work',
  async () => {
    const { azure } = sandbox;
    const reader = await readerWithCluster();
    await reader.type('kubectl apply -f ~/my-manifests');
    await until(() => reader.cluster.runPod({ namespace: 'shop', name: 'app', labels: { app: 'shop' } }));
    await reader.type(
      `kubectl wait endpointslices --all -n shop --for=jsonpath='{.endpoints[0].conditions.ready}'=true`,
    );
    const addresses = await addressesIn(reader.cluster);

    await reader.follow('start/aks.md');
    const { spec } = await reader.cluster.api.get('Deployment', 'reserved-ip/reserved-ip');
    expect(spec.template.spec.containers[0].image).toBe(readFileSync(reader.path('built-image'), 'utf8'));
    expect(await reader.type('git -C ~/my-manifests ls-files')).toBe('addresses.yaml\n');

    azure.settings.propagationMs = Infinity;
    await reader.follow('tasks/rebuild.md');
    expect([reader.cluster.name, servedBy(reader.cluster)]).toEqual(['green', addresses]);
    expect(await runPlan(sandbox)).toMatchObject({ ok: true, grantWait: null });
  },
  TIMEOUT_MS,
);

test(
  "a cluster with a new identity waits for its grant, and one with the identity from plan's advice does not",
  async () => {
    const { azure } = sandbox;
    const reader = await readerWithCluster(SERVICES.map((name) => reservedIP('shop', name, { serviceNames: [name] })));
    const build = async (name, identityID) => {
      await reader.cluster.delete();
      reader.use(await sandbox.createCluster({ name, identityID }));
      await reader.cluster.install();
      await reader.type('kubectl apply -f ~/my-manifests');
      return new Tenant(reader.cluster, 'shop');
    };
    await reader.cluster.install();
    await reader.type('kubectl apply -f ~/my-manifests');
    await reader.type('kubectl wait reservedips --all -n shop --for=condition=Bound');
    const addresses = await addressesIn(reader.cluster);
    await reader.type((await runPlan(sandbox)).grantWait.commands.join('\n'));
    const identityID = (await reader.type('az identity show -g my-ips -n production-cluster --query id')).trim();

    azure.settings.propagationMs = Infinity;
    await (await build('waits')).untilReason('web', 'Bound', 'GrantPropagating');
    expect(servedBy(reader.cluster)).toEqual([]);

    await build('ready', identityID);
    expect(await addressesIn(reader.cluster)).toEqual(addresses);
  },
  TIMEOUT_MS,
);

test(
  'two environments serve the same files side by side, and each is rebuilt while the other serves',
  async () => {
    const { azure } = sandbox;
    const page = 'tasks/blue-green.md';
    const reader = await readerWithCluster(SERVICES.map((name) => reservedIP('shop', name, { serviceNames: [name] })));
    const blue = reader.cluster;
    await blue.install();
    await reader.type('IMAGE=myregistry.azurecr.io/reserved-ip\nREPO=~/my-manifests\nkubectl apply -f "$REPO"');
    await reader.type('kubectl wait reservedips --all -n shop --for=condition=Bound');
    const ofBlue = await addressesIn(blue);
    const expectUndisturbed = async (cluster, addresses, work) => {
      const earlier = azure.history.length;
      await work();
      expect(azure.history.slice(earlier).filter(({ address }) => addresses.includes(address))).toEqual([]);
      expect(servedBy(cluster)).toEqual(addresses);
    };
    const buildGreen = async () => {
      reader.use(await sandbox.createCluster({ name: 'green', ...CLUSTER }));
      await reader.follow(page, '1. Give green an environment of its own');
      return servedBy(reader.cluster);
    };

    let ofGreen;
    await expectUndisturbed(blue, ofBlue, async () => {
      ofGreen = await buildGreen();
      await reader.follow(page, '2. Have partners allow both sets');
      expect(new Set([...ofBlue, ...ofGreen]).size).toBe(2 * SERVICES.length);
      await reader.cluster.delete();
      expect(await buildGreen()).toEqual(ofGreen);
    });

    await expectUndisturbed(reader.cluster, ofGreen, async () => {
      await blue.delete();
      reader.use(await sandbox.createCluster({ name: 'next-blue' }));
      await reader.cluster.install();
      await reader.type('kubectl apply -f "$REPO"');
      expect(await addressesIn(reader.cluster)).toEqual(ofBlue);
    });
  },
  TIMEOUT_MS,
);
