// The manifests that people apply.
import { keyOf } from '../sandbox/kube/objects.ts';
import { CLAIM, loadBalancer, reservedIP } from '../support/manifests.js';
import { namesIn } from './facts.js';

export const NAMESPACES = ['shop', 'mail'];
export const IPV4_RESERVATIONS = ['a', 'b', 'c'];
export const IPV6_RESERVATION = 'six';
/** `twin` cannot share an address with `web`. */
export const PORTS = { web: 80, twin: 80, api: 443, dual: 53 };

export const INTRUDER = 'intruder';
export const isOrdinary = ({ metadata }) => metadata.name !== INTRUDER;

export function reservationFor(namespace, name, spec = {}) {
  const ipFamily = name === IPV6_RESERVATION ? 'IPv6' : 'IPv4';
  return reservedIP(namespace, name, { ipFamily, ...spec });
}

export function serviceFor(namespace, name, annotations) {
  const ipFamilyPolicy = name === 'dual' ? 'RequireDualStack' : 'SingleStack';
  return loadBalancer(namespace, name, { annotations, ipFamilyPolicy, port: PORTS[name] ?? 8080 });
}

export const somePolicy = (dice) => ({ reclaimPolicy: dice.pick(['Retain', 'Delete']) });

export async function apply(site, ...manifests) {
  const { api } = site;
  const name = manifests[0].metadata.namespace;
  if (!(await api.get('Namespace', name))) await api.create({ kind: 'Namespace', metadata: { name } });
  for (const manifest of manifests) {
    site.noteNames(manifest, namesIn(manifest));
    await api.apply(manifest, { force: true });
  }
}

export function setNames(site, reservation, serviceNames) {
  site.noteNames(reservation, serviceNames);
  return site.api.patch('ReservedIP', keyOf(reservation), { spec: { serviceNames } });
}

export function storedIn(history) {
  return history.mirror
    .values()
    .filter(({ metadata }) => NAMESPACES.includes(metadata.namespace))
    .toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
}

/** What a repository would hold for the cluster: no status, and none of the operator's fields. */
export function filesOf(site) {
  const reservations = storedIn(site.reservations).map(({ metadata, spec }) =>
    reservationFor(metadata.namespace, metadata.name, spec),
  );
  return [...reservations, ...storedIn(site.services).filter(isOrdinary).map(fileOf)];
}

export function fileOf({ metadata: { namespace, name, annotations } }) {
  return serviceFor(namespace, name, { [CLAIM]: annotations?.[CLAIM] });
}

export async function applyFiles(site, files) {
  for (const file of files) await apply(site, file);
}
