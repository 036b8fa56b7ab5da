// While an IP changes groups, a Service that does not ask for it by name is given a new one. So `adopt` records on the
// Service what it must ask for, and the webhook keeps it to that. Fields that the webhook writes have no manager, so
// no later apply conflicts with them.
import { z } from 'zod';
import { ADOPTION, HANDOVER } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import {
  annotationField,
  type Field,
  type FieldValues,
  hasFields,
  OBJECT_NAME,
  type Service,
  withFields,
} from '../api/service.ts';
import { dnsTargetOf } from './dns-target.ts';
import { isParked, parked } from './parking.ts';

/** The value that takes a record off. Removing the annotation does not, since that is what a replace does by accident. */
export const RECORD_ENDED = 'ended';

const RECORD_FIELD = annotationField(ADOPTION);
const PARKING_FIELD = annotationField(HANDOVER);

const recordSchema = z.object({
  className: z.string(),
  /** Those of this Service, each with the name of its IP and of its ReservedIP. */
  addresses: z.array(z.object({ address: z.string(), name: z.string(), reservation: z.string().regex(OBJECT_NAME) })),
  annotations: z.record(z.string(), z.string()),
  /** The annotations that go again if the adoption is given up. */
  added: z.array(z.string()),
  /** Whether the Service is to stay parked, once it is. */
  parked: z.boolean().optional(),
});
export type AdoptionRecord = z.output<typeof recordSchema>;

export function adoptionRecordOf(service: Service | undefined): AdoptionRecord | undefined {
  const text = annotationOf(service, ADOPTION);
  try {
    return text === undefined ? undefined : recordSchema.parse(JSON.parse(text));
  } catch {
    // Anyone can write the annotation, and a broken one asks for nothing.
    return undefined;
  }
}

export function withoutRecord(service: Service): Service {
  return withFields(service, [RECORD_FIELD], {});
}

/** Whether the Service has what its record asks for. */
export function followsRecord(service: Service): boolean {
  const record = adoptionRecordOf(service);
  return !!record && hasFields(service, fieldsOf(record), valuesOf(record));
}

/** A write as the webhook lets it through. A record can set only the `allowed` fields. */
export function withRecordedFields(service: Service, stored: Service | undefined, allowed: Field[]): Service {
  if (annotationOf(service, ADOPTION) === RECORD_ENDED) return withoutRecord(service);
  const source = adoptionRecordOf(service) ? service : stored;
  const record = adoptionRecordOf(source);
  if (!record) return service;
  const fields = [RECORD_FIELD, ...fieldsOf(record).filter((field) => allowed.includes(field))];
  const recorded = withFields(service, fields, { ...valuesOf(record), [RECORD_FIELD]: annotationOf(source, ADOPTION) });
  return record.parked && stored && isParked(stored) ? parkedAgain(recorded, stored) : recorded;
}

/** It records no further managers, so that a controller which keeps applying the Service changes nothing. */
function parkedAgain(service: Service, stored: Service): Service {
  const { managedFields, ...metadata } = service.metadata;
  const record = { [PARKING_FIELD]: annotationOf(stored, HANDOVER) };
  // The record has the time of the first parking, so the one given here is not used.
  const result = parked(
    withFields({ ...service, metadata }, [PARKING_FIELD], record),
    {},
    new Date(0),
    dnsTargetOf(stored)?.targets,
  );
  return { ...result, metadata: { ...result.metadata, ...(managedFields && { managedFields }) } };
}

function fieldsOf({ annotations }: AdoptionRecord): Field[] {
  return Object.keys(annotations).map(annotationField);
}

function valuesOf({ annotations }: AdoptionRecord): FieldValues {
  return Object.fromEntries(Object.entries(annotations).map(([key, value]) => [annotationField(key), value]));
}
