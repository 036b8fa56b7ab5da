import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createHTTPServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { KubeClient } from '../../../src/kube/client.ts';
import { Connection, proxyFor } from '../../../src/kube/connection.ts';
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
