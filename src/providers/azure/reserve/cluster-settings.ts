import { command } from '../../../findings/shell.ts';
import { groupID, groupIn, subscriptionIn } from '../arm/ids.ts';
import type { PublicIP } from '../public-ip/model.ts';

/** How to create a cluster whose traffic leaves from the IP, with each tool. */
export function clusterSettings(ip: PublicIP): string[] {
  const sections = ip.sku?.name === 'StandardV2' ? forNATGateway(ip.id) : forLoadBalancer(ip.id);
  return [
    `For a new cluster's traffic to leave from ${ip.ipAddress}:`,
    ...Object.entries({ ...grant(ip.id), ...sections }).flatMap(([heading, lines]) => [
      '',
      heading,
      ...lines.map((line) => `  ${line}`),
    ]),
    '',
    'For a cluster that exists, apply this ReservedIP and follow its status.',
  ];
}

function grant(id: string): Record<string, string[]> {
  const scope = groupID(subscriptionIn(id)!, groupIn(id)!);
  const who = ['--assignee-object-id', 'PRINCIPAL_ID', '--assignee-principal-type', 'ServicePrincipal'];
  return {
    "First grant the cluster's identity, if it exists yet. Otherwise LoadBalancer Services fail until the operator has made the grant.":
      [command('az', 'role', 'assignment', 'create', '--role', 'Network Contributor', ...who, '--scope', scope)],
  };
}

function forLoadBalancer(id: string): Record<string, string[]> {
  return {
    'Then add this to az aks create:': [command('--load-balancer-outbound-ips', id)],
    'or to network_profile in Terraform:': ['load_balancer_profile {', `  outbound_ip_address_ids = ["${id}"]`, '}'],
    'or to networkProfile in Bicep:': [`loadBalancerProfile: { outboundIPs: { publicIPs: [{ id: '${id}' }] } }`],
    ...forOwnGateway(id, 'Standard'),
  };
}

function forNATGateway(id: string): Record<string, string[]> {
  return {
    'Then add this to az aks create, which needs the extension aks-preview for it:': [
      command('--outbound-type', 'managedNATGatewayV2', '--nat-gateway-outbound-ips', id),
    ],
    'or to networkProfile in Bicep, with API version 2026-06-01 or newer:': [
      "outboundType: 'managedNATGateway'",
      `natGatewayProfile: { sku: 'StandardV2', outboundIPs: { publicIPs: ['${id}'] } }`,
    ],
    ...forOwnGateway(id, 'StandardV2'),
  };
}

function forOwnGateway(id: string, sku: string): Record<string, string[]> {
  return {
    [`With a ${sku} NAT gateway of your own, give the IP to that instead. In Terraform:`]: [
      'resource "azurerm_nat_gateway_public_ip_association" "outbound" {',
      '  nat_gateway_id       = azurerm_nat_gateway.outbound.id',
      `  public_ip_address_id = "${id}"`,
      '}',
    ],
  };
}
