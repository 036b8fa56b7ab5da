// What a Service asks for and does not get, where that is no cause to withhold its address.
import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import { readField, type Service } from '../../api/service.ts';
import { claims } from '../../binding/claim.ts';
import type { ServiceChange } from '../../binding/provider.ts';
import { sameName } from '../arm/ids.ts';
import { azureReasons } from '../reasons.ts';
import { type Annotation, ANNOTATION_PREFIX, annotationNamed, FAILS, isNetwork } from './annotation-table.ts';
import { annotationMismatches, asksForAnotherIP, fieldsForAnotherIP } from './conflicts.ts';
import { annotationValue, DNS_LABEL, isInternal, isOn, type Listers, settingOf } from './fields.ts';
import { asWritten } from './hold.ts';

const MEANT_FOR_AZURE = /^service\.(beta\.)?kubernetes\.io\/(azure-|port_)/i;

/** For a Service that has a claim. `boundTo` is empty unless it is being bound. */
export function warningsFor(change: ServiceChange, boundTo: ReservedIP[], listers: Listers): Finding[] {
  const { service } = change;
  return [
    ...(boundTo.length > 0 ? overridden(change, boundTo, listers) : []),
    ...labelOnOldIP(change, listers),
    ...annotationsOf(service).flatMap(([key]) => ignored(annotationNamed(key))),
    ...mistakesIn(service),
    ...denyAllLostBySharing(
      service,
      boundTo.flatMap(({ status }) => status?.address ?? []),
      listers,
    ),
  ];
}

/** What is wrong with any LoadBalancer Service on Azure, with a claim or without. */
export function mistakesIn(service: Service): Finding[] {
  return [
    ...annotationsOf(service).flatMap(([key, value]) => misspelt(key, value)),
    ...sourceRangeMistakes(service),
    ...privateLinkMistakes(service),
    ...protocolMistakes(service),
  ];
}

/** The first of those that keeps a new Service from getting any address. */
export function whySyncFails(service: Service): Finding | undefined {
  return mistakesIn(service).find(({ cause }) => cause.includes(FAILS));
}

function annotationsOf({ metadata }: Service): [string, string][] {
  return Object.entries(metadata.annotations ?? {}).sort();
}

function overridden({ service, before }: ServiceChange, reservations: ReservedIP[], listers: Listers): Finding[] {
  const [sent, stored] = [asWritten(service), before && asWritten(before)];
  const rewritten = fieldsForAnotherIP(sent, reservations, listers).filter(
    (field) => stored && readField(sent, field) !== readField(stored, field),
  );
  return [
    ...(rewritten.length > 0 ? [asksForAnotherIP(sent, rewritten, reservations)] : []),
    ...annotationMismatches(service, reservations, listers),
  ];
}

/** The ReservedIP only knows that its label is taken. */
function labelOnOldIP({ service, before }: ServiceChange, listers: Listers): Finding[] {
  const label = before && settingOf(before, DNS_LABEL);
  if (!label) return [];
  return listers
    .reservations()
    .filter((it) => sameName(label, it.spec.azure?.dnsLabel) && claims(service, it))
    .filter((it) => conditionOf(it, 'Stalled')?.reason === azureReasons.DNSLabelTaken.reason)
    .map(({ metadata }) =>
      azureReasons.DNSLabelInUse(
        `ReservedIP ${metadata.name} cannot have the DNS label ${label} while the Service's own old IP has it.`,
        {
          fix: 'Remove spec.azure.dnsLabel and the annotation azure-dns-label-name, let the Service move, and then set spec.azure.dnsLabel again.',
        },
      ),
    );
}

function ignored(annotation: Annotation | undefined): Finding[] {
  if (annotation?.effect !== 'ignored') return [];
  const { name, instead = 'Remove it.' } = annotation;
  return [azureReasons.AnnotationIgnored(`The annotation ${name} does nothing on a reserved IP.`, { fix: instead })];
}

