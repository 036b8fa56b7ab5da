import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer, type Server } from 'node:http';
import { setFlagsFromString } from 'node:v8';
import pRetry from 'p-retry';
import { collectDefaultMetrics } from 'prom-client';
import { messageOf } from '../api/finding.ts';
import { SIGN_IN_FAULT } from '../api/names.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { discoverFamilies } from '../binding/families.ts';
import type { Provider, ProviderContext } from '../binding/provider.ts';
import type { ClusterView } from '../binding/view.ts';
import { parseConfig } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import { KubeClient } from '../kube/client.ts';
import { Connection } from '../kube/connection.ts';
import { EventRecorder } from '../kube/events.ts';
import type { ConnectionOptions } from '../kube/kubeconfig.ts';
import { LeaderElection } from '../kube/leader-election.ts';
import { type Clock, systemClock } from '../runtime/clock.ts';
import { log, metrics, registry } from '../runtime/telemetry.ts';
import { CertificateKeeper } from './certificate.ts';
import { ClusterCache, type ControllerContext } from './context.ts';
import { lead } from './queues.ts';
import { ownCondition } from './reservation-status.ts';
import { createWebhookServer } from './webhook-server.ts';

/** Serves the webhook, and runs the controllers while this replica leads, until `signal` aborts. */
export async function operate(
  config: Config,
  connection: Connection,
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  const stopping = once(signal, 'abort');
  const kube = new KubeClient(connection);
  const annotations = (): Record<string, string | undefined> => ({
    [SIGN_IN_FAULT]: JSON.stringify(provider.signIn?.fault),
  });
  const election = new LeaderElection(kube, { ...config.installation, ...config.leaderElection, annotations }, clock);
  const { assertLeading } = election;
  const leaderKube = new KubeClient(connection, assertLeading);
  const cache = new ClusterCache(kube, clock);
  const { reservations, services, servicesShowing, listNaming } = cache;
  const provider = await createProvider(config, {
    kube: leaderKube,
    assertLeading,
    clock,
    reservations,
    services,
    servicesShowing,
  });

  let view: ClusterView | undefined = undefined;
  let leading: ControllerContext | undefined;
  const webhook = createWebhookServer(() => view, { provider, listNaming, clock });
  const certificate = new CertificateKeeper(kube, config, (pair) => webhook.setSecureContext(pair), clock);
  const status = createStatusServer({
    measure: () => measureState(leading),
    notReady: () => {
      if (signal.aborted) return 'stopping';
      if (!view) return 'reading the cluster';
      return certificate.ready ? undefined : 'waiting for a valid webhook certificate';
    },
  });
  const closers = [
    await serve(webhook, { host: config.bindAddress, port: config.webhook.port, key: 'webhook.port' }),
    await serve(status, { host: config.bindAddress, port: config.metrics.port, key: 'metrics.port' }),
  ];
  log.info({ provider: config.provider, classes: Object.keys(config.classes) }, 'starting');

  void certificate.start(signal);
  view = await Promise.race([readCluster(kube, cache, provider, signal), stopping.then(() => undefined)]);
  if (view) {
    const context = {
      config,
      clock,
      kube: leaderKube,
      cache,
      view,
      provider,
      listNaming,
      events: new EventRecorder(leaderKube, clock),
    };
    await election.run(async (term) => {
      leading = context;
      await lead(context, term).finally(() => (leading = undefined));
    }, signal);
  }
  await Promise.all(closers.map((close) => close()));
}

/** Only the chosen provider is imported, which keeps the other out of memory. */
async function createProvider(config: Config, context: ProviderContext): Promise<Provider> {
  return config.provider === 'azure'
    ? new (await import('../azure/provider.ts')).AzureProvider(config, context)
    : new (await import('../metallb/provider.ts')).MetalLBProvider(config, context);
}

async function readCluster(
  kube: KubeClient,
  cache: ClusterCache,
  provider: Provider,
  signal: AbortSignal,
): Promise<ClusterView> {
  const [families] = await Promise.all([
    pRetry(() => discoverFamilies(kube), {
      retries: Infinity,
      maxTimeout: 5000,
      onFailedAttempt: ({ error }) => log.warn({ error }, "reading the cluster's IP families failed; trying again"),
    }),
    cache.start(provider.rules, signal),
    provider.start(signal),
  ]);
  return { rules: provider.rules, families, reservations: cache.reservations, services: cache.services };
}

