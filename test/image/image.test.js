// `npm run test:image`. Builds the Dockerfile with buildah, and runs the chart's Pod from that image under runc.
import { spawnSync } from 'node:child_process';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { Sandbox, until } from '../sandbox/index.ts';
import { Tenant } from '../support/tenant.js';
import { baseImageNames, buildImage } from './build.js';
import { Pod } from './pod.js';

let sandbox;
let image;
const pods = [];

function requireRootAndPrograms() {
  const missing = ['buildah', 'runc'].filter((program) => spawnSync(program, ['--version']).error);
  if (missing.length > 0) throw new Error(`This needs ${missing.join(' and ')}: apt-get install ${missing.join(' ')}`);
  if (process.getuid() !== 0)
    throw new Error('This needs root: sudo --preserve-env env "PATH=$PATH" npm run test:image');
}

async function clusterWithPod(name) {
  const { ports } = sandbox.host;
  const cluster = await sandbox.createCluster({ name });
  const port = await ports.claim();
  const values = { webhook: { port, url: `https://127.0.0.1:${port}` }, metrics: { port: await ports.claim() } };
  await cluster.install({ start: false, values });
  const pod = new Pod(cluster);
  pods.push(pod);
  await pod.start(image);
  return { cluster, pod };
}

beforeAll(async () => {
  requireRootAndPrograms();
  process.stderr.write(
    `Nothing is pulled. ${(await baseImageNames()).join(' and ')} are stand-ins, made of this machine's C library and Node ${process.version}.\n` +
      "No kubelet runs: the test turns the chart's Pod into a runc container on this machine's network. Azure is simulated.\n",
  );
  sandbox = await Sandbox.start();
  image = await buildImage(sandbox.host);
}, 900_000);

afterAll(async () => {
  await Promise.all(pods.map((pod) => pod.remove()));
  await sandbox?.stop();
});

test('the image holds the bundle and the licences, and names a user who is not root', async () => {
  const files = await readdir(join(image.root, 'app'), { recursive: true });
  expect(files.sort()).toEqual(['LICENSE', 'THIRD-PARTY-NOTICES.txt', 'reserved-ip.mjs']);
  expect(image.config.User).toBe('65532:65532');
});

test("the kernel holds the running operator to the chart's restrictions", async () => {
  const { cluster, pod } = await clusterWithPod('restricted');
  const status = (await pod.proc('status')).split('\n').map((line) => line.split(/:\s+/));
  expect(Object.fromEntries(status)).toMatchObject({
    Uid: expect.stringMatching(/^(65532\s*){4}$/),
    CapBnd: '0000000000000000',
    NoNewPrivs: '1',
    Seccomp: '2',
  });
  expect(await pod.proc('mounts')).toMatch(/^\S+ \/ \S+ ro,/m);
  expect(await pod.stop()).toBe(0);
  await cluster.delete();
});

test('an address that a container reserved and bound comes back in a new cluster', async () => {
  const addresses = [];
  for (const name of ['blue', 'green']) {
    const { cluster, pod } = await clusterWithPod(name);
    const tenant = await Tenant.create(cluster, 'shop');
    await tenant.reserved('web');
    await until(() => tenant.expose('web', { claim: 'web' }), { what: 'the API server to trust the webhook' });
    await tenant.untilReason('web', 'Bound', 'Bound');
    addresses.push(...(await tenant.untilShows('web')));
    expect({ status: await pod.stop(), stderr: pod.stderr }).toEqual({ status: 0, stderr: '' });
    await cluster.delete();
  }
  const { ipAddress } = sandbox.azure.ip('my-ips', 'shop_web').properties;
  expect(addresses).toEqual([ipAddress, ipAddress]);
}, 400_000);
