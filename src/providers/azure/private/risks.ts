import { familyOf } from '../../../api/address.ts';
import { addressesOf, type Service } from '../../../api/service.ts';
import { pathOf, type Field } from '../../../api/service-fields.ts';
import type { Finding } from '../../../findings/finding.ts';
import { azureReasons } from '../reasons.ts';
import { INTERNAL_SUBNET, IP_ADDRESS, isInternal, settingOf } from '../service/annotations.ts';
import { requestedAddress } from '../service/requested-ip.ts';
import { SEE_THE_MANUAL } from './advice.ts';
import type { SubnetUsers } from './subnets.ts';

const keyOf = (field: Field): string => pathOf(field).at(-1)!;

/** What may cost an internal Service its address in a rebuild. Without `users`, a named subnet is not judged. */
export function privateRisksOf(service: Service, users: SubnetUsers | undefined): Finding[] {
  if (!isInternal(service)) return [];
  return [notPinned(service), inSharedSubnet(service, users)].filter((finding) => !!finding);
}

function notPinned(service: Service): Finding | undefined {
  const unpinned = (service.spec.ipFamilies ?? ['IPv4']).filter((family) => !requestedAddress(service, family));
  if (unpinned.length === 0) return undefined;
  const shown = addressesOf(service).filter((address) => unpinned.includes(familyOf(address)));
  const pins = unpinned.map(
    (family) => `${keyOf(IP_ADDRESS[family])}: ${shown.find((it) => familyOf(it) === family) ?? 'ADDRESS'}`,
  );
  return azureReasons.PrivateAddressNotPinned(
    `The private address${shown.map((it) => ` ${it}`).join(' and')} is not pinned, so a recreated Service or a new cluster gets whichever is free.`,
    { fix: `If clients rely on it, add to the Service's annotations: ${pins.join(' and ')}` },
  );
}

function inSharedSubnet(service: Service, users: SubnetUsers | undefined): Finding | undefined {
  const subnet = settingOf(service, INTERNAL_SUBNET);
  const user = subnet ? users?.get(subnet.toLowerCase()) : 'Nodes';
  if (!user) return undefined;
  return azureReasons.PrivateSubnetShared(
    `The private address is in the ${user}' subnet${subnet ? ` ${subnet}` : ''}, so a new cluster's ${user} may take it first. Azure then refuses the Service with PrivateIPAddressIsAllocated.`,
    {
      fix: `Name a subnet that holds only load balancer addresses in ${keyOf(INTERNAL_SUBNET)}, and pin an address of it. That changes the address once. ${SEE_THE_MANUAL}`,
    },
  );
}
