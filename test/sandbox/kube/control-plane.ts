import { generateKeyPair, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Child, Host } from '../host/host.ts';
import { LOOPBACK } from '../host/ports.ts';
import { makeCertificate } from '../tls.ts';
import { until } from '../until.ts';
import { Api } from './api.ts';
import { kubeconfigFor, type Context } from './kubeconfig.ts';

const USERS = ['admin', 'kube-controller-manager', 'cloud-controller-manager', 'metallb'] as const;
type User = (typeof USERS)[number];

const CONTROLLERS = 'namespace,garbagecollector,serviceaccount,clusterrole-aggregation,endpointslice';

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['system:apiserver'] },
    { level: 'Metadata', verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'] },
  ],
};

interface AuditEntry {
  verb: string;
  user: { username: string };
  objectRef?: { resource: string; subresource?: string; namespace?: string; name?: string };
  responseStatus?: { code: number };
  requestReceivedTimestamp: string;
  annotations?: Record<string, string>;
}

// Fewer collections make the API server start sooner. Unbounded, they let the benchmark's large objects fill the machine.
const GO_ENV = { GOGC: '400', GOMEMLIMIT: String(Math.floor(totalmem() / 3)) };

function flags(values: Record<string, string | number | boolean>) {
  return Object.entries(values).map(([name, value]) => `--${name}=${value}`);
}

/** A real etcd, kube-apiserver and kube-controller-manager on loopback. */
export class ControlPlane {
  /** Signs ServiceAccount tokens. Its URL is only ever compared, never fetched. */
  readonly issuer = { url: `https://oidc.invalid/${randomUUID()}/`, publicKeyPem: '' };
  /** The folder of this cluster's files, below the host's directory. */
  readonly folder = `cluster-${randomUUID()}`;
  port = 0;
  ca = '';
  readonly #host: Host;
  readonly #secret = randomUUID();
  readonly #clients = new Map<User, Api>();
  readonly #children: Child[] = [];
  #apiServer?: Child;
  #controllerManager?: Child;
  #apiServerArgs: string[] = [];

  constructor(host: Host) {
    this.#host = host;
  }

