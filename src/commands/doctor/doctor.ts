// Says why an address does not work, or will not last. It reads all that it may, and then runs pure checks along the way
// from a claim to a Pod. Only the first break in that chain is shown, since it explains the rest.
import { keyOf } from '../../api/object.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { claimOf, keysClaimedBy } from '../../binding/claim.ts';
import { isManaged } from '../../binding/decision.ts';
import { type ClusterView, indexed, servicesOf, viewOf } from '../../binding/view.ts';
import { readInstalledConfig } from '../../config/load.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { type Account, type AddressRecord, recordOf } from '../shared/account.ts';
import { asReady } from '../shared/as-ready.ts';
import { clientFor } from '../shared/installation.ts';
import { printData } from '../shared/output.ts';
import type { Flags } from '../usage.ts';
import { loadAzureChecks } from './azure.ts';
import { CHAIN, type Check, INDEPENDENT, type ProviderChecks } from './check.ts';
import {
  checkClaim,
  checkNames,
  checkPinning,
  checkReportedClaim,
  checkReservation,
  checkUnclaimed,
  checkWithoutClaim,
} from './claim.ts';
import { checkDNSTargets } from './dns-targets.ts';
import { checkEndpoints } from './endpoints.ts';
import { claimsIn, type Evidence, involvesOperator, objectsIn, type Scope, type ScopedObjects } from './evidence.ts';
import { FORBIDDEN, type Gap, gather, listAllServices, Reader } from './gather.ts';
import { Lifetimes } from './lifetimes.ts';
import { loadMetalLBChecks } from './metallb.ts';
import { checkOperator } from './operator.ts';
import { renderDiagnosis } from './print.ts';
import { checkExternalIPs, checkLoadBalancer, checkLocalPolicy, checkSameAddress } from './traffic.ts';

const KINDS = { Service: /^(svc|services?)$/i, ReservedIP: /^(rips?|reservedips?)(\.reservedip\.io)?$/i };

export async function doctor(argument: string | undefined, options: Flags<'doctor'>): Promise<void> {
  const target = argument === undefined ? undefined : parseTarget(argument);
  if (target && options.allNamespaces) throw new Error('An object cannot be named together with -A. Give -n instead.');
  const { scope, diagnosis, account } = await examine(new Reader(clientFor(options), clock), target, options);
  if (options.output) printData(diagnosis, options.output);
  else process.stdout.write(renderDiagnosis(diagnosis, account, scope, process.stdout.columns));
  process.exitCode = diagnosis.healthy ? 0 : 1;
}

function parseTarget(text: string): Scope['target'] {
  const [, word = '', name] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  const kind = (['Service', 'ReservedIP'] as const).find((candidate) => KINDS[candidate].test(word));
  if (kind && name) return { kind, name };
  throw new Error(`Cannot tell what "${text}" is. Name a Service as svc/NAME, or a ReservedIP as rip/NAME.`);
}

export interface Diagnosis {
  /** Whether no fault was found. */
  healthy: boolean;
  context: string;
  addresses: AddressRecord[];
  subjects: Subject[];
  notChecked: Gap[];
}

/** Gathers the evidence and runs every check. The scope that it gives is narrower than the one asked for if it must be. */
async function examine(
  reader: Reader,
  target: Scope['target'],
  flags: Flags<'doctor'>,
): Promise<{ scope: Scope; diagnosis: Diagnosis; account: Account }> {
  const { allNamespaces, namespace } = flags;
  const { connection } = reader.kube;
  const allServices = await listAllServices(reader);
  const scope = { target, namespace: namespace ?? (target && connection.namespace) };
  if (!scope.namespace && !allServices && !allNamespaces) {
    scope.namespace = connection.namespace;
    reader.skip(`other namespaces than ${scope.namespace}`, FORBIDDEN);
  }
  const config = await reader.attempt(readInstalledConfig(reader.kube), "the operator's configuration");
  const evidence = await gather(reader, scope, { config, allServices });

  // With no configuration to read, each provider tells whether the cluster is its own.
  const context = { reader, scope, evidence, flags };
  const { account, subjects } = diagnose(
    scope,
    evidence,
    (await loadAzureChecks(context)) ?? (await loadMetalLBChecks(context)),
  );
  for (const { what, why } of account.unseen) reader.skip(what, why);
  const healthy = !subjects.some(({ results }) => results.some(({ status }) => status === 'fault'));
  const notChecked = reader.gaps.toSorted((a, b) => a.what.localeCompare(b.what));
  const addresses = account.addresses.map(recordOf);
  return { scope, account, diagnosis: { healthy, context: connection.context, addresses, subjects, notChecked } };
}

export interface Subject {
  kind: 'Cluster' | 'ReservedIP' | 'Service';
  namespace?: string;
  name?: string;
  addresses?: string[];
  results: Check[];
}

