// Names a write so that its repeat by a later run has the same name, and any other step has another.
import { groupNameOf, isWithin } from '../sandbox/azure/resource-ids.ts';

const REHEARSAL = 'rehearsal';

const keysOf = (object) => Object.keys(object ?? {}).toSorted();

export const isOfRehearsal = (name) => name.includes(REHEARSAL);

/** A lock or a validation is sent more than once with the same body, so the IP's state is part of the name. */
function stateOf({ id, tags, properties }) {
  const ours = keysOf(tags).filter((key) => /^(k8s-azure-service|reservedip-(owner|untagged-at))$/.test(key));
  return `in ${groupNameOf(id).toLowerCase()}, ${properties.ipConfiguration ? 'attached' : 'free'}, tagged ${ours}`;
}

export function nameOfAzureWrite({ method, kind, path, body }, azure, witness) {
  if (kind === 'loadBalancer')
    return `${method} ${kind}${azure.ips().some(witness.isUnexpected) ? ` ${REHEARSAL}` : ''}`;
  const ips = azure.ips().filter(({ id }) => (body?.resources ?? [path]).some((target) => isWithin(target, id)));
  // A move is of whichever IPs are ready together, which must not make it a new write each time.
  const whose = ips.map(({ properties }) => witness.labelOf(properties.ipAddress) ?? REHEARSAL);
  const [label = witness.knowsName(path) ? 'absent' : REHEARSAL] = body?.resources
    ? whose.filter(isOfRehearsal).concat('IPs')
    : whose;
  const tags = body?.tags
    ? ` to ${keysOf(body.tags).length} tags, ${body.tags['reservedip-untagged-at']?.replace(/\d.*/, 'a time')}`
    : '';
  return `${method} ${kind} ${label} (${[...new Set(ips.map(stateOf))].toSorted().join('; ')})${tags}`;
}

export function nameOfKubernetesWrite({ method, path, body }, witness) {
  const { metadata: { name, annotations = {} } = {}, spec } = body ?? {};
  const target = [path.replace(/.*\/namespaces\//, ''), method === 'POST' && name].filter(Boolean).join('/');
  const records = ['handover', 'reconcile-at'].filter((key) => `reservedip.io/${key}` in annotations);
  // A Service is restored after a move, and also when one is given up.
  const ips = witness.ipsOf(target.replace(/\/(services|reservedips)\//, '/'));
  const groups = new Set(ips.map(({ id }) => groupNameOf(id).toLowerCase()));
  return [method, target, spec?.type, ...records, ...groups].filter(Boolean).join(' ');
}
