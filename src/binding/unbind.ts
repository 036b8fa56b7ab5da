import { LAST_APPLIED, PROGRAM } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import type { Service } from '../api/service.ts';
import {
  pathOf,
  readField,
  readFields,
  valueAt,
  withFields,
  type Field,
  type FieldValues,
} from '../api/service-fields.ts';
import type { ServiceRules } from '../provider-api/provider.ts';
import { markerOf } from './marker.ts';

/** The binding fields without any that still hold the Service. */
export function withoutHold(service: Service, rules: ServiceRules): FieldValues {
  return readFields(
    service,
    rules.fields.filter((field) => readField(service, field) !== rules.holdFields[field]),
  );
}

/** The binding fields that stay when the claim is removed: those that a person wrote. */
export function fieldsAfterUnbind(service: Service, stored: Service | undefined, rules: ServiceRules): FieldValues {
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

export function isHandWritten(service: Service, field: Field): boolean {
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
