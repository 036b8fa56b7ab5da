import { isIP } from 'node:net';
import { sameAddress } from '../api/address.ts';
import { type Finding, kubectlOn } from '../api/finding.ts';
import { CLAIM, POOL_LABEL } from '../api/names.ts';
import { reasons } from '../api/reasons.ts';
import {
  type Field,
  type FieldValues,
  hasFields,
  keyOfField,
  readField,
  readFields,
  type Service,
  showsAddress,
  withFields,
} from '../api/service.ts';
import { isHeld, isManaged } from '../binding/decision.ts';
import type { Candidate, Conflict, ServiceRules } from '../binding/provider.ts';
import { readSetAside, SET_ASIDE_FIELD, settingAside } from '../binding/set-aside.ts';
import { type SpeakerInputs, whyNotAnnounced } from './announcement.ts';
import {
  ADDRESSES,
  addressRequests,
  ADMITTED_TO,
  METALLB_FIELDS,
  NAME_PREFIX,
  PINNED_FIELD,
  POOL,
  type Pool,
  poolNameOf,
  REQUEST_FIELDS,
  requestedPool,
  reservedAddress,
  retainedAddressIn,
  SHARING_KEY,
} from './pool.ts';
import { metallbReasons } from './reasons.ts';

/** What the rules read of the cluster. */
export interface Listers {
  /** MetalLB's. */
  namespace: string;
  poolNamed(name: string): Pool | undefined;
  poolsRemembering?(service: Service): Pool[];
  /** When the chart was installed. */
  installedAt?: string;
  speakerInputsOf(service: Service, className: string): Omit<SpeakerInputs, 'address' | 'pool'>;
}

export function metallbRules(listers: Listers): ServiceRules {
  return {
    ...METALLB_FIELDS,
    scopeField: ADMITTED_TO,
    bindFields: ([reservation]) => bindFields(poolNameOf(reservation!.status!.address!)),
    // Dual stack is a conflict instead: a refused Service is not held, and would be given some other address.
    refusal: () => undefined,
    conflict: (candidate) =>
      dualStackConflict(candidate) ??
      requestConflict(candidate.service, candidate.reservations[0]?.status?.address) ??
      trafficPolicyConflict(candidate),
    pointsAt: (service, { status }) =>
      !!status?.address && readField(service, ADMITTED_TO) === poolNameOf(status.address),
    staysOn: (_, service, before) =>
      hasFields(service, METALLB_FIELDS.fields, readFields(before, METALLB_FIELDS.fields)),
    isBound: (service) => !!readField(service, ADMITTED_TO),
    asksForAddress: (service) => addressRequests(service).length > 0,
    retained: (address) => {
      const pool = isIP(address) ? listers.poolNamed(poolNameOf(address)) : undefined;
      return pool && retainedAddressIn(pool);
    },
    remembering: (service) =>
      listers.poolsRemembering?.(service).flatMap((pool) => retainedAddressIn(pool) ?? []) ?? [],
    installedAt: () => listers.installedAt,
    pinned,
    holdFieldsFor,
    asWritten: (service) => withoutPin(withoutHold(service)),
    whyDeny: (service) => whyDeny(service, listers),
    attachmentStatus: (service, { spec, status }) => ({
      finding: attachmentStatusOf(service, status!.address!, spec.className, listers),
    }),
  };
}

/** Every Service gets the sharing key from the start, so that a second one costs the first no change. */
function bindFields(pool: string): FieldValues {
  return { [ADMITTED_TO]: pool, [POOL]: pool, [SHARING_KEY]: pool };
}

/** Keeps the pool and the sharing key that the owner chose, for a Service that goes on without a reserved address. */
function holdFieldsFor(service: Service): FieldValues {
  const isOwners = (field: Field): boolean => readField(service, field)?.startsWith(NAME_PREFIX) === false;
  return {
    ...readFields(service, [SHARING_KEY].filter(isOwners)),
    ...settingAside(service, [POOL].filter(isOwners)),
    ...METALLB_FIELDS.holdFields,
  };
}

