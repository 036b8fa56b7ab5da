import type { Cloud } from './cloud.ts';
import { checkDdosPlan } from './ddos-plans.ts';
import { ArmError, networkError } from './protocol.ts';
import type { PublicIP } from './public-ips.ts';

const IPS_PER_GROUP = 800;

/** What is fixed at creation, by the code that refuses a change. */
const FIXED: Record<string, (ip: PublicIP) => string | undefined> = {
  ResourceAvailabilityZonesCannotBeModified: (ip) => ip.zones?.toSorted().join(),
  PublicIPAddressVersionCannotBeChanged: (ip) => ip.properties.publicIPAddressVersion,
  PublicIPAddressSkuTierCannotBeChanged: (ip) => ip.sku.tier,
  PublicIpPrefixCannotBeChanged: (ip) => ip.properties.publicIPPrefix?.id.toLowerCase(),
  IpTagsCannotBeModified: (ip) => JSON.stringify(ip.properties.ipTags),
};

export function checkPolicy({ settings: { denyByPolicy } }: Cloud, ip: PublicIP): void {
  if (typeof denyByPolicy === 'function' ? !denyByPolicy(ip) : !denyByPolicy) return;
  const message = `Resource '${ip.name}' was disallowed by policy. Policy identifiers: 'Deny public IP addresses'.`;
  throw new ArmError(403, 'RequestDisallowedByPolicy', message, { target: ip.name });
}

/** The rules for any IP that is written, new or not. */
export function checkIP(cloud: Cloud, ip: PublicIP): void {
  const { idleTimeoutInMinutes, publicIPAllocationMethod } = ip.properties;
  if (!/^[a-z0-9]([\w.-]{0,78}\w)?$/i.test(ip.name)) {
    throw networkError('InvalidResourceName', `Resource name ${ip.name} is invalid.`);
  }
  checkPolicy(cloud, ip);
  if (ip.sku.name !== 'Basic' && publicIPAllocationMethod !== 'Static') {
    throw networkError('StandardSkuPublicIPAddressMustBeStatic', `${ip.id} must use static allocation.`);
  }
  if (idleTimeoutInMinutes < 4 || idleTimeoutInMinutes > 30) {
    throw networkError('PublicIPIdleTimeoutIsOutOfRange', `The idle timeout of ${ip.id} must be 4 to 30 minutes.`);
  }
  if (ip.zones && cloud.settings.regionsWithoutZones.includes(ip.location)) {
    throw networkError('LocationNotSupportAvailabilityZones', `${ip.location} has no availability zones.`);
  }
  if (ip.zones?.some((zone) => !/^[123]$/.test(zone))) {
    throw networkError('InvalidAvailabilityZone', `The zones of ${ip.location} are 1, 2 and 3.`);
  }
  checkDnsLabel(cloud, ip);
  checkRoutingPreference(cloud, ip);
  checkDdosPlan(cloud, ip);
}

/** The rules are documented or reported, and their codes are not. */
function checkRoutingPreference(cloud: Cloud, { id, sku, zones, location, properties }: PublicIP): void {
  if (!properties.ipTags.some(({ ipTagType }) => ipTagType === 'RoutingPreference')) return;
  if (!zones?.length && !cloud.ips.get(id) && !cloud.settings.regionsWithoutZones.includes(location)) {
    throw networkError('RoutingPreferenceNeedsZones', `${id} has a routing preference, so its zones cannot be empty.`);
  }
  if (sku.name === 'Standard' && zones?.length !== 1 && properties.publicIPAddressVersion === 'IPv4') return;
  throw networkError('RoutingPreferenceNotSupported', `${id} must be a zone-redundant Standard IPv4 address.`);
}

