// What people do to a cluster. A step gives false when it finds nothing to act on.
import { keyOf } from '../sandbox/kube/objects.ts';
import { addressesOf, CLAIM, conditionOf, CONSENT, GROUP, IPV4, PIP_NAME, reservedIP } from '../support/manifests.js';
import {
  addressesRemembering,
  claimsOf,
  CLASS_GROUP,
  holderOf,
  ipNameIn,
  namersOf,
  namesIn,
  ownerOf,
  pinsOf,
} from './facts.js';
import {
  apply,
  fileOf,
  INTRUDER,
  IPV4_RESERVATIONS,
  IPV6_RESERVATION,
  isOrdinary,
  NAMESPACES,
  PORTS,
  reservationFor,
  serviceFor,
  setNames,
  somePolicy,
  storedIn,
} from './files.js';

function someClaim(serviceName, dice) {
  const name = dice.pick(IPV4_RESERVATIONS);
  return serviceName === 'dual' && dice.chance(0.9) ? `${name},${IPV6_RESERVATION}` : name;
}

/** Blue and green each favour a namespace. With even odds, most Services would only ever wait on standby. */
function someService(site, dice) {
  const name = dice.pick(Object.keys(PORTS));
  const favourite = NAMESPACES[['blue', 'green'].indexOf(site.role)] ?? dice.pick(NAMESPACES);
  return serviceFor(dice.chance(0.7) ? favourite : dice.pick(NAMESPACES), name, { [CLAIM]: someClaim(name, dice) });
}

/** A step on one of the stored objects that `suits`. */
function onSome(kind, act, suits = () => true) {
  return async ({ azure, site, dice, note }) => {
    const object = dice.pick(storedIn(site[kind]).filter(suits));
    if (!object) return false;
    note(keyOf(object));
    return act(site.api, object, { azure, site, dice, note });
  };
}

const annotate = (api, service, annotations) => api.patch('Service', keyOf(service), { metadata: { annotations } });
const setSpec = (api, reservation, spec) => api.patch('ReservedIP', keyOf(reservation), { spec });

const withName = (reservation, name) => [...new Set([...namesIn(reservation), name])];
const withoutName = (reservation, name) => namesIn(reservation).filter((it) => it !== name);

/** Takes the Service's name out of each ReservedIP but those that are to keep it. Gives whether there was any. */
async function dropName(site, service, keeping = []) {
  const namers = namersOf(service, storedIn(site.reservations)).filter((it) => !keeping.includes(it.metadata.name));
  for (const namer of namers) await setNames(site, namer, withoutName(namer, service.metadata.name));
  return namers.length > 0;
}

/** The files link the Service to its ReservedIPs in one way, and whatever named it before no longer does. */
function applyTogether(link, order) {
  return async ({ site, dice, note }) => {
    const annotated = someService(site, dice);
    const { namespace, name } = annotated.metadata;
    const policy = somePolicy(dice);
    const reservations = claimsOf(annotated).map((claim) => {
      const stored = site.reservations.get(`${namespace}/${claim}`);
      const serviceNames = (link === 'name' ? withName : withoutName)(stored, name);
      return reservationFor(namespace, claim, { ...policy, serviceNames });
    });
    note(keyOf(annotated), claimsOf(annotated), policy.reclaimPolicy);
    await dropName(site, annotated, claimsOf(annotated));
    return apply(site, ...order(reservations, link === 'name' ? serviceFor(namespace, name) : annotated));
  };
}

const reservationsFirst = (reservations, service) => [...reservations, service];
const serviceFirst = (reservations, service) => [service, ...reservations];
const serviceAlone = (reservations, service) => [service];

/** A step that has a stored ReservedIP of the Service's namespace name it, after `prepare` if that finds work to do. */
function naming(prepare) {
  return onSome(
    'services',
    async (api, service, { site, dice, note }) => {
      const { namespace, name } = service.metadata;
      const candidates = IPV4_RESERVATIONS.flatMap((it) => site.reservations.get(`${namespace}/${it}`) ?? []);
      const reservation = dice.pick(candidates.filter((it) => !namesIn(it).includes(name)));
      if (!reservation || !(await prepare(site, service))) return false;
      note('in', reservation.metadata.name);
      return setNames(site, reservation, withName(reservation, name));
    },
    isOrdinary,
  );
}

const isLinked = (site, service) =>
  claimsOf(service).length > 0 || namersOf(service, storedIn(site.reservations)).length > 0;

