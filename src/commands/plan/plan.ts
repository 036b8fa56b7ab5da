// Proves a rebuild before it is done. The provider says what each ReservedIP would get, `NewCluster` says what each
// Service would, and the report compares that with the addresses that there are now. It only reads.
import { canonicalAddress } from '../../api/address.ts';
import { messageOf } from '../../api/finding.ts';
import { keyOf, type KubeObject } from '../../api/object.ts';
import { isTrue, manifestOf, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service, withFields } from '../../api/service.ts';
import { claimOf } from '../../binding/claim.ts';
import { isHeld, MARKER_FIELD, markerOf } from '../../binding/decision.ts';
import { type ClusterFamilies, discoverFamilies } from '../../binding/families.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import { indexed } from '../../binding/view.ts';
import { whyClassIsClosed } from '../../config/classes.ts';
import { checkFlag, readInstalledConfig, withAzureFlags } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { KubeClient } from '../../kube/client.ts';
import { listReservations, SERVICES } from '../../kube/resources.ts';
import { type Clock, systemClock as clock } from '../../runtime/clock.ts';
import { chartNotInstalled, clientFor } from '../shared/installation.ts';
import { printData } from '../shared/output.ts';
import { warn } from '../shared/terminal.ts';
import { readValues } from '../shared/values.ts';
import type { Flags } from '../usage.ts';
import { planOnAzure } from './azure.ts';
import { type Manifests, namespaceName, readManifests } from './manifests.ts';
import { planOnMetalLB } from './metallb.ts';
import { NewCluster, type PlannedService } from './new-cluster.ts';
import type { OldCluster, PresentAddress, ProviderPlan, ProviderRequest } from './provider.ts';
import { printPlan, type RebuildPlan, reportOf } from './report.ts';

export async function plan(options: Flags<'plan'>): Promise<void> {
  const { namespace, allow = [], output } = options;
  checkFlag('--namespace', namespace, namespaceName);
  const result = await planRebuild({ ...(await inputsOf(options)), namespace, allowed: allow, clock });
  if (output) printData(result, output);
  else printPlan(result);
  process.exitCode = result.ok ? 0 : 1;
}

async function inputsOf(options: Flags<'plan'>): Promise<Pick<PlanRequest, 'config' | 'files' | 'kube'>> {
  const values = options.values && (await readValues(options.values));
  const needsCluster = !values || !options.filename || !!(options.context ?? options.kubeconfig);
  const client = needsCluster ? clientFor(options) : currentContext();
  const files = await filesOf(options, client);
  const kube = needsCluster ? client : await ifInstalledWith(values, client);
  return { files, kube, config: withAzureFlags(values ?? (await installedConfig(kube!)), options)! };
}

async function filesOf(
  { filename, namespace }: Flags<'plan'>,
  kube: KubeClient | undefined,
): Promise<PlanRequest['files']> {
  return filename && (await readManifests(filename, namespace ?? kube?.connection.namespace ?? 'default'));
}

async function installedConfig(kube: KubeClient): Promise<Config> {
  const config = await readInstalledConfig(kube);
  if (config) return config;
  throw chartNotInstalled(kube, 'give --values');
}

function currentContext(): KubeClient | undefined {
  try {
    return clientFor({});
  } catch {
    // The plan's notes say that it saw no cluster.
    return undefined;
  }
}