function misspelt(key: string, value: string): Finding[] {
  const annotation = annotationNamed(key);
  if (!annotation) {
    if (!MEANT_FOR_AZURE.test(key)) return [];
    const cause = `Azure's cloud provider is not known to read the annotation ${key}.`;
    return [azureReasons.AnnotationNotUnderstood(cause, { fix: 'Check its spelling and letter case.' })];
  }
  const { accepts, check } = annotation.spelling;
  if (!check || check.passes(value)) return [];
  const cause = `The annotation ${key.slice(ANNOTATION_PREFIX.length)} is ${JSON.stringify(value.slice(0, 100))}, so Azure's cloud provider ${check.otherwise}.`;
  return [azureReasons.AnnotationNotUnderstood(cause, { fix: `It accepts ${accepts}.` })];
}

function sourceRangeMistakes(service: Service): Finding[] {
  if (!service.spec.loadBalancerSourceRanges?.some(isNetwork)) return [];
  const fix = `Move the ranges to the annotation ${ANNOTATION_PREFIX}azure-allowed-ip-ranges.`;
  const annotation = ['azure-allowed-ip-ranges', 'load-balancer-source-ranges'].find((name) =>
    annotationValue(service, name)?.split(',').some(isNetwork),
  );
  if (annotation) {
    const cause = `The Service has both spec.loadBalancerSourceRanges and ${annotation}, so Azure's cloud provider ${FAILS}.`;
    return [azureReasons.SourceRangesConflict(cause, { fix })];
  }
  if (annotationValue(service, 'azure-allowed-service-tags') === undefined) return [];
  const cause =
    'The Service has both spec.loadBalancerSourceRanges and azure-allowed-service-tags. The nodes enforce only the ranges, and so drop the traffic that the tags allow.';
  return [azureReasons.SourceRangesConflict(cause, { fix })];
}

const DENY_ALL = 'azure-deny-all-except-load-balancer-source-ranges';

/** The cloud provider keeps one such rule for each address, and the Service that it syncs last decides on it. */
export function denyAllLostBySharing(
  service: Service,
  addresses: string[],
  listers: Pick<Listers, 'servicesShowing'>,
): Finding[] {
  const denies = isOn(service, DENY_ALL);
  const other = addresses
    .flatMap((address) => listers.servicesShowing(address))
    .find((it) => isOn(it, DENY_ALL) !== denies && keyOf(it) !== keyOf(service));
  if (!other) return [];
  const [closed, open] = (denies ? [service, other] : [other, service]).map(keyOf);
  const cause = `Service ${closed} has ${DENY_ALL}, and shares its address with ${open}, which has not. Each sync of ${open} drops that rule, and so opens ${closed} to the virtual network.`;
  return [
    azureReasons.SourceRangesConflict(cause, {
      fix: 'Give them an address each, or both that annotation and source ranges.',
    }),
  ];
}

function protocolMistakes(service: Service): Finding[] {
  const isRuled = ({ port }: { port: number }): boolean => !isOn(service, `port_${port}_no_lb_rule`);
  if (isInternal(service) || !service.spec.ports?.some((it) => it.protocol === 'SCTP' && isRuled(it))) return [];
  const cause = `The Service is public and has an SCTP port, so Azure's cloud provider ${FAILS}.`;
  return [azureReasons.LoadBalancerFailed(cause, { fix: 'Remove the port, or make the Service internal.' })];
}

function privateLinkMistakes(service: Service): Finding[] {
  const isPossible = ['azure-load-balancer-internal', 'azure-disable-load-balancer-floating-ip'].some((name) =>
    isOn(service, name),
  );
  if (isPossible || !isOn(service, 'azure-pls-create')) return [];
  return [
    azureReasons.AnnotationNotUnderstood(
      `The Service is public and has azure-pls-create, so Azure's cloud provider ${FAILS} unless floating IP is off.`,
      { fix: 'Remove it, or set azure-disable-load-balancer-floating-ip to "true".' },
    ),
  ];
}
