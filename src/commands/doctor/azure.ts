// Puts together doctor's checks for Azure, and tells whether a cluster is on Azure when its chart cannot be read.
import type { Finding } from '../../api/finding.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, readField, type Service } from '../../api/service.ts';
import { sameName } from '../../azure/arm/ids.ts';
import { unsupportedLoadBalancer } from '../../azure/cluster.ts';
import { attachmentOf } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { DNS_LABEL, type Listers } from '../../azure/service/fields.ts';
import { azureRules } from '../../azure/service/rules.ts';
import { currentSyncError, type SyncError } from '../../azure/service/sync-errors.ts';
import { denyAllLostBySharing, mistakesIn } from '../../azure/service/warnings.ts';
import { isHeld } from '../../binding/decision.ts';
import { azureWithoutChart, withAzureFlags } from '../../config/load.ts';
import { ENVIRONMENT_PURPOSE } from '../../config/schema.ts';
import { privateRisksOf } from '../shared/private.ts';
import { type AzureEvidence, gatherAzure, type Settings } from './azure-gather.ts';
import {
  checkLeftoverGrants,
  checkOutboundGrant,
  checkRecordedGrant,
  checkRefusal,
  checkStandbyGrant,
} from './azure-grants.ts';
import {
  checkAttachment,
  checkFindable,
  checkOwners,
  checkRecordedIP,
  checkReportedDuplicate,
  checkRescue,
  checkRescuedIPs,
  ipWith,
  takesOver,
} from './azure-ips.ts';
import { checkDeletion, checkHealthProbe, checkSync, checkWarnings } from './azure-services.ts';
import { type Check, type ChecksContext, fault, findingIn, hint, type ProviderChecks } from './check.ts';
import { claimsIn, eventsOf, type Evidence, servicesShowing } from './evidence.ts';
import { checkLeftovers } from './load-balancers.ts';
import { doctorReasons } from './reasons.ts';

const LINKS: ProviderChecks['links'] = {
  GrantPropagating: 'grant',
  WrongIdentity: 'grant',
  MissingGrantRight: 'grant',
  GrantLimitReached: 'grant',
  PrincipalUnknown: 'grant',
  PrincipalNotReplicated: 'grant',
  AttachmentUnconfirmed: 'attachment',
  UnaccountedFrontend: 'attachment',
};

/** Undefined unless the cluster is on Azure. */
export async function loadAzureChecks(context: ChecksContext): Promise<ProviderChecks | undefined> {
  const { evidence, flags } = context;
  const config = withAzureFlags(evidence.config, flags);
  const provider = (evidence.config ?? config)?.provider;
  if (provider ? provider !== 'azure' : !looksLikeAzure(evidence)) return undefined;
  const settings = config?.provider === 'azure' ? config : azureWithoutChart(flags);
  return azureChecks(evidence, await gatherAzure(context, settings), settings);
}

/** Someone who may not read Nodes can still see the marks that Azure leaves in their own namespace. */
function looksLikeAzure(evidence: Evidence): boolean {
  if (evidence.nodes?.length) return evidence.nodes.some(({ spec }) => spec.providerID?.startsWith('azure:'));
  const annotations = evidence.services.flatMap(({ metadata }) => Object.keys(metadata.annotations ?? {}));
  return (
    !!evidence.reservations?.some(({ status }) => status?.azure) ||
    annotations.some((key) => key.startsWith('service.beta.kubernetes.io/azure-'))
  );
}

