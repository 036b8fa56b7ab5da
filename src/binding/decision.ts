import type { Family } from '../api/address.ts';
import type { Finding } from '../api/finding.ts';
import { LAST_APPLIED, MARKER, PROGRAM } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import {
  addressesOf,
  annotationField,
  type Field,
  type FieldValues,
  hasClaim,
  hasFields,
  pathOf,
  readField,
  readFields,
  type Service,
  valueAt,
  withFields,
} from '../api/service.ts';
import type { Claim } from './claim.ts';
import type { Conflict, ServiceRules } from './provider.ts';
import type { ClusterView } from './view.ts';

export type Decision = {
  /** The Service as it should be stored. */
  service: Service;
} & (
  | { action: 'bind'; reservations: ReservedIP[] }
  | { action: 'hold' | 'keep' | 'refuse' | 'warn'; finding: Finding }
  | { action: 'unbind' | 'ignore' }
);

/** A write on its way to the API server. */
export interface Write {
  service: Service;
  /** Absent for a new Service. */
  stored?: Service;
  /** Set when the Service is judged as it is stored, and not as someone is writing it. */
  atRest?: boolean;
}

/** A write, with all that a check may read. */
export interface Subject extends Write {
  claim: Claim | undefined;
  /** The stored version, if the load balancer was serving it or trying to. */
  before: Service | undefined;
  /** Those that the Service will have once it is stored. */
  families: Family[];
  view: ClusterView;
}

export function isHeld(service: Service, { holdFields }: Pick<ServiceRules, 'holdFields'>): boolean {
  return hasFields(service, Object.keys(holdFields) as Field[], holdFields);
}

/** An address that reached a held Service was never the one that it asked for, so it does not count. */
export function isLive(before: Service | undefined, rules: Pick<ServiceRules, 'holdFields'>): before is Service {
  return !!before && addressesOf(before).length > 0 && !isHeld(before, rules);
}

export function bind(subject: Subject, reservations: ReservedIP[]): Decision {
  const fields = subject.view.rules.bindFields(reservations, subject);
  return { action: 'bind', reservations, service: written(subject, fields, 'bound') };
}

export function hold(subject: Subject, finding: Finding): Decision {
  const { rules } = subject.view;
  const fields = rules.holdFieldsFor?.(subject.service) ?? rules.holdFields;
  return { action: 'hold', finding, service: written(subject, fields, 'held') };
}

export function keep(subject: Subject & { before: Service }, conflict: Conflict, marker: Marker): Decision {
  const { before, view } = subject;
  const { fields = [], returnTo, ...finding } = conflict;
  const steadied = view.rules.isBound(before) ? fields : [];
  const service = withFields(subject.service, steadied, readFields(before, steadied));
  const binding = returnTo ? view.rules.bindFields(returnTo) : readFields(before, view.rules.fields);
  return { action: 'keep', finding, service: written({ service, view }, binding, marker) };
}

export function refuse(subject: Subject, finding: Finding): Decision {
  const fields = withoutHold(subject.service, subject.view.rules);
  return { action: 'refuse', finding, service: written(subject, fields, 'refused') };
}

export function unbind(subject: Subject): Decision {
  const { service, stored, view } = subject;
  return { action: 'unbind', service: written(subject, fieldsAfterUnbind(service, stored, view.rules)) };
}

export function written(
  { service, view }: Pick<Subject, 'service' | 'view'>,
  values: FieldValues,
  marker?: Marker,
): Service {
  return withFields(service, [...view.rules.fields, MARKER_FIELD], { ...values, [MARKER_FIELD]: marker });
}

/**
 * `late` is `kept` for a Service that got an address before the webhook could see its claim,
 * `unclaimed` is `kept` for one that has lost its claim, and `adopting` for one whose IP has yet to be moved.
 */
type Marker = 'bound' | 'held' | 'kept' | 'late' | 'unclaimed' | 'adopting' | 'refused';

export const MARKER_FIELD = annotationField(MARKER);

const REQUEST_PREFIX = 'requested:';

/** What the controller writes to make the webhook decide again. The webhook always replaces it. */
export function requestFor(marker: string | undefined): string {
  return REQUEST_PREFIX + (marker ?? 'unbound');
}

export function isRequest(service: Service): boolean {
  return annotationOf(service, MARKER)?.startsWith(REQUEST_PREFIX) ?? false;
}

export function markerOf(service: Service | undefined): string | undefined {
  return annotationOf(service, MARKER)?.replace(REQUEST_PREFIX, '');
}

/** Whether the Service's binding fields are ours to write. Those of any other Service are its owner's. */
export function isManaged(service: Service): boolean {
  return hasClaim(service) || markerOf(service) !== undefined;
}

/** The binding fields without any that still hold the Service. */
function withoutHold(service: Service, rules: ServiceRules): FieldValues {
  return readFields(
    service,
    rules.fields.filter((field) => readField(service, field) !== rules.holdFields[field]),
  );
}

/** The binding fields that stay when the claim is removed: those that a person wrote. */
function fieldsAfterUnbind(service: Service, stored: Service | undefined, rules: ServiceRules): FieldValues {
  const present = withoutHold(service, rules);
  // With no marker this is a whole object from the user, so all that it holds is theirs.
  if (!stored || !rules.isBound(stored) || markerOf(service) === undefined) return present;

  const justWritten = (field: Field): boolean => present[field] !== readField(stored, field);
  const unheld = withFields(service, rules.fields, present);
  const pick = (keep: (field: Field) => boolean): FieldValues => readFields(unheld, rules.fields.filter(keep));
  const handWritten = pick((field) => justWritten(field) || isHandWritten(service, field));
  // A chart that renders `loadBalancerIP: ""` owns the field but not our value, which must not stay behind alone.
  return rules.isBound(withFields(service, rules.fields, handWritten)) ? handWritten : pick(justWritten);
}

function isHandWritten(service: Service, field: Field): boolean {
  const path = pathOf(field);
  const ownedPath = path.map((key) => `f:${key}`);
  const owners = service.metadata.managedFields?.filter(({ fieldsV1 }) => valueAt(fieldsV1, ownedPath)) ?? [];
  return owners.some(({ manager }) => manager !== PROGRAM) || !!valueAt(lastApplied(service), path);
}

function lastApplied(service: Service): unknown {
  try {
    return JSON.parse(annotationOf(service, LAST_APPLIED) ?? '{}');
  } catch {
    // Anyone can write the annotation, and a broken one names no field.
    return undefined;
  }
}
