// Which IP a ReservedIP should have once things are settled, going by Azure and not by the ReservedIP's conditions.
import { keyOf } from '../sandbox/kube/objects.ts';
import { CLASS_GROUP, environmentOf, holderOf, isOfAnotherEnvironment, knownAddressOf, ownerOf } from './facts.js';

/** Gives the `ip`, and the `obstacle` that keeps Services from it, each if there is one. */
export function entitlementOf(reservation, view) {
  const { ip, obstacle } = locate(reservation, view);
  if (reservation.metadata.deletionTimestamp) return { ip, obstacle: 'ReservationTerminating' };
  return { ip, obstacle: obstacle ?? (ip && (refusalOf(ip, reservation, view) ?? standingBy(ip, view))) };
}

/** Whether the operator must report that the IP's owner has another in its environment. */
export function hasDuplicate(ip, { azure }) {
  return ownedBy(ownerOf(ip), azure).some(
    (other) => other.name !== ip.name && environmentOf(other) === environmentOf(ip),
  );
}

const ownedBy = (key, azure) => azure.ips(CLASS_GROUP).filter((ip) => ownerOf(ip) === key);

function locate(reservation, view) {
  const { azure, addresses, site } = view;
  const known = knownAddressOf(reservation);
  if (known) {
    const ip = azure.ip(CLASS_GROUP, addresses.get(known).name);
    return ip?.properties.ipAddress === known ? { ip } : { obstacle: 'AddressLost' };
  }
  const pinned = reservation.spec.azure?.name;
  const ip = azure.ip(CLASS_GROUP, pinned ?? site.ipNameFor(reservation));
  if (ip) return { ip };
  return pinned ? { obstacle: 'IPNotFound' } : locateByOwner(keyOf(reservation), view);
}

function locateByOwner(key, view) {
  const { azure, site } = view;
  const { environment, create } = site.settings;
  const hasOwnIPs = azure.ips(CLASS_GROUP).some((ip) => environmentOf(ip) === environment);
  const isPlainlyAnothers = (ip) => isOfAnotherEnvironment(ip, site) && (hasOwnIPs || hasLiveHolder(ip, view));
  const [ip, ...more] = ownedBy(key, azure).filter((owned) => !isPlainlyAnothers(owned));
  if (!ip) return { obstacle: create ? undefined : 'CreationForbidden' };
  return more.length > 0 ? { obstacle: 'SeveralOwnedIPs' } : { ip };
}

function refusalOf(ip, reservation, { site }) {
  if (ownerOf(ip) !== keyOf(reservation)) return 'NotOwned';
  return isOfAnotherEnvironment(ip, site) ? 'OtherEnvironment' : undefined;
}

/** With no reason to stand by, the cluster must be the holder. */
function standingBy(ip, view) {
  if (!hasLiveHolder(ip, view)) return undefined;
  if (ip.properties.provisioningState === 'Failed' && !ip.properties.ipAddress) return 'CreationFailedElsewhere';
  return 'HeldByAnotherCluster';
}

const hasLiveHolder = (ip, { site, liveNodeGroups }) =>
  holderOf(ip) !== site.nodeGroup && liveNodeGroups.includes(holderOf(ip));
