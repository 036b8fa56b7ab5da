// Gives an address of the account its state. Every way to `protected` rests on something that was read, and whatever
// could not be read ends in `unknown`. Addresses with one cause get the same words, so that a command can print them once.
import { familyOf, sameAddress } from '../../api/address.ts';
import { adoptCommand, command, type Remedy } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { isTrue } from '../../api/reserved-ip.ts';
import { readField, type Service, splitList } from '../../api/service.ts';
import { azCommandOn } from '../../azure/arm/errors.ts';
import { groupIn, sameName } from '../../azure/arm/ids.ts';
import { attachmentOf, cloudProviderTagOf, holderOf, type PublicIP } from '../../azure/ip/model.ts';
import { ONLY_WITH_THE_SKU } from '../../azure/outbound/report.ts';
import { leadsToExistingIP, requestedIPs } from '../../azure/service/fields.ts';
import { claimOf } from '../../binding/claim.ts';
import { hasConsent } from '../../binding/consent.ts';
import { indexed } from '../../binding/view.ts';
import { addressRequests, PINNED_FIELD, poolsContaining } from '../../metallb/pool.ts';
import type { AccountFacts, AzureFacts } from './account-facts.ts';
import type { Address } from './account.ts';
import { aksTagOf } from './outbound.ts';

/** The state that each cause gives, in the order in which a person should deal with them. */
export const CAUSES = {
  /** Its Service belongs on a reserved address, which remembers it. */
  Stray: 'at risk',
  /** Its Service claims a ReservedIP that has another address, or none. */
  ClaimUnmet: 'at risk',
  /** It serves a Service, and `adopt` can save it. */
  NotReserved: 'at risk',
  /** MetalLB's: its ReservedIP is gone, and only its pool is left. */
  NotPinned: 'at risk',
  TaggedAsAKSOutbound: 'at risk',
  ApplicationGateway: 'at risk',
  OwnOutbound: 'at risk',
  /** In the node resource group, on anything else. */
  InNodeGroup: 'at risk',
  Idle: 'at risk',
  Dynamic: 'at risk',
  AKSOutbound: 'at risk',
  NotSeen: 'unknown',
  Reserved: 'protected',
  /** A static IP or a prefix of the user's, outside the node resource group. */
  OutsideCluster: 'protected',
  /** MetalLB's: the Service itself asks for it, and a pool of the user's has it. */
  PinnedByService: 'protected',
} as const;

export type Cause = keyof typeof CAUSES;
type State = (typeof CAUSES)[Cause];

export interface Verdict extends Remedy {
  state: State;
  cause: Cause;
  /** What was seen, or for `unknown` the login or right that would tell. */
  evidence: string;
}

function verdict(cause: Cause, evidence: string, remedy?: Remedy): Verdict {
  return { state: CAUSES[cause], cause, evidence, ...remedy };
}

export function judgeFor(addresses: Address[], facts: AccountFacts): (address: Address) => Verdict {
  const reservations = indexed(facts.reservations ?? []);
  const memories = Map.groupBy(
    addresses.filter(({ isOurs }) => isOurs).flatMap((home) => home.remembers.map((key) => ({ key, home }))),
    ({ key }) => key,
  );
  const homeOf = (service: Service, address: string): Address | undefined =>
    memories
      .get(keyOf(service))
      ?.map(({ home }) => home)
      .find(
        (it) =>
          it.address !== address && familyOf(it.address) === familyOf(address) && !hasConsent(service, [it.address]),
      );

  return (address) => {
    const found = facts.azure ? onAzure(address, facts.azure) : onBareMetal(address, facts);
    if (found.cause !== 'NotReserved') return found;
    // Adopting such an address would make the accident permanent, and leave the one that partners know unused.
    for (const service of address.reservation ? [] : address.services) {
      if (claimOf(service, reservations)) return claimUnmet(service, found);
      const home = homeOf(service, address.address);
      if (home) return stray(service, home);
    }
    return facts.lacksChart ? { ...found, fix: 'Install the chart, and then reserve what anyone relies on:' } : found;
  };
}

function claimUnmet({ metadata }: Service, { evidence }: Verdict): Verdict {
  return verdict('ClaimUnmet', `${evidence} Its Service claims a ReservedIP, and is not on that address.`, {
    fix: 'See why with:',
    command: command(PROGRAM, 'doctor', `service/${metadata.name}`, '-n', metadata.namespace),
  });
}

