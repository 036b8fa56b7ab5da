import { once } from 'node:events';
import pRetry from 'p-retry';
import { CertificateKeeper } from '../admission/certificate-keeper.ts';
import { createWebhookServer } from '../admission/server.ts';
import { SIGN_IN_FAULT } from '../api/names.ts';
import type { ClusterView } from '../binding/cluster-view.ts';
import { discoverFamilies } from '../binding/families.ts';
import type { Config } from '../config/schema.ts';
import { ClusterCache } from '../controller/cluster-cache.ts';
import type { ControllerContext } from '../controller/context.ts';
import { lead } from '../controller/lead.ts';
import { measureState } from '../controller/state-metrics.ts';
import { KubeClient } from '../kube/client.ts';
import type { Connection } from '../kube/connection.ts';
import { EventRecorder } from '../kube/events.ts';
import { LeaderElection } from '../kube/leader-election.ts';
import type { Provider } from '../provider-api/provider.ts';
import { createProvider } from '../providers/registry.ts';
import type { Clock } from '../runtime/clock.ts';
import { serve } from '../runtime/serve.ts';
import { log } from '../telemetry/log.ts';
import { createStatusServer } from '../telemetry/status-server.ts';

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
  const cache = new ClusterCache(kube);
  const { reservations, services, servicesShowing } = cache;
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
  const webhook = createWebhookServer(() => view, { provider, clock });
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
      events: new EventRecorder(leaderKube, clock),
    };
    await election.run(async (term) => {
      leading = context;
      await lead(context, term).finally(() => (leading = undefined));
    }, signal);
  }
  await Promise.all(closers.map((close) => close()));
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
