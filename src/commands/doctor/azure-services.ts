// What Azure's cloud provider says of a Service in its events, and the health probe that it makes of the Service's fields.
import { command, type Finding, findingFrom, kubectlOn } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { reasons } from '../../api/reasons.ts';
import { addressesOf, keyOfField, type Service, type ServicePort } from '../../api/service.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { ANNOTATION_PREFIX } from '../../azure/service/annotation-table.ts';
import { annotationValue, GROUP, isOn, settingOf } from '../../azure/service/fields.ts';
import {
  currentSyncError,
  explainSyncError,
  isFailure,
  parseSyncError,
  SYNC_STARTED,
  type SyncCause,
  type SyncError,
  unexplainedSyncError,
} from '../../azure/service/sync-errors.ts';
import type { KubeEvent } from '../../kube/resources.ts';
import { listed } from '../shared/output.ts';
import type { AzureEvidence } from './azure-gather.ts';
import { type Check, fault, hint, ok } from './check.ts';
import { doctorReasons } from './reasons.ts';

const GROUP_ANNOTATION = keyOfField(GROUP);

/** What the cloud provider says of a Service. */
export function checkSync(service: Service, error: SyncError | undefined, azure: AzureEvidence): Check {
  const shown = listed(addressesOf(service));
  if (error) {
    const finding =
      findingsOnHandWrittenFields(service, azure)[error.cause] ??
      explainSyncError(error) ??
      unexplainedSyncError(error, service);
    const kept = shown && ` The Service still shows ${shown}, but changes to it are not applied.`;
    return fault('load-balancer', findingFrom({ ...finding, cause: finding.cause + kept }));
  }
  if (shown) return ok('load-balancer', `Azure's cloud provider gave the Service ${shown}.`);
  return fault(
    'load-balancer',
    doctorReasons.Pending("The Service is pending, and no error from Azure's cloud provider can be seen.", {
      fix: 'A new address takes a minute or two. If it lasts, watch its events:',
      command: kubectlOn('describe', 'service', service),
    }),
  );
}

function findingsOnHandWrittenFields(
  service: Service,
  { subscriptionID }: AzureEvidence,
): Partial<Record<SyncCause, Finding>> {
  const group = settingOf(service, GROUP);
  const where = group ? `the resource group ${group}` : 'the node resource group';
  const subscription = subscriptionID ? ['--subscription', subscriptionID] : [];
  return {
    groupNotFound: azureReasons.GroupNotFound(`The cluster's subscription does not have ${where}.`, {
      fix: `Correct the annotation ${GROUP_ANNOTATION}. A resource group in another subscription cannot be used.`,
    }),
    ipNotFound: azureReasons.IPNotFound(
      `The cloud provider looks in ${where} for the IP that the Service names, and does not find it.`,
      {
        fix: `Name the IP's own resource group in the annotation ${GROUP_ANNOTATION}, and spell its name or address exactly as Azure does:`,
        command: command('az', 'network', 'public-ip', 'list', '-o', 'table', ...subscription),
      },
    ),
    invalidAddress: doctorReasons.InvalidAddress('What the Service asks for is not a public address.', {
      fix: 'Correct it. For a private address, set service.beta.kubernetes.io/azure-load-balancer-internal: "true".',
    }),
    ipInUse: azureReasons.InUseElsewhere(
      'The IP is attached to something else, such as the load balancer of another cluster.',
      {
        fix: "Choose another, unless that is about to let go of it. Azure's message names what has it:",
        command: kubectlOn('describe', 'service', service),
      },
    ),
    portConflict: reasons.PortConflict(
      'Another rule of the load balancer has the same port and protocol on this address.',
      {
        fix: 'Change the port or the address of one of the two Services.',
      },
    ),
    skuMismatch: azureReasons.UnusableIP("The IP's SKU is not that of the load balancer.", {
      fix: 'Use an IP of the Standard SKU. A detached Basic one can be upgraded.',
    }),
  };
}

export function checkDeletion(service: Service, error: SyncError | undefined, azure: AzureEvidence): Check {
  const group = settingOf(service, GROUP);
  if (!error) return ok('load-balancer', 'The Service is being deleted.');
  if (!group || (error.cause !== 'refused' && error.cause !== 'groupNotFound')) return checkSync(service, error, azure);
  return fault(
    'load-balancer',
    doctorReasons.DeletionStuck(
      `The Service cannot go, because the cloud provider cannot read the resource group ${group} (${error.summary}).`,
      {
        fix: "Never remove its finalizer: that leaves the IP attached, and can crash the cloud provider. Restore the cluster's role assignment on the resource group, or run:",
        command: kubectlOn('annotate', 'service', service, `${GROUP_ANNOTATION}-`),
      },
    ),
  );
}

/** Comes whenever one of several sharers leaves. */
const HARMLESS = 'DeletingFrontendIPConfiguration';
/** Each shows that what failed before it has been tried again. */
const FRESH_STARTS = [SYNC_STARTED, 'UpdatedLoadBalancer', 'LoadBalancerBackendPoolUpdated'];
/** The warnings whose cause the Service's own fields show, by the reason that we give it. */
const TOLD_BY_FIELDS: Partial<Record<string, string>> = {
  ConflictConfiguration: azureReasons.SourceRangesConflict.reason,
  InvalidAllowedIPRanges: azureReasons.AnnotationNotUnderstood.reason,
};