function stray(service: Service, home: Address): Verdict {
  const evidence = 'The Service has lost its claim to a reserved address that remembers it, and got this one instead.';
  return verdict('Stray', evidence, wayBack(service, home));
}

/** How a Service gets back to the address that remembers it. */
export function wayBack({ metadata: { name } }: Service, { address, owner, reservation, ip }: Address): Remedy {
  if (reservation) return { fix: `To get ${address} back, add ${name} to spec.serviceNames of ReservedIP ${owner}.` };
  if (ip) return { fix: 'To get the reserved address back, commit and apply what this prints:', command: FROM_AZURE };
  return {
    fix: `To get ${address} back, apply ReservedIP ${owner} with it in spec.address, and ${name} in spec.serviceNames.`,
  };
}

/** Prints the ReservedIPs of every address that the cluster's environment has. */
export const FROM_AZURE = command(PROGRAM, 'export', '--from-azure');

function notReserved({ services: [service], usedBy = '' }: Address, evidence: string): Verdict {
  const key = service ? keyOf(service) : /^Service ([^,]+)/.exec(usedBy)?.[1];
  return verdict('NotReserved', evidence, {
    fix: 'To reserve what anyone relies on, run:',
    command: key ? adoptCommand(key) : command(PROGRAM, 'adopt', '-A'),
  });
}

const IN_NODE_GROUP = 'The IP is in the node resource group, which is deleted with the cluster.';
const CLOUD_PROVIDERS = 'The IP belongs to the cloud provider, which may delete it with its Service.';

function onAzure(address: Address, azure: AzureFacts): Verdict {
  const { ip, resourceID = '' } = address;
  const group = groupIn(resourceID);
  // During a rescue the IP names its own group as its holder.
  const isInNodeGroup = [...azure.nodeGroups, ip && holderOf(ip)].some((it) => !!it && sameName(it, group));
  if (address.address.includes('/')) {
    return isInNodeGroup
      ? verdict('OwnOutbound', IN_NODE_GROUP, { fix: BESIDE_IT })
      : verdict('OutsideCluster', `It is a prefix in the group ${group}, which outlives the cluster.`);
  }
  if (!ip) return withoutIP(address, azure, isInNodeGroup);
  if (isInNodeGroup) return inNodeGroup(address, ip, azure);
  if (cloudProviderTagOf(ip)) return notReserved(address, CLOUD_PROVIDERS);
  if (ip.publicIPAllocationMethod !== 'Static') {
    return verdict('Dynamic', 'It is dynamic, so Azure takes the address back when the IP is detached.', {
      fix: 'Make it static:',
      command: azCommandOn(ip.id, 'network', 'public-ip', 'update', '--ids', ip.id, '--allocation-method', 'Static'),
    });
  }
  if (address.owner) return verdict('Reserved', `It is reserved in the group ${group}, which outlives the cluster.`);
  return azure.nodeGroups.length > 0
    ? verdict('OutsideCluster', `It is a static IP in the group ${group}, which outlives the cluster.`)
    : verdict('NotSeen', `It is not reserved, and no cluster's Nodes show whether ${group} is a node resource group.`);
}

const BESIDE_IT =
  'If partners allow-list it, apply a ReservedIP with outbound: true, and have them allow that address too. Its status then gives the command that adds it beside this one, and later the one that drops this one.';
const WITH_A_NEW_GATEWAY = `If partners allow-list it, have them allow one from "reserved-ip reserve --outbound --sku StandardV2" too. ${ONLY_WITH_THE_SKU}`;

