import { PROGRAM } from '../../../api/names.ts';
import { derivedGUID } from '../arm/ids.ts';

export interface CustomRole {
  guid: string;
  name: string;
  description: string;
  actions: string[];
  /** The subscription that defines it, and the only one in which it can be assigned. */
  subscriptionID: string;
}

const IPS = 'Microsoft.Network/publicIPAddresses';
const LOCKS = 'Microsoft.Authorization/locks';
const ASSIGNMENTS = 'Microsoft.Authorization/roleAssignments';

export const ROLES = {
  operator: {
    description: 'Manage and lock public IPs, and let a cluster use them.',
    actions: [
      ...[IPS, LOCKS].flatMap((type) => [`${type}/read`, `${type}/write`, `${type}/delete`]),
      `${ASSIGNMENTS}/read`,
      `${ASSIGNMENTS}/write`,
    ],
  },
  observer: {
    description: "Find a cluster's identity and its outbound path, and tell whether a cluster still exists.",
    actions: [
      'Microsoft.Resources/subscriptions/resourceGroups/read',
      'Microsoft.ContainerService/managedClusters/read',
      'Microsoft.Network/natGateways/read',
    ],
  },
  'prefix user': {
    description: 'Draw addresses from a public IP prefix.',
    actions: ['Microsoft.Network/publicIPPrefixes/join/action'],
  },
  'DDoS plan user': {
    description: 'Put public IPs under a DDoS protection plan.',
    actions: ['Microsoft.Network/ddosProtectionPlans/join/action'],
  },
  'address user': {
    description: 'Put public IPs on a load balancer, without the right to change or delete them.',
    actions: [`${IPS}/read`, `${IPS}/join/action`],
  },
};

/** A role's name must be unique in the whole directory, so each subscription's carries its id. */
export function customRole(subscriptionID: string, kind: keyof typeof ROLES): CustomRole {
  const name = `${PROGRAM} ${kind} (${subscriptionID.toLowerCase()})`;
  return { guid: derivedGUID(name), name, subscriptionID, ...ROLES[kind] };
}

/** Lets the operator assign one role, to service principals other than itself. */
export function assignOnly(roleGUID: string, operatorPrincipalID: string): string {
  const limits = [
    `@Request[${ASSIGNMENTS}:RoleDefinitionId] ForAnyOfAnyValues:GuidEquals {${roleGUID}}`,
    `@Request[${ASSIGNMENTS}:PrincipalType] ForAnyOfAnyValues:StringEqualsIgnoreCase {'ServicePrincipal'}`,
    `@Request[${ASSIGNMENTS}:PrincipalId] ForAnyOfAllValues:GuidNotEquals {${operatorPrincipalID}}`,
  ];
  return `((!(ActionMatches{'${ASSIGNMENTS}/write'})) OR (${limits.join(' AND ')}))`;
}
