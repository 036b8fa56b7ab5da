// Names a write so that its repeat by a later run has the same name, and any other step has another.
import { groupNameOf, isWithin, lastSegment } from '../sandbox/azure/resource-ids.ts';

const REHEARSAL = 'rehearsal';
const OURS = 'reservedip.io/';

const keysOf = (object) => Object.keys(object ?? {}).toSorted();

/** A lock or a validation is sent more than once with the same body, so the IP's state is part of the name. */
function stateOf({ id, tags, properties }, witness) {
  const whose = witness.labelOf(properties.ipAddress) ?? REHEARSAL;
  const attached = properties.ipConfiguration ? 'attached' : 'free';
  return `${whose} in ${groupNameOf(id).toLowerCase()}, ${attached}, tagged ${keysOf(tags)}`;
}

const ipsOn = ({ properties }) => properties.frontendIPConfigurations.map((it) => it.properties.publicIPAddress.id);

/** The ids that a write is about. For a load balancer, those that it does not have yet. */
function targetsOf({ kind, path, body }, azure) {
  if (kind !== 'loadBalancer') return body?.resources ?? [path];
  const stored = ipsOn(azure.loadBalancer(groupNameOf(path), lastSegment(path)));
  return ipsOn(body).filter((id) => !stored.includes(id));
}

export const isOfRehearsal = (name) => name.includes(REHEARSAL);

export function nameOfAzureWrite(write, azure, witness) {
  const { method, kind, path, body } = write;
  const targets = targetsOf(write, azure);
  const ips = azure.ips().filter(({ id }) => targets.some((target) => isWithin(target, id)));
  const states = ips.map((ip) => stateOf(ip, witness)).toSorted();
  const absent = kind === 'loadBalancer' || witness.knowsName(path) ? 'absent' : `${REHEARSAL}, absent`;
  const tags = body?.tags ? ` to tags ${keysOf(body.tags)}` : '';
  return `${method} ${kind} (${states.join('; ') || absent})${tags}`;
}

/** A record is named by which of its parts are there, since their values hold times and generated names. */
function outlineOf(value) {
  if (value === null) return 'removed';
  if (!value.startsWith('{')) return value === 'ended' ? value : 'set';
  const record = JSON.parse(value);
  return [...keysOf(record), ...keysOf(record.annotations).map((field) => field.split('/').at(-1))].join('+');
}

export function nameOfKubernetesWrite({ method, path, body }, witness) {
  const { metadata: { name, annotations = {} } = {}, spec } = body ?? {};
  const target = [path.replace(/.*\/namespaces\/[^/]+\//, ''), method === 'POST' && name].filter(Boolean).join('/');
  const records = ['adoption', 'handover', 'name']
    .filter((key) => OURS + key in annotations)
    .map((key) => `${key}=${outlineOf(annotations[OURS + key])}`);
  // A pin is set on the way out, and again when a parked Service is given up.
  const ips = witness.ipsOf(path.replace(/.*\/namespaces\/([^/]+)\/services/, '$1'));
  const state = ips.some(({ properties }) => !properties.ipConfiguration) && '(free)';
  return [method, target, spec?.type, ...records, state].filter(Boolean).join(' ');
}