function inNodeGroup(address: Address, ip: PublicIP, { paths }: AzureFacts): Verdict {
  const [attachment, aksTag] = [attachmentOf(ip), aksTagOf(ip)];
  // Without the cluster's own list, the tag is all there is to go by.
  if (aksTag && attachment && (address.outbound || paths.length === 0)) {
    return verdict(
      'AKSOutbound',
      'AKS made the IP for outbound traffic. It is deleted with the cluster, and cannot be saved.',
      {
        fix: ip.natGateway ? WITH_A_NEW_GATEWAY : BESIDE_IT,
      },
    );
  }
  if (address.outbound) {
    return verdict('OwnOutbound', `The cluster's traffic leaves from the address. ${IN_NODE_GROUP}`, {
      fix: BESIDE_IT,
    });
  }
  if (aksTag && address.inbound) {
    const evidence = `${IN_NODE_GROUP} Its tag ${aksTag} makes AKS take it for an outbound IP of its own, which AKS may delete sooner.`;
    return verdict('TaggedAsAKSOutbound', evidence, {
      fix: 'No traffic leaves from it, so remove the tag. It can then be adopted:',
      command: azCommandOn(ip.id, 'network', 'public-ip', 'update', '--ids', ip.id, '--remove', `tags.${aksTag}`),
    });
  }
  if (address.services.length > 0 || attachment?.kind === 'serviceFrontend') return notReserved(address, IN_NODE_GROUP);
  if (attachment?.kind === 'applicationGateway') {
    return verdict('ApplicationGateway', `An Application Gateway has the address. ${IN_NODE_GROUP}`, {
      fix: 'If anyone relies on it, move it to a gateway of your own, as "Application Gateway" in docs/rules/addresses.md says.',
    });
  }
  if (attachment) {
    return verdict('InNodeGroup', IN_NODE_GROUP, {
      fix: "If anyone relies on it, detach it, move it to a class's group, and import it.",
    });
  }
  return verdict('Idle', `Nothing uses the address. ${IN_NODE_GROUP}`, {
    fix: "If anyone relies on it, move it to a class's group, and import it.",
  });
}

/** The ReservedIP's status or the Service's fields tell where the IP is, and whether the cloud provider made it. */
function withoutIP(address: Address, azure: AzureFacts, isInNodeGroup: boolean): Verdict {
  const { reservation, services, resourceID = '' } = address;
  const requests = services.flatMap((it) => requestedIPs(it)).filter((it) => it.family === familyOf(address.address));
  const diesWithCluster = ({ group }: { group?: string }): boolean =>
    !group || azure.nodeGroups.some((it) => sameName(it, group));
  if (isInNodeGroup || (!resourceID && requests.some(diesWithCluster))) return notReserved(address, IN_NODE_GROUP);
  if (!resourceID && requests.length > 0 && !requests.some(leadsToExistingIP))
    return notReserved(address, CLOUD_PROVIDERS);

  const group = groupIn(resourceID) ?? requests[0]?.group;
  if (!group) return verdict('NotSeen', reservation ? NOT_REPORTED : OF_ANOTHER);
  const why = azure.unread.get(group.toLowerCase());
  if (why === undefined) return verdict('NotSeen', `Azure shows no IP with this address in the group ${group}.`);
  return reservation && isTrue(reservation, 'Ready')
    ? verdict('Reserved', `The operator reports it as reserved in the group ${group}, which outlives the cluster.`)
    : verdict('NotSeen', `Its IP, in the group ${group}, could not be read. ${why}`);
}

const NOT_REPORTED = 'Its ReservedIP is not ready, and says why.';
const OF_ANOTHER = 'A load balancer other than those of Azure and MetalLB gave it, and only its own settings can tell.';

/** Nothing outlives a cluster on bare metal, so an address is protected if the objects that make it again name it. */
function onBareMetal(address: Address, { pools, reservations, unseen }: AccountFacts): Verdict {
  const { reservation, pool, services, owner } = address;
  if (reservation && isTrue(reservation, 'Ready') && sameAddress(reservation.spec.address, address.address)) {
    return verdict('Reserved', 'Its ReservedIP is pinned to it.');
  }
  if (!pools || (pool && !reservations)) return verdict('NotSeen', unseen[0]?.why ?? OF_ANOTHER);
  if (pool && !reservation) {
    return verdict('NotPinned', 'Only a pool of this cluster keeps it, since its ReservedIP is gone.', {
      fix: `If anyone relies on it, apply ReservedIP ${owner} with it in spec.address.`,
    });
  }
  if (pool || services.length === 0) return verdict('NotSeen', NOT_REPORTED);
  if (poolsContaining(address.address, pools).length === 0) return verdict('NotSeen', OF_ANOTHER);
  // The operator's pin is in nobody's files.
  const asksForIt = (service: Service): boolean =>
    !readField(service, PINNED_FIELD) &&
    addressRequests(service).some(({ value }) => splitList(value).some((it) => sameAddress(it, address.address)));
  return services.every(asksForIt)
    ? verdict('PinnedByService', 'Its Service asks for it, and a pool of yours has it.')
    : notReserved(address, 'MetalLB chose the address, and a new cluster gives its Service whichever address is free.');
}
