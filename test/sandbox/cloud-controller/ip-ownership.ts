// Which IPs the cloud controller takes for a Service's, and what it makes of them.
import { isDeepStrictEqual } from 'node:util';
import { sameID } from '../azure/resource-ids.ts';
import { keyOf, type Service } from '../kube/objects.ts';
import type { PublicIP } from './ip-cache.ts';
import * as fields from './service-fields.ts';

const SERVICE_TAG = 'k8s-azure-service';
const DNS_LABEL_TAG = 'k8s-azure-dns-label-service';
const CLUSTER_TAG = 'k8s-azure-cluster-name';

/** The Services that an IP's tags name. With none, the IP is the user's. */
export function taggedServices({ tags }: PublicIP) {
  const names = (tags?.[SERVICE_TAG] || tags?.service || '').split(',');
  return names.map((name) => name.trim()).filter(Boolean);
}

function taggedFor(services: string[], ip: PublicIP): PublicIP {
  return { ...ip, tags: { ...ip.tags, [SERVICE_TAG]: services.join(',') } };
}

/** The IP once a Service has left it to the others. */
export function leftBy(service: Service, ip: PublicIP): PublicIP {
  const { tags = {}, ...rest } = taggedFor(
    taggedServices(ip).filter((name) => name !== keyOf(service)),
    ip,
  );
  if (tags[DNS_LABEL_TAG] === keyOf(service)) delete tags[DNS_LABEL_TAG];
  return { ...rest, tags };
}

export function tagsOfNewIP(service: Service) {
  return { [SERVICE_TAG]: keyOf(service), [CLUSTER_TAG]: fields.CLUSTER_NAME };
}

export function owns(service: Service, ip: PublicIP) {
  const services = taggedServices(ip);
  if (services.includes(keyOf(service))) {
    const cluster = ip.tags?.[CLUSTER_TAG] || ip.tags?.['kubernetes-cluster-name'];
    return !cluster || cluster === fields.CLUSTER_NAME;
  }
  const { ipAddress, publicIPAddressVersion: family } = ip.properties;
  if (services.length === 0 || !ipAddress) return false;
  return (
    fields.requestedAddress(service, family) === ipAddress || sameID(fields.requestedName(service, family), ip.name)
  );
}

/** IP tags cannot be changed, so the controller deletes its IP to get others. */
export function hasOtherIPTags(service: Service, { properties }: PublicIP) {
  const wanted = fields.requestedIPTags(service);
  return wanted !== undefined && !isDeepStrictEqual(new Set(wanted), new Set(properties.ipTags));
}

function dnsSettingsFor(service: Service, { name, tags, properties: { dnsSettings } }: PublicIP) {
  const label = fields.annotation(service, 'dns-label-name');
  if (label === undefined) return dnsSettings;
  const owner = tags?.[DNS_LABEL_TAG] ?? tags?.['kubernetes-dns-label-service'];
  if (owner && owner !== keyOf(service)) {
    throw new Error(`ensurePublicIPExists: the DNS label of pip(${name}) belongs to service ${owner}`);
  }
  if (sameID(label, dnsSettings?.domainNameLabel)) return dnsSettings;
  return label ? { ...dnsSettings, domainNameLabel: label } : undefined;
}

/** The IP as the controller would have it. It rewrites a user's IP too. */
export function adjusted(ip: PublicIP, service: Service, family: fields.Family): PublicIP {
  const services = taggedServices(ip);
  const joins = owns(service, ip) && !services.includes(keyOf(service));
  const joined = joins ? taggedFor([...services, keyOf(service)], ip) : ip;
  const takesLabel = services.length > 0 && fields.annotation(service, 'dns-label-name');
  return {
    ...joined,
    ...(takesLabel && { tags: { ...joined.tags, [DNS_LABEL_TAG]: keyOf(service) } }),
    sku: { ...ip.sku, name: 'Standard' },
    properties: { ...ip.properties, publicIPAddressVersion: family, dnsSettings: dnsSettingsFor(service, ip) },
  };
}