/** A Service that was served and deleted comes back from files that have lost the link to its address. */
async function bringBackUnlinked({ azure, site, dice, note }) {
  const files = NAMESPACES.flatMap((namespace) => Object.keys(PORTS).map((name) => serviceFor(namespace, name)));
  const wasServed = (file) => !site.services.get(keyOf(file)) && addressesRemembering(file, site, azure).length > 0;
  const file = dice.pick(files.filter(wasServed));
  if (!file) return false;
  note(keyOf(file));
  await dropName(site, file);
  return apply(site, file);
}

/** A step in which one namespace asks for an IP of the other. */
function intrusion(manifestFor) {
  return ({ azure, site, dice, note }) => {
    const namespace = dice.pick(NAMESPACES);
    const others = azure.ips(CLASS_GROUP).filter((ip) => ownerOf(ip)?.startsWith(`${namespace}/`) === false);
    const ip = dice.pick(others.filter(({ properties }) => properties.ipAddress?.includes('.')));
    if (!ip) return false;
    note(namespace, 'asks for', ip.name, ip.properties.ipAddress);
    return apply(site, ...manifestFor(namespace, ip, dice));
  };
}

const handWritten = (namespace, field, value) => [
  serviceFor(namespace, INTRUDER, { [GROUP]: CLASS_GROUP, [field]: value }),
];

/** Takes one reservation a stage further through a life that needs every kind of write to Azure. */
async function ageShortLived({ azure, site, note }) {
  const [namespace, name] = ['short-lived', site.name];
  const stored = site.reservations.get(`${namespace}/${name}`);
  if (!stored) return apply(site, reservationFor(namespace, name));
  note(stored.status?.summary);
  if (stored.metadata.deletionTimestamp || conditionOf(stored, 'Ready')?.status !== 'True') return false;
  if (stored.spec.reclaimPolicy === 'Delete') {
    return stored.metadata.finalizers ? site.api.delete('ReservedIP', keyOf(stored)) : false;
  }
  const ip = azure.ip(CLASS_GROUP, ipNameIn(stored.status.azure.resourceID));
  if (holderOf(ip) !== site.nodeGroup) return site.api.delete('ReservedIP', keyOf(stored));
  if (conditionOf(stored, 'Protected')?.status !== 'True') return false;
  return setSpec(site.api, stored, ip.tags.stage ? { reclaimPolicy: 'Delete' } : { azure: { tags: { stage: 'old' } } });
}

function restoreClaim(api, service, { site }) {
  const { addresses } = pinsOf(service);
  const kept = storedIn(site.reservations).filter(({ status }) => addresses.includes(status?.address));
  return kept.length > 0 && annotate(api, service, { [CLAIM]: kept.map(({ metadata }) => metadata.name).join(',') });
}