/** A pool that the owner has changed since stays. */
function withoutHold(service: Service): Service {
  const pool = isHeld(service, METALLB_FIELDS) ? readSetAside(service, POOL) : readField(service, POOL);
  return withFields(service, [POOL, SET_ASIDE_FIELD], { [POOL]: pool });
}

/** A Service that asks for its address waits for it while no pool has it. Any other would be given a different one. */
function pinned(service: Service, address: string): Service {
  if (addressRequests(service).length > 0) return service;
  return withFields(service, [ADDRESSES, PINNED_FIELD], { [ADDRESSES]: address, [PINNED_FIELD]: address });
}

/** The Service without our pin. A request that its owner has changed since stays. */
function withoutPin(service: Service): Service {
  const address = readField(service, PINNED_FIELD);
  if (address === undefined) return service;
  return withFields(
    service,
    readField(service, ADDRESSES) === address ? [ADDRESSES, PINNED_FIELD] : [PINNED_FIELD],
    {},
  );
}

function dualStackConflict({ reservations }: Candidate): Conflict | undefined {
  if (reservations.length === 1) return undefined;
  return metallbReasons.DualStackUnsupported(
    'MetalLB takes both addresses of a Service from one pool, and each ReservedIP has its own.',
    {
      fix: 'Use two Services with ipFamilyPolicy: SingleStack, each claiming one.',
    },
  );
}

/** MetalLB would take the address from a live Service that asks for another. */
function requestConflict(service: Service, address: string | undefined): Conflict | undefined {
  const requests = addressRequests(service);
  const wrong = requests.find(({ value }) => !sameAddress(value, address)) ?? requests[1];
  if (!wrong) return undefined;
  const problem = sameAddress(wrong.value, address)
    ? 'and MetalLB rejects it beside the loadBalancerIPs annotation'
    : `and the reserved address is ${address}`;
  const cause = `The Service's ${keyOfField(wrong.field)} is ${JSON.stringify(wrong.value.slice(0, 100))}, ${problem}.`;
  const fix = 'Remove it: the claim is enough.';
  return { ...metallbReasons.ConflictingAddressRequest(cause, { fix }), fields: REQUEST_FIELDS };
}

function trafficPolicyConflict({ sharers }: Candidate): Conflict | undefined {
  const other = sharers.withOtherTrafficPolicy();
  return (
    other &&
    metallbReasons.TrafficPolicyConflict(
      `Service ${other.metadata.name} is on this address, and MetalLB shares one only if both have externalTrafficPolicy: Cluster, or both have Local and the same selector.`,
      {
        fix: 'Make them agree, or claim another ReservedIP.',
      },
    )
  );
}

/** A pool admits any Service of its namespace that has the label, so only a claim may bring that label. */
function whyDeny(service: Service, listers: Listers): string | undefined {
  const admittedTo = readField(service, ADMITTED_TO);
  if (isManaged(service)) {
    // This Service keeps an earlier binding, perhaps to a ReservedIP that is gone.
    const pool = admittedTo ? listers.poolNamed(admittedTo) : undefined;
    return pool && requestConflict(service, reservedAddress(pool))?.message;
  }
  const advice = `Remove it, and claim a ReservedIP of this namespace with ${CLAIM}.`;
  if (admittedTo !== undefined) return `Only reserved-ip may set the label ${POOL_LABEL}. ${advice}`;
  const requested = requestedPool(service);
  if (!requested?.startsWith(NAME_PREFIX)) return undefined;
  return `The address-pool annotation names ${requested}, and such a pool serves only Services that claim its ReservedIP. ${advice}`;
}

function attachmentStatusOf(service: Service, address: string, className: string, listers: Listers): Finding {
  const pool = listers.poolNamed(poolNameOf(address));
  if (!pool || !showsAddress(service, address)) {
    return reasons.Attaching(`MetalLB has not given the Service ${address} yet.`, {
      fix: `If this lasts, check that its controller runs in namespace ${listers.namespace}, and read its events with:`,
      command: kubectlOn('describe', 'service', service),
    });
  }
  const inputs = { address, pool, ...listers.speakerInputsOf(service, className) };
  return whyNotAnnounced(service, inputs) ?? reasons.Bound(`MetalLB announces ${address}.`);
}
