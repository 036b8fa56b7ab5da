import type { ReservedIPSpec } from '../../../api/reserved-ip.ts';
import type { Finding } from '../../../findings/finding.ts';
import { command } from '../../../findings/shell.ts';
import { regionName } from '../discovery.ts';
import { azureReasons } from '../reasons.ts';
import type { PublicIP } from './model.ts';

type Purpose = Pick<ReservedIPSpec, 'ipFamily' | 'outbound'>;

/** Why a cluster in `location` cannot use the IP for this purpose. */
export function unfitness(
  ip: PublicIP,
  { ipFamily: family, outbound }: Purpose,
  location: string,
): Finding | undefined {
  const unusable = (cause: string, fix: string, ...update: string[]): Finding =>
    azureReasons.UnusableIP(`The IP ${ip.name} ${cause}`, {
      fix,
      command:
        update.length > 0 ? command('az', 'network', 'public-ip', 'update', '--ids', ip.id, ...update) : undefined,
    });
  const { sku, tier, version, region } = propertiesOf(ip);

  if (ip.publicIPAllocationMethod !== 'Static') {
    return unusable('is dynamic.', 'While it still has its address, make it static:', '--allocation-method', 'Static');
  }
  if (sku === 'Basic') return unusable('has the Basic SKU.', 'While nothing uses it, upgrade it:', '--sku', 'Standard');
  if (isV2WithoutUse(ip, outbound)) {
    return unusable(
      'has the StandardV2 SKU, which no load balancer takes.',
      'For a NAT gateway, set spec.outbound: true.',
    );
  }
  if (tier !== 'Regional') {
    return unusable(
      `is ${sku} ${tier}, and the load balancer takes only Standard Regional.`,
      'That cannot be changed: reserve a new address.',
    );
  }
  if (region !== location) {
    return unusable(
      `is in ${ip.location} and the cluster is in ${location}.`,
      'An address cannot change region: use a cluster there, or reserve a new one under another name.',
    );
  }
  return version === family
    ? undefined
    : unusable(`is ${version}.`, `Recreate the ReservedIP with ipFamily: ${version}.`);
}

/** A status or a manifest names the SKU only where it keeps Services off the address. */
export function specialSKU({ sku }: Pick<PublicIP, 'sku'>): 'StandardV2' | undefined {
  return sku?.name === 'StandardV2' ? 'StandardV2' : undefined;
}

function isV2WithoutUse(ip: PublicIP, outbound: boolean | undefined): boolean {
  return !!specialSKU(ip) && !outbound && !ip.natGateway;
}

/** With what Azure takes each to be when it is unset. */
function propertiesOf(ip: PublicIP): Record<'sku' | 'tier' | 'version' | 'region', string> {
  const { name: sku = 'Basic', tier = 'Regional' } = ip.sku ?? {};
  return { sku, tier, version: ip.publicIPAddressVersion ?? 'IPv4', region: regionName(ip.location ?? '') };
}
