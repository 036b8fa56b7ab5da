// A hold keeps a Service pending by making it ask for an IP that does not exist. For that it overwrites the fields in
// which the Service's owner may have asked for another IP. Their values are set aside in an annotation, and are judged
// once the claim can be bound. Each such field stays, with a placeholder, so that the webhook sees a change when the
// owner takes it out of the manifest.
import { isIPv6 } from 'node:net';
import { type Field, type FieldValues, readField, type Service, withFields } from '../../api/service.ts';
import { isRequest, MARKER_FIELD, markerOf } from '../../binding/decision.ts';
import { readSetAside, SET_ASIDE_FIELD, settingAside } from '../../binding/set-aside.ts';
import {
  AZURE_FIELDS,
  GROUP,
  IP_ADDRESS,
  IP_NAME,
  isManagedGroup,
  type Listers,
  LOAD_BALANCER_IP,
  PLACEHOLDER_ADDRESS,
  PLACEHOLDER_NAME,
  settingOf,
} from './fields.ts';

const PLACEHOLDERS: FieldValues = {
  [IP_NAME.IPv4]: PLACEHOLDER_NAME,
  [IP_NAME.IPv6]: PLACEHOLDER_NAME,
  [IP_ADDRESS.IPv4]: PLACEHOLDER_ADDRESS,
  [IP_ADDRESS.IPv6]: PLACEHOLDER_ADDRESS,
};
const IP_FIELDS = Object.keys(PLACEHOLDERS) as Field[];

/** Whether we wrote the binding fields, here or in the cluster that the Service was exported from. */
export function hasOurFields(service: Service, listers: Listers): boolean {
  const marker = markerOf(service);
  if (marker === 'bound') return true;
  const wasNeverBound = marker === undefined || (marker === 'held' && !isRequest(service));
  return !wasNeverBound && isManagedGroup(settingOf(service, GROUP), listers);
}

/** The hold for a Service as its owner wrote it. */
export function holdFieldsFor(service: Service, listers: Listers): FieldValues {
  if (hasOurFields(service, listers)) return AZURE_FIELDS.holdFields;
  const [group, loadBalancerIP] = [settingOf(service, GROUP), settingOf(service, LOAD_BALANCER_IP)];
  const requests = IP_FIELDS.filter((field) => settingOf(service, field));
  // With one of our groups the Service would count as bound.
  const isManaged = isManagedGroup(group, listers);
  const setAside = isManaged && asksForAnIP(service) ? [GROUP, ...requests] : requests;
  // An address annotation makes the cloud provider pass over spec.loadBalancerIP.
  const covered = isIPv6(loadBalancerIP ?? '') ? [...requests, IP_ADDRESS.IPv6] : requests;
  return {
    ...AZURE_FIELDS.holdFields,
    ...Object.fromEntries(covered.map((field) => [field, PLACEHOLDERS[field]])),
    [GROUP]: isManaged ? undefined : group,
    [LOAD_BALANCER_IP]: loadBalancerIP,
    ...settingAside(service, setAside),
  };
}

/** The Service with the fields that its owner wrote in place of the hold's. One that the owner has changed since stays so. */
export function asWritten(service: Service): Service {
  const overwritten = IP_FIELDS.filter((field) => readField(service, field) === PLACEHOLDERS[field]);
  const values = Object.fromEntries(overwritten.map((field) => [field, readSetAside(service, field)]));
  const restored = withFields(service, [...overwritten, SET_ASIDE_FIELD], values);
  if (overwritten.length === 0) return restored;

  // A group that was set aside comes back only with an IP to look for in it.
  const group = settingOf(service, GROUP) ?? (asksForAnIP(restored) ? readSetAside(service, GROUP) : undefined);
  return group ? withOwnersGroup(restored, group) : restored;
}

/**
 * `hasOurFields` takes a group of ours for a binding of ours unless the marker is plainly `held`. The controller may just
 * have replaced that marker with a request to the webhook, so it is put back, to show that the owner wrote this group.
 */
function withOwnersGroup(service: Service, group: string): Service {
  return withFields(service, [GROUP, MARKER_FIELD], { [GROUP]: group, [MARKER_FIELD]: 'held' });
}

function asksForAnIP(service: Service): boolean {
  return [...IP_FIELDS, LOAD_BALANCER_IP].some((field) => settingOf(service, field));
}
