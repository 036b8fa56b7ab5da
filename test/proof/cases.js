// Makes one namespace's estate from a seed, and the files that someone has edited since it was applied.
import { CLAIM, DNS_LABEL, GROUP, loadBalancer, PIP_NAME, reservedIP } from '../support/manifests.js';

const AZURE = 'service.beta.kubernetes.io/azure-';

/** Every name ends in the case's own, so that an object can be traced to its case in any namespace. */
export class Case {
  /** Those of Services in a chart that `plan` is not shown. A Service is known by its place in `services`. */
  #hidden = new Set();
  edits = [];

  constructor(dice, id) {
    this.id = id;
    const isDualStack = dice.chance(0.15);
    const families = isDualStack ? ['IPv4', 'IPv6'] : ['IPv4'];
    this.reservations = families.map((ipFamily) => reservedIP(id, `${ipFamily.toLowerCase()}-${id}`, { ipFamily }));
    this.services = [];
    for (const [index, name] of (dice.chance(0.25) ? ['web', 'sharer'] : ['web']).entries()) {
      const link = dice.pick(['name', 'name', 'name', 'claim', 'claim', 'both', isDualStack ? 'name' : 'add-on']);
      this.#add(name, link, { port: 80 + index });
      if (link !== 'both' && dice.chance(0.35)) this.#hidden.add(index);
    }
    if (dice.chance(0.05)) this.#add('admin', 'none', { ipFamilyPolicy: 'SingleStack' });
    this.estate = structuredClone({ reservations: this.reservations, services: this.services });

    for (let left = dice.pick([0, 1, 1, 1, 2]); left > 0 && this.reservations.length > 0; left--) {
      const [name, edit] = dice.pick(Object.entries(Case.#EDITS));
      const index = dice.below(this.services.length);
      const target = { service: this.services[index], reservation: dice.pick(this.reservations) };
      if (edit(this, { ...target, isHidden: this.#hidden.has(index), dice }) !== false) this.edits.push(name);
    }
  }

  /** What `plan` is given. */
  get shown() {
    return [...this.reservations, ...this.services.filter((_, index) => !this.#hidden.has(index))];
  }

  /** Whether the files name every Service, as it was and as it is. */
  get namesAll() {
    return [...this.estate.services, ...this.services].every((it) => this.#isNamed(it));
  }

  /** Whether `plan` is shown a Service that asks for no reserved address, and so might be a renamed one. */
  get showsUnreserved() {
    const asks = ({ metadata: { annotations } }) => annotations[CLAIM] || annotations[PIP_NAME];
    return this.shown.some((it) => it.kind === 'Service' && !asks(it) && !this.#isNamed(it));
  }

  /** The one change that `plan` is not expected to see. */
  hidesRenameOf(service) {
    const index = this.services.indexOf(service);
    return this.#hidden.has(index) && service.metadata.name !== this.estate.services[index].metadata.name;
  }

  #isNamed({ metadata: { namespace, name } }) {
    return this.reservations.some((it) => it.metadata.namespace === namespace && it.spec.serviceNames?.includes(name));
  }

  #add(stem, link, options) {
    const { id, reservations } = this;
    const name = `${stem}-${id}`;
    const names = reservations.map(({ metadata }) => metadata.name);
    const ipFamilyPolicy = reservations.length > 1 ? 'RequireDualStack' : 'SingleStack';
    const claim = ['claim', 'both'].includes(link) ? names.join() : undefined;
    const annotations = link === 'add-on' ? { [GROUP]: 'my-ips', [PIP_NAME]: `${id}_${names[0]}` } : {};
    this.services.push(loadBalancer(id, name, { claim, annotations, ipFamilyPolicy, ...options }));
    if (['name', 'both'].includes(link)) for (const { spec } of reservations) (spec.serviceNames ??= []).push(name);
  }

  /** Each gives false if it does not apply. Of a chart that is not shown, only the claim and the name change. */
  static #EDITS = {
    'drop the claim': (_, { service: { metadata } }) =>
      CLAIM in metadata.annotations && delete metadata.annotations[CLAIM],
    "misspell the claim's key"(
      _,
      {
        service: {
          metadata: { annotations },
        },
      },
    ) {
      if (!annotations[CLAIM]) return false;
      annotations['reservedip.io/nmae'] = annotations[CLAIM];
      delete annotations[CLAIM];
    },
    "misspell the claim's value": (_, { service: { metadata } }) =>
      CLAIM in metadata.annotations && (metadata.annotations[CLAIM] += 'x'),
    'drop the names': (_, { reservation: { spec } }) => 'serviceNames' in spec && delete spec.serviceNames,
    'misspell a name': (_, { reservation: { spec } }) => 'serviceNames' in spec && (spec.serviceNames[0] += 'x'),
    'name the Service'({ reservations }, { service: { metadata }, isHidden }) {
      if (isHidden) return false;
      for (const { spec } of reservations)
        spec.serviceNames = [...new Set([...(spec.serviceNames ?? []), metadata.name])];
    },
    'rename the Service': (_, { service: { metadata } }) => (metadata.name = `new-${metadata.name}`),
    'rename the ReservedIP': (_, { reservation: { metadata } }) => (metadata.name = `new-${metadata.name}`),
    'drop the ReservedIP': (self, { reservation }) =>
      self.reservations.splice(self.reservations.indexOf(reservation), 1),
    "leave out the Service's namespace": (_, { service, isHidden }) => !isHidden && delete service.metadata.namespace,
    "leave out the ReservedIP's namespace": (_, { reservation }) => delete reservation.metadata.namespace,
    'make it a NodePort': (_, { service, isHidden }) =>
      !isHidden && !service.spec.loadBalancerSourceRanges && (service.spec.type = 'NodePort'),
    'change its families': (_, { service: { spec }, isHidden }) =>
      !isHidden && (spec.ipFamilyPolicy = spec.ipFamilyPolicy === 'SingleStack' ? 'RequireDualStack' : 'SingleStack'),
    'add a sharer'(self, { dice }) {
      const link = dice.pick(['claim', self.reservations.length > 1 ? 'claim' : 'add-on']);
      self.#add(`extra${self.services.length}`, link, {
        port: dice.pick([80, 90]),
        protocol: dice.pick(['TCP', 'TCP', 'UDP']),
      });
    },
    'add an unreserved Service': (self) => self.#add(`open${self.services.length}`, 'none', {}),
    'allow only other Services': (_, { reservation: { spec } }) =>
      (spec.allowedServices = { matchLabels: { tier: 'edge' } }),
    'name it in a second ReservedIP'({ id, reservations }, { service: { metadata }, reservation: { spec } }) {
      if (reservations.some((it) => it.metadata.name === `twin-${id}`)) return false;
      reservations.push(reservedIP(id, `twin-${id}`, { ipFamily: spec.ipFamily, serviceNames: [metadata.name] }));
    },
    'give it a DNS label': ({ id }, { service, isHidden }) =>
      !isHidden && (service.metadata.annotations[DNS_LABEL] = `label-${id}`),
    'ask for the label of another IP'({ id, reservations }, { service, isHidden }) {
      if (isHidden || reservations.some(({ spec }) => spec.azure)) return false;
      reservations.push(reservedIP(id, `labelled-${id}`, { azure: { dnsLabel: `label-${id}` } }));
      service.metadata.annotations[DNS_LABEL] = `label-${id}`;
    },
    'set an idle timeout': (_, { service, isHidden, dice }) =>
      !isHidden && (service.metadata.annotations[`${AZURE}load-balancer-tcp-idle-timeout`] = dice.pick(['30', '3600'])),
    'use SCTP': (_, { service, isHidden }) => !isHidden && (service.spec.ports[0].protocol = 'SCTP'),
    'limit its sources'(_, { service: { metadata, spec }, isHidden, dice }) {
      if (isHidden || spec.type !== 'LoadBalancer') return false;
      spec.loadBalancerSourceRanges = ['198.51.100.0/24'];
      if (dice.chance(0.5)) metadata.annotations[`${AZURE}allowed-ip-ranges`] = '192.0.2.0/24';
    },
  };
}
