// Proves a rebuild before it is done. The provider says what each ReservedIP would get, `NewCluster` says what each
// Service would, and `Judge` holds that against every address that there is now. It only reads.
import { setFlagsFromString } from 'node:v8';
import { messageOf } from '../../api/finding.ts';
import { byAge, keyOf, type KubeObject } from '../../api/object.ts';
import { manifestOf, namedKeys, type ReservedIP } from '../../api/reserved-ip.ts';
import { type ClusterFamilies, discoverFamilies } from '../../binding/families.ts';
import { whyClassIsClosed } from '../../config/classes.ts';
import { checkFlag, readInstalledConfig, withAzureFlags } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { listReservations } from '../../kube/resources.ts';
import { chartNotInstalled, clientFor, type Installation, installationOf } from '../shared/installation.ts';
import { printData } from '../shared/output.ts';
import { warn } from '../shared/terminal.ts';
import { readValues } from '../shared/values.ts';
import type { Flags } from '../usage.ts';
import { planOnAzure } from './azure.ts';
import { type Manifests, namespaceName, readManifests } from './manifests.ts';
import { planOnMetalLB } from './metallb.ts';
import { NewCluster } from './new-cluster.ts';
import { printPlan } from './print.ts';
import type { ProviderPlan, ProviderRequest } from './provider.ts';
import { type RebuildPlan, reportOf } from './report.ts';

export async function plan(flags: Flags<'plan'>): Promise<void> {
  // Parsing makes so much short-lived garbage that V8 would set aside 50 MiB more for it, and save hardly any time.
  setFlagsFromString('--semi-space-growth-factor=1');
  const { filename, namespace, allow = [], output } = flags;
  checkFlag('--namespace', namespace, namespaceName);
  const { installation, defaultNamespace } = await open(flags);
  const files = filename && (await readManifests(filename, namespace ?? defaultNamespace));
  const result = await planRebuild({ installation, files, namespace, allowed: allow });
  if (output) printData(result, output);
  else printPlan(result);
  process.exitCode = result.ok ? 0 : 1;
}

/** Values and files need no cluster. Then the current context counts only if it is the one to be rebuilt. */
async function open(flags: Flags<'plan'>): Promise<{ installation: Installation; defaultNamespace: string }> {
  const values = flags.values && (await readValues(flags.values));
  const mayGoWithout = values && flags.filename && !flags.context && !flags.kubeconfig;
  let kube: Installation['kube'];
  let installed: Config | undefined;
  let whyUnused: string | undefined;
  try {
    kube = clientFor(flags);
    installed = await readInstalledConfig(kube);
    if (mayGoWithout) whyUnused = whyUnrelated(installed, values);
  } catch (error) {
    if (!mayGoWithout) throw error;
    whyUnused = messageOf(error);
  }
  if (whyUnused && kube) warn(`Going on without the context ${kube.connection.context}. ${whyUnused}`);

  const found = whyUnused ? {} : { kube, installed };
  const config = withAzureFlags(values ?? installed, flags);
  if (!config) throw chartNotInstalled(kube!, 'give --values');
  if (config.provider === 'azure' && found.installed?.provider === 'azure') {
    // The values may describe the new cluster, and the account is of the old one.
    const { nodeResourceGroup, clusterID } = found.installed.azure;
    config.azure = { ...config.azure, nodeResourceGroup, clusterID };
  }
  return {
    installation: installationOf({ config, ...found }, flags, { needsCluster: true }),
    defaultNamespace: kube?.connection.namespace ?? 'default',
  };
}

function whyUnrelated(installed: Config | undefined, values: Config): string | undefined {
  const insist = 'To compare with it anyway, give --context.';
  if (!installed) return `The chart is not installed there. ${insist}`;
  if (installed.provider !== values.provider) return `Its provider is ${installed.provider}. ${insist}`;
  const [there, here] = [installed, values].map((config) =>
    config.provider === 'azure' ? config.environment : undefined,
  );
  return there && here && there !== here ? `Its environment is ${there}. ${insist}` : undefined;
}

interface PlanRequest {
  installation: Installation;
  /** Absent to plan from the live objects. */
  files?: Manifests;
  /** Limits a plan of the live objects. Files are always compared with everything, or a wrong namespace would pass. */
  namespace?: string;
  /** The addresses that need not come back. */
  allowed: string[];
}

const LIVE_OBJECTS =
  'This is a plan of the live objects. To prove that your files lead to the same, give them with -f.';

export async function planRebuild({ installation, files, allowed, ...request }: PlanRequest): Promise<RebuildPlan> {
  const { kube } = installation;
  const namespace = files ? undefined : request.namespace;
  const isWanted = ({ metadata }: KubeObject): boolean =>
    !metadata.deletionTimestamp && (!namespace || metadata.namespace === namespace);
  const reservations =
    files?.reservations ??
    (await listReservations(kube)).filter(isWanted).map((it) => ({ metadata: manifestOf(it).metadata, spec: it.spec }));
  const provider = await askProvider({ installation, reservations, files });
  if (!files) provider.notes.unshift(LIVE_OBJECTS);

  // The order of arrival settles a shared port.
  const live = (provider.facts.services ?? []).filter(isWanted).sort(byAge);
  const services = files?.services ?? live;
  // A named Service that the input lacks comes from a chart or a controller, which is taken to make it as it is now.
  const absent = new Set(reservations.flatMap(namedKeys)).difference(new Set(services.map(keyOf)));
  const cluster = new NewCluster(
    reservations,
    provider,
    kube ? await discoverFamilies(kube) : familiesOf(reservations),
  );
  const serviceOutcomes = [
    ...[...absent.difference(new Set(live.map(keyOf)))].flatMap((key) => cluster.ifNamedTwice(key) ?? []),
    ...[...live.filter((it) => absent.has(keyOf(it))), ...services].flatMap((service) => cluster.apply(service) ?? []),
  ];

  const internal = serviceOutcomes.filter(({ result }) => result === 'private').map(({ service }) => service);
  const privateRisks = await provider.checkPrivate?.(internal);
  return reportOf(
    { reservations, services, provider, serviceOutcomes, unread: files?.unread ?? [] },
    { context: kube?.connection.context ?? null, namespace, allowed, privateRisks },
  );
}

/** As in the operator, a provider never sees a ReservedIP that may not use its class. */
async function askProvider(request: ProviderRequest): Promise<ProviderPlan> {
  const { config } = request.installation;
  const open = { ...request, reservations: request.reservations.filter((it) => !whyClassIsClosed(it, config.classes)) };
  const provider = await (config.provider === 'azure' ? planOnAzure(open) : planOnMetalLB(config, open));
  for (const reservation of request.reservations) {
    const finding = whyClassIsClosed(reservation, config.classes);
    if (finding) provider.reservationOutcomes.set(keyOf(reservation), { result: 'blocked', finding });
  }
  return provider;
}

/** With no cluster to ask, it is taken to have the families that are reserved. */
function familiesOf(reservations: ReservedIP[]): ClusterFamilies {
  const [primary = 'IPv4', ...rest] = [...new Set(reservations.map(({ spec }) => spec.ipFamily))].sort();
  return [primary, ...rest];
}