interface ListenOptions {
  host: string | undefined;
  port: number;
  /** The key of the configuration that sets the port. */
  key: string;
}

/** Starts the server. The function that it gives stops it, after the requests under way are answered. */
export async function serve(server: Server, { host, port, key }: ListenOptions): Promise<() => Promise<void>> {
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new Error(`Cannot listen on port ${port} (${messageOf(error)}). Change ${key} or bindAddress.`, {
      cause: error,
    });
  }
  return async () => {
    const closed = once(server.close(), 'close');
    const sweep = setInterval(() => server.closeIdleConnections(), 50);
    const deadline = setTimeout(() => server.closeAllConnections(), 5000);
    await closed;
    clearInterval(sweep);
    clearTimeout(deadline);
  };
}

interface StatusSources {
  /** Why this replica must get no admission requests yet, or undefined when it is ready. */
  notReady: () => string | undefined;
  /** Sets the gauges that describe the present state. */
  measure: () => void;
}

/** Serves `/healthz`, `/readyz` and `/metrics`. */
function createStatusServer({ notReady, measure }: StatusSources): Server {
  return createServer((request, response) => {
    const answer = (status: number, body: string, type = 'text/plain'): void => {
      response.writeHead(status, { 'content-type': type }).end(body);
    };
    switch (request.url?.split('?')[0]) {
      case '/healthz':
        return answer(200, 'ok\n');
      case '/readyz': {
        const why = notReady();
        return answer(why ? 503 : 200, `${why ?? 'ok'}\n`);
      }
      case '/metrics':
        measure();
        return void registry.metrics().then((body) => answer(200, body, registry.contentType));
      default:
        return answer(404, 'not found\n');
    }
  });
}

const ADDRESS_GAUGES = {
  unused: metrics.unusedAddress,
  leftBehind: metrics.leftBehindAddress,
  duplicates: metrics.duplicateAddress,
};

/** Sets the gauges that describe objects. Only the leader passes its context, so that no series is doubled. */
function measureState(context: ControllerContext | undefined): void {
  for (const gauge of [metrics.condition, metrics.servicePending, ...Object.values(ADDRESS_GAUGES)]) gauge.reset();
  if (!context) return;
  context.cache.reservations.all().forEach(measureReservation);
  context.cache.services.all().forEach(measureService);
  const addresses = context.provider.addressesOfNote();
  for (const [kind, gauge] of Object.entries(ADDRESS_GAUGES)) {
    addresses[kind as keyof typeof addresses]?.forEach((labels) => gauge.set({ ...labels }, 1));
  }
}

function measureReservation({ metadata: { namespace, name }, status }: ReservedIP): void {
  for (const { type, status: value, reason } of status?.conditions ?? []) {
    metrics.condition.set({ namespace, name, type, status: value, reason }, 1);
  }
}

function measureService(service: Service): void {
  const { namespace, name } = service.metadata;
  const condition = ownCondition(service);
  if (condition?.status === 'False') metrics.servicePending.set({ namespace, name, reason: condition.reason }, 1);
}

export interface RunOptions extends ConnectionOptions {
  config: string;
}

/** Runs the operator until SIGTERM or SIGINT. */
export async function run(options: RunOptions): Promise<void> {
  // V8 would otherwise let its heap grow to several times what is live.
  setFlagsFromString('--semi-space-growth-factor=1 --heap-growing-percent=20');
  const text = await readFile(options.config, 'utf8').catch((error: unknown) => {
    throw new Error(`Cannot read the file given as --config: ${messageOf(error)}`);
  });
  const config = parseConfig(text, options.config);
  log.level = config.logLevel;
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  // Node would exit, and with it the webhook, which fails closed.
  process.on('unhandledRejection', (error) => {
    log.error({ error }, 'work in the background failed');
    metrics.backgroundErrors.inc();
  });

  const stop = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => stop.abort());
  // The chart's HTTPS_PROXY is for Azure: no proxy can reach the API server's cluster IP.
  await operate(config, new Connection({ ...options, direct: true }), systemClock, stop.signal);
  log.info('stopped');
  // Reads that are still under way have nothing left to do.
  process.exit(0);
}