/** The current context may be a deleted cluster or an unrelated one, and neither is the one to be rebuilt. */
async function ifInstalledWith(values: Config, kube: KubeClient | undefined): Promise<KubeClient | undefined> {
  if (!kube) return undefined;
  const obstacle = await readInstalledConfig(kube).then((installed) => whyUnrelated(installed, values), messageOf);
  if (!obstacle) return kube;
  warn(`Going on without the context ${kube.connection.context}. ${obstacle}`);
  return undefined;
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

export interface PlanRequest {
  config: Config;
  /** Absent to plan from the live objects. */
  files?: Manifests;
  /** Absent when values stand in for a cluster. */
  kube?: KubeClient;
  /** Limits a plan of the live objects. Files are always compared with everything, or a wrong namespace would pass. */
  namespace?: string;
  /** The addresses that may be lost. */
  allowed: string[];
  clock: Clock;
}

/** What a new cluster would get, and what the old one would lose. It only reads. */
export async function planRebuild(request: PlanRequest): Promise<RebuildPlan> {
  const { config, files, kube, allowed, clock } = request;
  const namespace = files ? undefined : request.namespace;
  const old = kube && (await readCluster(kube));
  const manifests = files ?? liveManifests(old!, namespace);
  const { reservations, manifestsOf } = manifests;

  const providerPlan = await askProvider(config, { reservations, manifestsOf, old, clock });
  const cluster = new NewCluster(
    reservations,
    providerPlan,
    kube ? await discoverFamilies(kube) : familiesOf(reservations),
  );
  const inputs = [...plannedServices(manifests, providerPlan.rulesFor([]))];
  const serviceOutcomes = inputs.map((input) => cluster.apply(input));
  const present = presentAddresses(providerPlan, old, namespace);
  const internal = serviceOutcomes.filter(({ result }) => result === 'private').map(({ service }) => service);
  const privateRisks = await providerPlan.checkPrivate?.(internal);
  return reportOf({
    reservations,
    providerPlan,
    privateRisks,
    serviceOutcomes,
    present,
    allowed,
    context: kube?.connection.context ?? null,
  });
}

/** As in the operator, a provider never sees a ReservedIP that may not use its class. */
async function askProvider(config: Config, request: ProviderRequest): Promise<ProviderPlan> {
  const reservations = request.reservations.filter((it) => !whyClassIsClosed(it, config.classes));
  const allowed = { ...request, reservations };
  const providerPlan = await (config.provider === 'azure'
    ? planOnAzure(config, allowed)
    : planOnMetalLB(config, allowed));
  for (const reservation of request.reservations) {
    const finding = whyClassIsClosed(reservation, config.classes);
    if (finding) providerPlan.reservationOutcomes.set(keyOf(reservation), { result: 'blocked', finding });
  }
  return providerPlan;
}

async function readCluster(kube: KubeClient): Promise<OldCluster> {
  const [reservations, services] = await Promise.all([listReservations(kube), kube.list(SERVICES)]);
  return { kube, reservations, services };
}

/** The live objects as their manifests would be. Services keep their order of arrival, which settles a shared port. */
function liveManifests({ reservations, services }: OldCluster, namespace: string | undefined): Manifests {
  const isWanted = ({ metadata }: KubeObject): boolean =>
    !metadata.deletionTimestamp && (!namespace || metadata.namespace === namespace);
  const age = ({ metadata }: Service): number => Date.parse(metadata.creationTimestamp ?? '');
  return {
    reservations: reservations.filter(isWanted).map((it) => ({ metadata: manifestOf(it).metadata, spec: it.spec })),
    services: services
      .filter(isWanted)
      .sort((a, b) => age(a) - age(b))
      .map(({ metadata, spec }) => ({ metadata, spec })),
    unread: [],
    manifestsOf: () => [],
  };
}

/**
 * A marker shows that the operator wrote the Service's binding, so the new cluster would start without it. A held
 * Service keeps what its owner wrote, which may be why it is held, and which `decide` takes back out of the hold.
 */
function plannedServices({ services, reservations }: Manifests, rules: ServiceRules): PlannedService[] {
  const index = indexed(reservations);
  const asWritten = (service: Service): Service =>
    markerOf(service) === undefined || isHeld(service, rules)
      ? service
      : withFields(service, [...rules.fields, MARKER_FIELD], {});
  return services
    .filter((service) => service.spec.type === 'LoadBalancer' || claimOf(service, index))
    .map((service) => ({
      kind: 'Service',
      namespace: service.metadata.namespace,
      name: service.metadata.name,
      service: asWritten(service),
    }));
}

/** With no cluster to ask, it is taken to have the families that are reserved. */
function familiesOf(reservations: ReservedIP[]): ClusterFamilies {
  const [primary = 'IPv4', ...rest] = [...new Set(reservations.map(({ spec }) => spec.ipFamily))].sort();
  return [primary, ...rest];
}

export interface Present extends PresentAddress {
  /** The keys of the live Services that show it. */
  services: string[];
}

/**
 * Every address that this environment has now, or those of one namespace. The cluster knows of some that the provider
 * does not: unreserved ones, those in a group that the new values drop, and those that a list has yet to show.
 */
export function presentAddresses(
  providerPlan: ProviderPlan,
  old: OldCluster | undefined,
  namespace?: string,
): Present[] {
  const byAddress = new Map<string, Present>();
  const entryOf = (text: string): Present => {
    const address = canonicalAddress(text);
    if (!byAddress.has(address)) byAddress.set(address, { address, services: [] });
    return byAddress.get(address)!;
  };
  const { reservations = [], services = [] } = old ?? {};

  for (const { address, ...known } of providerPlan.present) Object.assign(entryOf(address), known);
  for (const { address, owner } of reservations.flatMap(heldAddressOf)) entryOf(address).owner ??= owner;
  for (const service of services.filter((it) => !providerPlan.isPrivate(it) && !it.metadata.deletionTimestamp)) {
    for (const entry of addressesOf(service).map(entryOf)) {
      entry.services.push(keyOf(service));
      entry.usedBy = `Service ${entry.services.join(', ')}`;
    }
  }
  return [...byAddress.values()].filter(
    ({ owner, services }) => !namespace || [owner, ...services].some((key) => key?.startsWith(`${namespace}/`)),
  );
}

function heldAddressOf(reservation: ReservedIP): PresentAddress | [] {
  const address = reservation.status?.address;
  const isHeld = isTrue(reservation, 'Ready') && isTrue(reservation, 'Active');
  return address && isHeld ? { address, owner: keyOf(reservation) } : [];
}