/** Runs every check. Pure. */
export function diagnose(
  scope: Scope,
  evidence: Evidence,
  providerChecks?: ProviderChecks,
): { account: Account; subjects: Subject[] } {
  const objects = objectsIn(scope, evidence);
  const lifetimes = new Lifetimes(scope, objects, evidence, providerChecks);
  const index = indexed(evidence.reservations ?? []);
  const claimed = new Set(evidence.services.flatMap((service) => keysClaimedBy(service, index)));
  const view = providerChecks && viewFor(evidence, providerChecks);
  const isUsed = (reservation: ReservedIP): boolean =>
    view ? servicesOf(reservation, view).length > 0 : claimed.has(keyOf(reservation));
  const sources = { evidence, lifetimes, providerChecks, view };
  const subjects = [
    examineCluster(scope, objects, sources),
    ...objects.reservations.map((it) => examineReservation(it, isUsed(it), providerChecks)),
    ...objects.services.map((service) => examineService(service, sources)),
  ];
  return { account: lifetimes.account, subjects };
}

function viewFor({ reservations, services }: Evidence, providerChecks: ProviderChecks): ClusterView | undefined {
  // A stored Service has its families already, so the cluster's never decide anything here.
  const fixed: Pick<ClusterView, 'rules' | 'families'> = { rules: providerChecks.rules, families: ['IPv4', 'IPv6'] };
  return reservations && viewOf(fixed, afterTakeover(reservations, providerChecks), services);
}

/** What the checks go by. Without a provider there is no view. */
interface Sources {
  evidence: Evidence;
  lifetimes: Lifetimes;
  providerChecks?: ProviderChecks;
  view?: ClusterView;
}

function examineCluster(
  scope: Scope,
  objects: ScopedObjects,
  { evidence, lifetimes, providerChecks }: Sources,
): Subject {
  const needsOperator = involvesOperator(objects, evidence);
  const concernsOperator = needsOperator || !scope.target;
  const concernsProvider = concernsOperator || objects.services.some((it) => providerChecks?.serves(it));
  const results = [
    ...(concernsOperator ? checkOperator(evidence, needsOperator) : []),
    ...(providerChecks && concernsProvider ? providerChecks.checkCluster() : []),
    ...lifetimes.checkCluster(),
    ...checkPinning(objects.reservations, scope),
    ...(scope.target ? [] : checkDNSTargets(evidence)),
  ];
  return { kind: 'Cluster', results: alongTheChain(results) };
}

function examineReservation(reservation: ReservedIP, isClaimed: boolean, providerChecks?: ProviderChecks): Subject {
  const { metadata, status } = reservation;
  const results = checkReservation(reservation, isClaimed, providerChecks);
  if (!isClaimed) results.push(checkUnclaimed(reservation, providerChecks));
  results.push(...checkNames(reservation));
  return {
    kind: 'ReservedIP',
    namespace: metadata.namespace,
    name: metadata.name,
    addresses: status?.address ? [status.address] : [],
    results: alongTheChain(results),
  };
}

function examineService(service: Service, { evidence, lifetimes, providerChecks, view }: Sources): Subject {
  const { namespace, name, deletionTimestamp } = service.metadata;
  // The provider's results come first: within a link, it knows the cause of what the operator can only report.
  const results = [...(providerChecks?.checkService(service) ?? [])];
  if (!deletionTimestamp) {
    const ofClaim = checkUseOfReservations(service, evidence, providerChecks, view);
    results.push(
      ...ofClaim.map((result) => lifetimes.withWayBack(service, result)),
      ...lifetimes.checkService(service),
    );
    if (!providerChecks?.serves(service))
      results.push(...checkLoadBalancer(service, evidence), ...checkLocalPolicy(service, evidence));
    results.push(...checkEndpoints(service, evidence), ...checkExternalIPs(service, evidence));
    results.push(...checkSameAddress(service, evidence));
  }
  const addresses = [...new Set([...addressesOf(service), ...(service.spec.externalIPs ?? [])])];
  return { kind: 'Service', namespace, name, addresses, results: alongTheChain(results) };
}

function checkUseOfReservations(
  service: Service,
  evidence: Evidence,
  providerChecks?: ProviderChecks,
  view?: ClusterView,
): Check[] {
  if (!providerChecks || !view)
    return isManaged(service) || claimsIn(evidence)(service) ? [checkReportedClaim(service)] : [];
  return (claimOf(service, view.reservations) ? checkClaim : checkWithoutClaim)(service, view, providerChecks);
}

/** Puts results in order, and leaves out what merely follows from the first break in the chain. */
function alongTheChain(results: Check[]): Check[] {
  const resultsOf = (link: string): Check[] => {
    const all = results.filter((result) => result.link === link);
    const problems = all.filter(({ status }) => status !== 'ok');
    const distinct = new Map((problems.length > 0 ? problems : all).map((result) => [result.message, result]));
    return [...distinct.values()];
  };
  // An address that is not announced for want of an endpoint is better explained by the check of the endpoints.
  const lacksEndpoints = resultsOf('endpoints').some(({ status }) => status === 'fault');
  const chain = CHAIN.flatMap(resultsOf).filter(({ reason }) => !lacksEndpoints || reason !== 'NoReadyEndpoint');
  const broken = chain.findIndex(({ status }) => status === 'fault');
  return [...(broken < 0 ? chain : chain.slice(0, broken + 1)), ...INDEPENDENT.flatMap(resultsOf)];
}

/**
 * The reservations as they will be once this cluster has taken over what it will take over unaided.
 * A decision on those shows what would keep a held Service from being served then.
 */
function afterTakeover(reservations: ReservedIP[], { takesOver }: ProviderChecks): ReservedIP[] {
  return reservations.map((it) => (isTrue(it, 'Ready') && takesOver?.(it) ? asReady(it) : it));
}
