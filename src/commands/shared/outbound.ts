// Which IPs a cluster's traffic leaves from. Commands must not detach those.
import { get as getLoadBalancer } from '@azure/arm-network/api/loadBalancers';
import { type Arm, unlessMissing } from '../../azure/arm/client.ts';
import { ifForbidden } from '../../azure/arm/errors.ts';
import { groupIn, lastSegment, sameName } from '../../azure/arm/ids.ts';
import {
  type Attachment,
  attachmentOf,
  describeAttachment,
  isGateway,
  type PublicIP,
  tagOf,
} from '../../azure/ip/model.ts';
import { idsOf, namesIP, outboundPathOf } from '../../azure/outbound/path.ts';

/** Traffic leaves from an IP by this attachment. */
export interface OutboundUse extends Attachment {
  /** For a sentence: `the NAT gateway network/out`. */
  by: string;
}

/** Whether AKS made the IP for outbound traffic. It can be neither moved nor named as the user's own. */
export function isAKSOutboundIP(ip: PublicIP): boolean {
  return aksTagOf(ip) !== undefined;
}

/** The tag by which AKS takes the IP for an outbound one of its own. */
export function aksTagOf(ip: PublicIP): string | undefined {
  const ofGateway = ip.natGateway && tagOf(ip, 'aks-managed-cluster-name') ? 'aks-managed-cluster-name' : undefined;
  return ['aks-managed-type', 'type'].find((key) => /^aks-.*outbound-ip/.test(tagOf(ip, key) ?? '')) ?? ofGateway;
}

/** Tells a command which IPs serve outbound traffic. It reads each load balancer once, so make another for a fresh look. */
export class OutboundUses {
  readonly #arm: Arm;
  readonly #tests = new Map<string, Promise<(ip: PublicIP) => boolean>>();

  constructor(arm: Arm) {
    this.#arm = arm;
  }

  async of(ip: PublicIP): Promise<OutboundUse | undefined> {
    const attachment = attachmentOf(ip);
    if (!attachment) return undefined;
    const balancerID = attachment.id.replace(/\/frontendIPConfigurations\/.*/i, '').toLowerCase();
    const isOutbound = attachment.loadBalancerGroup ? (await this.#testFor(balancerID))(ip) : isGateway(attachment);
    return isOutbound ? { ...attachment, by: describeAttachment(attachment) } : undefined;
  }

  /** The frontend of an IP that serves both directions may have a Service's name, so names are the last resort. */
  #testFor(balancerID: string): Promise<(ip: PublicIP) => boolean> {
    const test =
      this.#tests.get(balancerID) ??
      this.#byRules(balancerID)
        .catch(ifForbidden(() => this.#byCluster(groupIn(balancerID)!)))
        .catch(ifForbidden(() => hasOutboundName));
    this.#tests.set(balancerID, test);
    return test;
  }

  async #byRules(id: string): Promise<(ip: PublicIP) => boolean> {
    const read = getLoadBalancer(this.#arm.network, groupIn(id)!, lastSegment(id));
    const balancer = await unlessMissing(read, 'ResourceNotFound', 'NotFound', 'ResourceGroupNotFound');
    const frontends = (balancer?.outboundRules ?? []).flatMap((rule) => idsOf(rule.frontendIPConfigurations));
    return (ip) => frontends.some((frontend) => sameName(frontend, ip.ipConfiguration?.id));
  }

  async #byCluster(nodeResourceGroup: string): Promise<(ip: PublicIP) => boolean> {
    const clusterID = (await this.#arm.getGroup(nodeResourceGroup))?.managedBy;
    const cluster = clusterID && (await this.#arm.getCluster(clusterID));
    return cluster ? (ip) => namesIP(outboundPathOf(cluster, []), ip.id) : hasOutboundName;
  }
}

function hasOutboundName(ip: PublicIP): boolean {
  return attachmentOf(ip)?.kind === 'outboundRule';
}