/** What is wrong with the Service's fields, and each other warning of the cloud provider since its last sync began. */
export function checkWarnings(service: Service, fromFields: Finding[], events: KubeEvent[]): Check[] {
  const failure = currentSyncError(events);
  const fromEvents = latestWarnings(events)
    .filter(({ reason = '' }) => !fromFields.some((finding) => finding.reason === TOLD_BY_FIELDS[reason]))
    .map(({ reason = 'Warning', message = '' }) => ({ reason, error: parseSyncError(message) }))
    // A failed request is reported by itself, and again as the failure of the sync.
    .filter(({ error }) => error.cause !== 'held' && error.summary !== failure?.summary)
    .map(({ reason, error }) => {
      const explained = explainSyncError(error);
      if (explained) return explained;
      return findingFrom({
        reason,
        severity: 'stalled',
        cause: `Azure's cloud provider warns: ${error.summary}`,
        fix: 'Read the whole warning with:',
        command: kubectlOn('describe', 'service', service),
      });
    });
  return [...fromFields, ...fromEvents].map((it) => hint('provider', it));
}

/** Two recorders write these, so within one second their order says nothing. */
function latestWarnings(events: KubeEvent[]): KubeEvent[] {
  const since = events.findLast(({ reason = '' }) => FRESH_STARTS.includes(reason))?.lastTimestamp ?? '';
  return events
    .filter((event) => event.type === 'Warning' && !isFailure(event) && event.reason !== HARMLESS)
    .filter(({ source, lastTimestamp = since }) => source?.component !== PROGRAM && lastTimestamp >= since);
}

const REQUEST_PATH = 'azure-load-balancer-health-probe-request-path';
const PROTOCOL = 'azure-load-balancer-health-probe-protocol';

export function checkHealthProbe(service: Service): Check[] {
  const probed = (service.spec.ports ?? []).filter((port) => hasOwnProbe(service, port));
  return [...probed.flatMap((port) => checkProbePort(service, port)), ...checkProbePath(service, probed)];
}

/** The cloud provider takes a number that is no port of the Service for a port of the Nodes. */
function checkProbePort(service: Service, { port }: ServicePort): Check[] {
  const wanted = annotationValue(service, `port_${port}_health-probe_port`)?.trim() ?? '';
  const isKnown = service.spec.ports!.some((it) => [it.port, it.nodePort].includes(Number(wanted)));
  if (isKnown || !/^\d+$/.test(wanted)) return [];
  const cause = `The probe of port ${port} goes to ${wanted}, which is no port of the Service. So Azure probes the Nodes' own port ${wanted}, and passes no traffic unless something listens there.`;
  const fix = `If ${wanted} is a port of the Pods, add it to the Service. The annotation port_${wanted}_no_lb_rule: "true" keeps it off the address.`;
  return [hint('traffic', doctorReasons.ProbePortNotInService(cause, { fix }))];
}

function checkProbePath(service: Service, probed: ServicePort[]): Check[] {
  const ports = probed.filter((port) => asksForRoot(service, port)).map(({ port }) => String(port));
  if (ports.length === 0) return [];
  return [
    hint(
      'traffic',
      doctorReasons.HTTPProbeOnRoot(
        `Because of an appProtocol or a probe annotation, Azure probes port${ports.length > 1 ? 's' : ''} ${listed(ports)} with a request for /, and passes no traffic unless the answer is 200. Ingress controllers answer 404.`,
        {
          fix: 'If connections time out, name a path that answers 200:',
          command: kubectlOn('annotate', 'service', service, `${ANNOTATION_PREFIX}${REQUEST_PATH}=/healthz`),
        },
      ),
    ),
  ];
}

function hasOwnProbe(service: Service, { port, protocol = 'TCP' }: ServicePort): boolean {
  if (protocol !== 'TCP') return false;
  if (isOn(service, `port_${port}_no_lb_rule`) || isOn(service, `port_${port}_no_probe_rule`)) return false;
  return !probesKubeProxy(service) || annotationValue(service, `port_${port}_health-probe_port`) !== undefined;
}

function probesKubeProxy(service: Service): boolean {
  const hasProxyProtocol = isOn(service, 'azure-pls-create') && isOn(service, 'azure-pls-proxy-protocol');
  return service.spec.externalTrafficPolicy === 'Local' && !hasProxyProtocol;
}

/** In the cloud provider's order: the port's annotation, its appProtocol, and then the Service's annotation. */
function asksForRoot(service: Service, { port, appProtocol }: ServicePort): boolean {
  const setting = (name: string): string | undefined => annotationValue(service, name);
  const protocol = setting(`port_${port}_health-probe_protocol`) ?? appProtocol ?? setting(PROTOCOL) ?? 'tcp';
  // Whoever names a path, even /, knows of the probe.
  const path = setting(`port_${port}_health-probe_request-path`) ?? setting(REQUEST_PATH);
  return /^https?$/i.test(protocol.trim()) && path === undefined;
}