/** Azure looks the name up only when it is set or changed. It must lead to this IP, or to another of the subscription. */
export function checkReverseName(cloud: Cloud, ip: PublicIP, current: PublicIP | undefined): void {
  const name = ip.properties.dnsSettings?.reverseFqdn;
  if (!name || name === current?.properties.dnsSettings?.reverseFqdn) return;
  if (ip.properties.publicIPAddressVersion === 'IPv6') {
    throw networkError('ReverseFqdnNotSupportedForIPv6', `${ip.id} cannot have a reverse name.`);
  }
  const host = name.replace(/\.$/, '').toLowerCase();
  const target = cloud.settings.dnsRecords[host] ?? host;
  // A scoped name is not known before its IP exists.
  const isOwnNameKnown = current ?? !ip.properties.dnsSettings?.domainNameLabelScope;
  const isTarget = ({ properties }: PublicIP) => [properties.ipAddress, properties.dnsSettings?.fqdn].includes(target);
  if (isOwnNameKnown && [ip, ...cloud.ips.all()].some(isTarget)) return;
  const message = `ReverseFqdn ${name} that PublicIPAddress ${ip.name} is trying to use does not belong to the subscription.`;
  throw networkError('ReverseFqdnDoesNotBelongToSubscription', message);
}

function checkDnsLabel(cloud: Cloud, ip: PublicIP): void {
  const { dnsSettings, publicIPAddressVersion, resourceGuid } = ip.properties;
  if (!dnsSettings) return;
  const { domainNameLabel: label, fqdn } = dnsSettings;
  if (!/^[a-z][a-z0-9-]{1,61}[a-z0-9]$/.test(label)) {
    throw networkError('InvalidDomainNameLabel', `The domain name label '${label}' is invalid.`);
  }
  if (cloud.settings.reservedDnsLabels.includes(label)) {
    throw networkError('DnsRecordIsReserved', `DNS record ${fqdn} is reserved by a previous owner.`);
  }
  // An IPv4 and an IPv6 address can share a name: one has its A record, the other its AAAA record.
  const holdsRecord = ({ properties: other }: PublicIP) =>
    other.dnsSettings?.fqdn === fqdn &&
    other.publicIPAddressVersion === publicIPAddressVersion &&
    other.resourceGuid !== resourceGuid;
  if (cloud.settings.takenDnsLabels.includes(label) || cloud.ips.all().some(holdsRecord)) {
    throw networkError('DnsRecordInUse', `DNS record ${fqdn} is already used by another public IP.`);
  }
}

export function checkQuota(cloud: Cloud, ip: PublicIP): void {
  const { ipQuota, allowBasicSku } = cloud.settings;
  const tooMany = (limit: number, what: string) =>
    `Cannot create more than ${limit} ${what} for this subscription in this region.`;
  if (ip.sku.name === 'Basic' && !allowBasicSku) {
    throw networkError('IPv4BasicSkuPublicIpCountLimitReached', tooMany(0, 'Basic SKU public IP addresses'));
  }
  if (cloud.ips.all().filter(({ location }) => location === ip.location).length >= ipQuota) {
    throw networkError('PublicIPCountLimitReached', tooMany(ipQuota, 'public IP addresses'));
  }
  if (cloud.ips.within(cloud.groupOf(ip.id).id).length >= IPS_PER_GROUP) {
    throw new ArmError(409, 'ResourceQuotaExceeded', `A group holds at most ${IPS_PER_GROUP} of ${ip.type}.`);
  }
}

export function checkChange(current: PublicIP, next: PublicIP): void {
  const refusal = (code: string) => networkError(code, `The request changes a fixed property of ${current.id}.`);
  if (current.location !== next.location) {
    const message = `The resource '${current.name}' already exists in location '${current.location}'.`;
    throw new ArmError(409, 'InvalidResourceLocation', message);
  }
  const isUpgrade = current.sku.name === 'Basic' && next.sku.name === 'Standard';
  if (current.sku.name !== next.sku.name && !isUpgrade) throw refusal('PublicIPAddressSkuCannotBeChanged');
  for (const [code, valueOf] of Object.entries(FIXED)) if (valueOf(current) !== valueOf(next)) throw refusal(code);

  const [before, after] = [current, next].map(({ properties }) => properties.dnsSettings);
  if (before && after && before.domainNameLabelScope !== after.domainNameLabelScope) {
    throw refusal('DomainNameLabelScopeCannotBeChanged');
  }
}