export const USER_STEPS = [
  {
    name: 'apply a ReservedIP, then a Service that claims it',
    weight: 40,
    run: applyTogether('annotation', reservationsFirst),
  },
  {
    name: 'apply a Service, then the ReservedIP that it claims',
    weight: 40,
    run: applyTogether('annotation', serviceFirst),
  },
  { name: 'apply a claiming Service alone', weight: 15, run: applyTogether('annotation', serviceAlone) },
  {
    name: 'apply a ReservedIP, then a Service that it names',
    weight: 40,
    run: applyTogether('name', reservationsFirst),
  },
  { name: 'apply a Service, then a ReservedIP that names it', weight: 40, run: applyTogether('name', serviceFirst) },
  { name: 'apply a plain Service alone', weight: 15, run: applyTogether('name', serviceAlone) },
  { name: 'bring a deleted Service back with no claim', weight: 20, run: bringBackUnlinked },
  { name: 'name a Service that claims nothing', weight: 20, run: naming((site, service) => !isLinked(site, service)) },
  { name: 'name a Service that has a claim already', weight: 10, run: naming(isLinked) },
  { name: 'move a name', weight: 40, run: naming(dropName) },
  {
    name: 'drop a name',
    weight: 25,
    run: onSome('services', (api, service, { site }) => dropName(site, service), isOrdinary),
  },
  {
    name: 'mistype a name',
    weight: 10,
    run: onSome(
      'reservations',
      (api, reservation, { site }) => {
        const [first, ...rest] = namesIn(reservation);
        return setNames(site, reservation, [...new Set([`${first}x`, ...rest])]);
      },
      (reservation) => namesIn(reservation)[0] in PORTS,
    ),
  },
  {
    name: 'agree to go without a remembered address',
    weight: 10,
    run: onSome(
      'services',
      (api, service, { azure, site }) => {
        const remembering = addressesRemembering(service, site, azure);
        return remembering.length > 0 && annotate(api, service, { [CONSENT]: remembering.join(',') });
      },
      (service) => addressesOf(service).length === 0,
    ),
  },
  {
    name: 'replace a Service',
    weight: 70,
    run: onSome('services', (api, service) => api.replace(fileOf(service)), isOrdinary),
  },
  {
    name: 'replace a ReservedIP',
    weight: 30,
    run: onSome('reservations', (api, { metadata: { namespace, name, resourceVersion }, spec }) =>
      api.replace(reservedIP(namespace, name, spec, { resourceVersion })),
    ),
  },
  {
    name: 'delete a Service',
    weight: 60,
    run: onSome('services', (api, service) => api.delete('Service', keyOf(service))),
  },
  {
    name: 'delete a ReservedIP',
    weight: 50,
    run: onSome('reservations', (api, reservation) => api.delete('ReservedIP', keyOf(reservation))),
  },
  {
    name: 'move a claim',
    weight: 40,
    run: onSome(
      'services',
      (api, service, { dice, note }) => {
        const claim = someClaim(service.metadata.name, dice);
        note(claim);
        return annotate(api, service, { [CLAIM]: claim });
      },
      (service) => isOrdinary(service) && claimsOf(service).length > 0,
    ),
  },
  {
    name: 'remove a claim',
    weight: 15,
    run: onSome('services', (api, service) => annotate(api, service, { [CLAIM]: null }), isOrdinary),
  },
  {
    name: 'replace a Service with a file that lacks its claim',
    weight: 15,
    run: onSome(
      'services',
      (api, { metadata }) => api.replace(serviceFor(metadata.namespace, metadata.name)),
      (service) => isOrdinary(service) && claimsOf(service).length > 0,
    ),
  },
  {
    name: 'put a dropped claim back',
    weight: 15,
    run: onSome('services', restoreClaim, (service) => claimsOf(service).length === 0),
  },
  {
    name: 'agree to lose an address',
    weight: 25,
    run: onSome(
      'services',
      (api, service) => annotate(api, service, { [CONSENT]: addressesOf(service).join(',') }),
      (service) => addressesOf(service).length > 0,
    ),
  },
  {
    name: "change a Service's type",
    weight: 15,
    run: onSome('services', (api, service) => {
      const type = service.spec.type === 'LoadBalancer' ? 'ClusterIP' : 'LoadBalancer';
      return api.patch('Service', keyOf(service), { spec: { type } });
    }),
  },
  {
    name: 'set Retain or Delete',
    weight: 50,
    run: onSome('reservations', (api, reservation, { dice, note }) => {
      const policy = somePolicy(dice);
      note(policy.reclaimPolicy);
      return setSpec(api, reservation, policy);
    }),
  },
  {
    name: "change a ReservedIP's tags",
    weight: 30,
    run: onSome('reservations', (api, reservation, { dice }) =>
      setSpec(api, reservation, { azure: { tags: { team: dice.pick(['red', 'amber', 'teal']) } } }),
    ),
  },
  {
    name: "ask for another namespace's IP by a ReservedIP",
    weight: 10,
    run: intrusion((namespace, ip, dice) => [
      reservationFor(namespace, INTRUDER, { azure: { name: ip.name }, ...somePolicy(dice) }),
      serviceFor(namespace, INTRUDER, { [CLAIM]: INTRUDER }),
    ]),
  },
  {
    name: "ask for another namespace's IP by its name",
    weight: 10,
    isDenied: true,
    run: intrusion((namespace, ip) => handWritten(namespace, PIP_NAME, ip.name)),
  },
  {
    name: "ask for another namespace's IP by its address",
    weight: 10,
    isDenied: true,
    run: intrusion((namespace, ip) => handWritten(namespace, IPV4, ip.properties.ipAddress)),
  },
  {
    name: 'delete a namespace',
    weight: 2,
    run: ({ site, dice, note }) => {
      const namespace = dice.pick(NAMESPACES);
      note(namespace);
      return site.api.delete('Namespace', namespace);
    },
  },
  { name: 'age a short-lived ReservedIP', weight: 120, run: ageShortLived },
];
