import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createHTTPServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { jest } from '@jest/globals';
import { KubeClient } from '../../../src/kube/client.ts';
import { Connection } from '../../../src/kube/connection.ts';
import { proxyFor } from '../../../src/kube/kubeconfig.ts';
import { NODES } from '../../../src/kube/resources.ts';
import { makeCertificate } from '../../sandbox/tls.ts';

let directory, server, kube, connections;

async function rotateCertificate() {
  const { certPem, keyPem } = await makeCertificate(crypto.randomUUID());
  writeFileSync(join(directory, 'ca.crt'), certPem);
  server.setSecureContext({ cert: certPem, key: keyPem });
}

function clientWith({ cluster, user = { token: 'unused' } } = {}) {
  const own = { server: `https://127.0.0.1:${server.address().port}`, 'certificate-authority': 'ca.crt' };
  const kubeconfig = join(directory, 'kubeconfig');
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      'current-context': 'test',
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      clusters: [{ name: 'test', cluster: cluster ?? own }],
      users: [{ name: 'test', user }],
    }),
  );
  return new KubeClient(new Connection({ kubeconfig }));
}

beforeEach(async () => {
  directory = mkdtempSync(join(tmpdir(), 'connection-'));
  connections = 0;
  server = createServer((request, response) => response.end('{"kind":"Node"}')).on('connection', () => connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await rotateCertificate();
  kube = clientWith();
});

afterEach(() => {
  jest.useRealTimers();
  jest.restoreAllMocks();
  server.close().closeAllConnections();
  rmSync(directory, { recursive: true });
});

test('requests in turn share one connection', async () => {
  for (let count = 0; count < 20; count++) await kube.get(NODES, 'a');
  expect(connections).toBe(1);
});

test('a plain HTTP server, such as kubectl proxy, is reached, and is sent no credentials', async () => {
  const proxy = createHTTPServer(({ headers }, response) => response.end(JSON.stringify({ kind: 'Node', headers })));
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const cluster = { server: `http://127.0.0.1:${proxy.address().port}` };
  const answer = await clientWith({ cluster, user: { token: 'secret' } })
    .get(NODES, 'a')
    .finally(() => proxy.close().closeAllConnections());
  expect(answer.kind).toBe('Node');
  expect(answer.headers).not.toHaveProperty('authorization');
});

test('a CA that is rotated on disk is picked up', async () => {
  await kube.get(NODES, 'a');
  await rotateCertificate();
  server.closeAllConnections();
  expect(await kube.get(NODES, 'a')).toEqual({ kind: 'Node' });
});

test("a credential plugin's prompt is shown once, and a person may take minutes to answer it", async () => {
  const [runs, answered] = ['runs', 'answered'].map((name) => join(directory, name));
  const plugin = `echo run >> '${runs}'; echo 'Enter the code ABC.' >&2
    until [ -e '${answered}' ]; do sleep 0.05; done; echo '{"status":{"token":"signed-in"}}'`;
  const prompted = new Promise((resolve) => jest.spyOn(process.stderr, 'write').mockImplementation(resolve));
  const tokens = [];
  server.on('request', ({ headers }) => tokens.push(headers.authorization));
  kube = clientWith({ user: { exec: { command: 'sh', args: ['-c', plugin] } } });

  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
  const reads = Promise.all([kube.get(NODES, 'a'), kube.get(NODES, 'b')]);
  expect(await prompted).toContain('Enter the code ABC.');
  jest.advanceTimersByTime(120_000);
  jest.useRealTimers();
  writeFileSync(answered, '');

  await reads;
  expect(tokens).toEqual(Array(2).fill('Bearer signed-in'));
  expect(readFileSync(runs, 'utf8')).toBe('run\n');
});

describe('a kubeconfig that kubectl reads', () => {
  const cluster = () => ({ server: `https://127.0.0.1:${server.address().port}`, 'certificate-authority': 'ca.crt' });
  const whole = (user = { token: 'right' }) => ({
    'current-context': 'blue',
    contexts: [{ name: 'blue', context: { cluster: 'aks', user: 'me' } }],
    clusters: [{ name: 'aks', cluster: cluster() }],
    users: [{ name: 'me', user }],
  });
  const asUTF16 = (config) => Buffer.from(`\ufeff${JSON.stringify(config)}`, 'utf16le');

  /** Lists the files in KUBECONFIG, and gives the token that the server is sent. An undefined one is missing. */
  async function tokenFrom(...files) {
    const paths = files.map((content, index) => {
      const path = join(directory, `config-${index}`);
      if (content !== undefined)
        writeFileSync(path, content.constructor === Object ? JSON.stringify(content) : content);
      return path;
    });
    jest.replaceProperty(process, 'env', { PATH: process.env.PATH, KUBECONFIG: paths.join(delimiter) });
    const sent = new Promise((resolve) => server.once('request', ({ headers }) => resolve(headers.authorization)));
    await new KubeClient(new Connection()).get(NODES, 'a');
    return (await sent).replace('Bearer ', '');
  }

  test.each([
    ['two files have the same names', () => [whole(), whole({ token: 'later' })]],
    ['one file is missing, and one is empty', () => [undefined, '', whole()]],
    [
      'only a later file has current-context',
      () => [{ ...whole(), 'current-context': '' }, { 'current-context': 'blue' }],
    ],
    [
      'unused entries are broken',
      () => [{ contexts: [{ name: 'old' }], clusters: [{ name: 'old', cluster: {} }], users: null }, whole()],
    ],
    ['it is UTF-16', () => [asUTF16(whole())]],
    ['it is big-endian UTF-16', () => [asUTF16(whole()).swap16()]],
  ])('is read when %s', async (_, files) => {
    expect(await tokenFrom(...files())).toBe('right');
  });

  test('can have its token in a file beside it', async () => {
    writeFileSync(join(directory, 'token'), 'right\n');
    expect(await tokenFrom(whole({ tokenFile: 'token' }))).toBe('right');
  });

  test('can name a plugin beside it, which is told of the cluster', async () => {
    const script = `#!/bin/sh\necho "{\\"status\\":{\\"token\\":\\"$(printf %s "$KUBERNETES_EXEC_INFO" | base64 -w0)\\"}}"`;
    writeFileSync(join(directory, 'plugin'), script, { mode: 0o755 });
    const apiVersion = 'client.authentication.k8s.io/v1';
    const token = await tokenFrom(whole({ exec: { apiVersion, command: './plugin', provideClusterInfo: true } }));
    expect(JSON.parse(atob(token))).toMatchObject({ apiVersion, spec: { cluster: { server: cluster().server } } });
  });

  test('has its hint shown when the plugin is missing', async () => {
    const exec = { command: 'no-such-plugin', installHint: 'Run az aks install-cli.' };
    await expect(tokenFrom(whole({ exec }))).rejects.toThrow(
      'no-such-plugin is not installed. Run az aks install-cli.',
    );
  });

  test('is named when it cannot be parsed, and is not quoted', async () => {
    const { message } = await tokenFrom('users:\n  - token: secret\n bad: [').catch((error) => error);
    expect(message).toContain(`Cannot read ${join(directory, 'config-0')} (`);
    expect(message).not.toContain('secret');
  });
});

describe('with HTTPS_PROXY', () => {
  test('requests go through one tunnel of the proxy', async () => {
    const tunnels = [];
    const proxy = createHTTPServer().on('connect', ({ url }, client) => {
      tunnels.push(url);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(connect(server.address().port, '127.0.0.1').on('error', () => client.destroy())).pipe(client);
    });
    await once(proxy.listen(0, '127.0.0.1').unref(), 'listening');
    jest.replaceProperty(process, 'env', { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}` });
    // Only this test's proxy knows the name, and the certificate is not for it.
    kube = clientWith({ cluster: { server: 'https://api.invalid:6443', 'insecure-skip-tls-verify': true } });

    for (const name of ['a', 'b']) expect(await kube.get(NODES, name)).toEqual({ kind: 'Node' });
    expect(tunnels).toEqual(['api.invalid:6443']);
    proxy.close();
  });

  test.each([
    ['https://api.example.com', '', true],
    ['https://api.example.com', 'other.com, ample.com', true],
    ['https://api.example.com', 'other.com, EXAMPLE.com', false],
    ['https://api.example.com', '.example.com', false],
    ['https://api.example.com', '*.example.com', false],
    ['https://example.com', '.example.com', true],
    ['https://api.example.com', 'example.com:443', false],
    ['https://api.example.com:6443', 'example.com:443', true],
    ['https://api.example.com', '*', false],
    ['https://api.example.com', '192.0.2.0/24', true],
    ['https://192.0.2.1:6443', '2001:db8::/32,192.0.2.0/24', false],
    ['https://192.0.2.1:6443', '2.1', true],
    ['https://[2001:db8::1]:6443', '2001:db8::1', false],
    ['https://localhost:6443', '', false],
    ['https://127.0.0.2:6443', '', false],
    ['https://[::1]:6443', '', false],
  ])('whether %s is proxied with NO_PROXY=%s is %s, as for kubectl', (url, no_proxy, isProxied) => {
    expect(proxyFor(url, { https_proxy: 'proxy:3128', no_proxy })).toBe(isProxied ? 'http://proxy:3128' : undefined);
  });
});