export function azureChecks(evidence: Evidence, azure: AzureEvidence, config: Settings): ProviderChecks {
  const { reservations = [], services, now } = evidence;
  const syncErrorOf = (service: Service): SyncError | undefined => currentSyncError(eventsOf(service, evidence));
  const listers: Listers = {
    config,
    reservations: () => reservations,
    ipsIn: (group) => azure.ips.get(group.toLowerCase()),
    servicesShowing: (address) => servicesShowing(address, evidence),
    syncErrorOf,
  };
  const rules = azureRules(listers);
  const serves = ({ spec }: Service): boolean => spec.type === 'LoadBalancer' && !spec.loadBalancerClass;

  const claim = claimsIn(evidence);
  const warningsOf = (service: Service): Finding[] => {
    if (!claim(service) || rules.refusal(service)) {
      return [...mistakesIn(service), ...denyAllLostBySharing(service, addressesOf(service), listers)];
    }
    const boundTo = reservations.filter((it) => rules.pointsAt(service, it));
    return rules.warnings?.({ service, before: service }, boundTo) ?? [];
  };

  const checkService = (service: Service): Check[] => {
    const failure = syncErrorOf(service);
    if (service.metadata.deletionTimestamp) return [checkDeletion(service, failure, azure)];
    const refusal = failure && lacksGrant(failure, service) && checkRefusal(service, failure, azure, !!claim(service));
    // The check of a claim explains why its Service is pending.
    const isOurs = (!!claim(service) && !!evidence.reservations) || isHeld(service, rules);
    const isExplained = isOurs && addressesOf(service).length === 0;
    const isPublic = !rules.refusal(service);
    return [
      ...(refusal ? [refusal] : []),
      ...(isExplained ? [] : [checkSync(service, failure, azure)]),
      ...(claim(service) ? [] : checkAttachment(service, azure)),
      ...checkHealthProbe(service),
      ...checkWarnings(service, warningsOf(service), eventsOf(service, evidence)),
      ...(isPublic ? checkReturnPath(azure) : []),
      ...privateRisksOf(service, azure.subnetUsers).map((risk) => hint('lifetime', risk)),
    ];
  };
  return {
    rules: {
      ...rules,
      attachmentStatus: (service, reservation) => rules.attachmentStatus(service, refreshed(reservation, azure)),
    },
    facts: { azure, unseen: azure.unseen },
    links: LINKS,
    serves,
    takesOver,
    checkService: (service) => {
      // An unfinished adoption explains whatever else is odd about its Service.
      const unfinished = checkRescue(service);
      if (unfinished) return [unfinished];
      return serves(service) ? checkService(service) : [];
    },
    checkReservation: (it) => [
      ...checkRecordedIP(it, azure),
      ...checkRecordedGrant(it, azure, now),
      ...(takesOver(it) ? checkStandbyGrant(it, azure, now) : []),
      ...checkOutboundGrant(it, azure),
      ...checkFindable(it),
      ...checkReportedDuplicate(it),
      ...checkSettings(it),
    ],
    checkCluster: () => [
      ...checkEnvironment(evidence),
      ...azure.clusters.flatMap((it) => unsupportedLoadBalancer(it) ?? []).map((it) => fault('provider', it)),
      ...checkOwners(azure, evidence),
      ...checkRescuedIPs(azure, services),
      ...checkLeftoverGrants(azure, reservations),
      ...checkLeftovers(azure.leftovers),
    ],
  };
}

/** The routes themselves cannot be seen, so this is a hint. */
function checkReturnPath({ clusters }: AzureEvidence): Check[] {
  if (!clusters.some(({ networkProfile }) => sameName(networkProfile?.outboundType, 'userDefinedRouting'))) return [];
  const cause =
    "The cluster's outbound type is userDefinedRouting, so a public Service's replies leave by your routes. A firewall there drops them, since it never saw the request.";
  const fix =
    "If connections time out, have clients call the firewall's address, with a DNAT rule to the Service and a route from the firewall's address to the internet. Or make the Service internal, behind that rule.";
  return [hint('traffic', doctorReasons.RepliesRouted(cause, { fix }))];
}

function checkEnvironment({ config }: Evidence): Check[] {
  if (config?.provider !== 'azure' || config.environment) return [];
  const cause = 'The installed chart has no environment, so no new cluster inherits its addresses unaided.';
  const fix = `Upgrade it with the Helm value environment. ${ENVIRONMENT_PURPOSE}`;
  return [fault('lifetime', doctorReasons.EnvironmentMissing(cause, { fix }))];
}

/** With the attachment that Azure shows now, in place of the one that the operator last saw. */
function refreshed(reservation: ReservedIP, azure: AzureEvidence): ReservedIP {
  const { status } = reservation;
  const ip = ipWith(status?.address, azure);
  if (!ip || !status?.azure) return reservation;
  return { ...reservation, status: { ...status, azure: { ...status.azure, attachedTo: attachmentOf(ip)?.id } } };
}

/** With no DNS label to blame, a refused write is the cloud provider making an IP of its own. */
function lacksGrant({ cause }: SyncError, service: Service): boolean {
  return cause === 'refused' || (cause === 'ipWriteRefused' && readField(service, DNS_LABEL) === undefined);
}

const UNMET = [azureReasons.FixedSettingDiffers.reason, azureReasons.SettingPending.reason];

/** The operator keeps a reservation Ready while its IP lacks such a setting, because the address works. */
function checkSettings(reservation: ReservedIP): Check[] {
  const ready = conditionOf(reservation, 'Ready');
  return ready && UNMET.includes(ready.reason) ? [hint('reservation', findingIn(ready))] : [];
}