  async start({ dualStack, controllerManager }: { dualStack: boolean; controllerManager: boolean }) {
    const etcdURL = await this.#startEtcd();
    this.port = await this.#host.ports.claim();
    this.#apiServerArgs = flags({
      ...(await this.#credentialFlags()),
      'etcd-servers': etcdURL,
      'bind-address': LOOPBACK,
      'advertise-address': LOOPBACK,
      'secure-port': this.port,
      'authorization-mode': 'RBAC',
      'service-cluster-ip-range': dualStack ? '10.0.0.0/16,fd00:10::/108' : '10.0.0.0/16',
      'service-node-port-range': '30000-60000',
      'audit-policy-file': this.#write('audit-policy.json', JSON.stringify(AUDIT_POLICY)),
      'audit-log-path': this.#path('audit.log'),
      'audit-log-maxsize': 100_000,
      // No kubelet runs to make a Node ready or to mount a token.
      'disable-admission-plugins': 'ServiceAccount,TaintNodesByCondition',
      'enable-priority-and-fairness': false,
      'endpoint-reconciler-type': 'none',
      // These two leave the API server no cluster IP and no Node address to dial.
      'enable-aggregator-routing': true,
      'kubelet-preferred-address-types': 'ExternalDNS',
    });
    await this.startApiServer();
    if (controllerManager) this.#startControllerManager();
  }

  context(name: string, user: User = 'admin'): Context {
    return { name, url: this.#url, ca: this.ca, user: { token: this.#token(user) } };
  }

  client(user: User) {
    const client =
      this.#clients.get(user) ?? new Api({ url: this.#url, ca: this.ca, token: this.#token(user), userAgent: user });
    this.#clients.set(user, client);
    return client;
  }

  writesBy(user: string) {
    return this.#auditEntriesWith(user)
      .filter((entry) => entry.user.username === user)
      .map(({ verb, objectRef, responseStatus }) => {
        const { resource, subresource, namespace, name } = objectRef ?? {};
        return { verb, resource, subresource, namespace, name, status: responseStatus?.code };
      });
  }

  wentUnreviewed(serviceKey: string, since: number) {
    return this.#auditEntriesWith('failed-open.mutation.webhook').some(
      ({ objectRef, requestReceivedTimestamp }) =>
        `${objectRef?.namespace}/${objectRef?.name}` === serviceKey && Date.parse(requestReceivedTimestamp) >= since,
    );
  }

  #auditEntriesWith(text: string) {
    // The piece after the last line break may be half written.
    const lines = readFileSync(this.#path('audit.log'), 'utf8').split('\n').slice(0, -1);
    return lines.filter((line) => line.includes(text)).map((line) => JSON.parse(line) as AuditEntry);
  }

  async startApiServer() {
    const apiServer = (this.#apiServer = this.#spawn('kube-apiserver', this.#apiServerArgs));
    const api = this.client('admin');
    const dead = () => this.#children.find((child) => !child.running);
    await until(async () => dead() ?? ((await api.request('GET', '/readyz')) && api.get('Service', 'kubernetes')), {
      what: `kube-apiserver (pid ${apiServer.process.pid}) to be ready`,
      timeoutMs: 120_000,
    });
    const failed = dead();
    if (failed) throw new Error(`${failed.process.spawnfile} exited:\n${failed.stderr.slice(-2000)}`);
    this.#controllerManager?.process.kill('SIGCONT');
  }

  async stopApiServer() {
    const apiServer = this.#apiServer;
    if (!apiServer) return;
    // A server that is not ready lists no custom kinds, so the namespace controller would take a namespace with
    // ReservedIPs for empty, and leave them with none. A real control plane's load balancer keeps clients off such a server.
    this.#controllerManager?.process.kill('SIGSTOP');
    this.#apiServer = undefined;
    this.#children.splice(this.#children.indexOf(apiServer), 1);
    await apiServer.end();
    for (const client of this.#clients.values()) client.disconnect();
  }

  async stop() {
    await Promise.all([this.stopApiServer(), ...this.#children.map((child) => child.end())]);
  }

  async #startEtcd() {
    const clientURL = `http://${LOOPBACK}:${await this.#host.ports.claim()}`;
    const peerURL = `http://${LOOPBACK}:${await this.#host.ports.claim()}`;
    const args = flags({
      'data-dir': this.#path('etcd'),
      'listen-client-urls': clientURL,
      'advertise-client-urls': clientURL,
      'listen-peer-urls': peerURL,
      'initial-advertise-peer-urls': peerURL,
      'initial-cluster': `default=${peerURL}`,
      'heartbeat-interval': 20,
      'election-timeout': 100,
      'unsafe-no-fsync': true,
      logger: 'zap',
      'log-level': 'error',
    });
    this.#spawn('etcd', args);
    return clientURL;
  }

  async #credentialFlags() {
    const { certPem, keyPem } = await makeCertificate('kube-apiserver');
    const { publicKey, privateKey } = await promisify(generateKeyPair)('rsa', {
      modulusLength: 2048,
      publicKeyEncoding: { type: 'spki', format: 'pem' },
      privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    });
    this.ca = certPem;
    this.issuer.publicKeyPem = publicKey;
    const tokens = USERS.map((user) => `${this.#token(user)},${user},${user},system:masters\n`);
    return {
      'tls-cert-file': this.#write('serving.crt', certPem),
      'tls-private-key-file': this.#write('serving.key', keyPem),
      'token-auth-file': this.#write('tokens.csv', tokens.join('')),
      'service-account-issuer': this.issuer.url,
      'service-account-key-file': this.#write('issuer.pub', publicKey),
      'service-account-signing-key-file': this.#write('issuer.key', privateKey),
    };
  }

  #startControllerManager() {
    const kubeconfig = kubeconfigFor([this.context('local', 'kube-controller-manager')]);
    const args = flags({
      kubeconfig: this.#write('controller-manager.kubeconfig', kubeconfig),
      controllers: CONTROLLERS,
      'secure-port': 0,
      'leader-elect': false,
      'kube-api-qps': 500,
      'kube-api-burst': 1000,
    });
    this.#controllerManager = this.#spawn('kube-controller-manager', args);
  }

  #spawn(program: string, args: string[]) {
    const child = this.#host.spawn(program, args, { env: GO_ENV });
    this.#children.push(child);
    return child;
  }

  get #url() {
    return `https://${LOOPBACK}:${this.port}`;
  }

  #token(user: User) {
    return `${user}-${this.#secret}`;
  }

  #path(name: string) {
    return join(this.#host.directory, this.folder, name);
  }

  #write(name: string, content: string) {
    return this.#host.write(join(this.folder, name), content);
  }
}
