import { Sandbox } from '../sandbox/index.ts';
import { PROGRAM } from '../sandbox/paths.ts';

let sandbox;
beforeAll(async () => (sandbox = await Sandbox.start({ azure: false })));
afterAll(() => sandbox?.stop());

const VALID = 'environment: production\nclasses: {default: {resourceGroup: my-ips}}';
/** Names a port of this machine on which nothing listens. Every run below stops before it would connect. */
const KUBECONFIG = JSON.stringify({
  'current-context': 'test',
  contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  clusters: [{ name: 'test', cluster: { server: 'https://127.0.0.1:1' } }],
  users: [{ name: 'test', user: { token: 'unused' } }],
});

function run(config) {
  const file = sandbox.host.write(`${crypto.randomUUID()}.yaml`, config);
  const env = { KUBECONFIG: sandbox.host.write('kubeconfig', KUBECONFIG) };
  return sandbox.cli(['run', '--config', file], { env, allowFailure: true });
}

test.each([
  [`${VALID}\nresync: 5`, 'resync: unknown key; remove it or check its spelling'],
  ['classes: {default: {}}', 'classes.default.resourceGroup: must be the name of a resource group'],
  ['classes: [', 'is not valid YAML'],
  [VALID, 'No Azure credential is set'],
])('the configuration %j stops it at once: %s', async (config, message) => {
  const { status, stderr } = await run(config);
  expect(status).toBe(1);
  expect(stderr).toContain(message);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test('a missing file is named', async () => {
  const { status, stderr } = await sandbox.cli(['run', '--config', 'absent.yaml'], { allowFailure: true });
  expect([status, stderr]).toEqual([1, expect.stringContaining('absent.yaml')]);
});

test('a Node that is too old stops it, with the version that it needs', async () => {
  const pretend = `data:text/javascript,Object.defineProperty(process.versions,'node',{value:'22.1.0'})`;
  const { status, stderr } = await sandbox.host.run(process.execPath, ['--import', pretend, PROGRAM, '--help'], {
    allowFailure: true,
  });
  expect([status, stderr]).toEqual([1, expect.stringContaining('needs Node.js 24 or newer, and this is 22.1.0')]);
});
