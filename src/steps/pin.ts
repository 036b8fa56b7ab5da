// While an IP changes groups, a Service that does not ask for it by name is given a new one. So `adopt` records on the
// Service what it must ask for, and the webhook holds it to that. Fields that the webhook writes have no manager, so
// no later apply conflicts with them.
import { z } from 'zod';
import { OBJECT_NAME } from '../api/claim.ts';
import { ADOPTION, HANDOVER } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import type { Service } from '../api/service.ts';
import { annotationField, hasFields, withFields, type Field, type FieldValues } from '../api/service-fields.ts';
import { dnsPinOf } from './dns-pin.ts';
import { isParked, parked } from './parking.ts';

/** The value that takes a pin off. Removing the annotation does not, since that is what a replace does by accident. */
export const PIN_ENDED = 'ended';

const PIN_FIELD = annotationField(ADOPTION);
const PARKING_FIELD = annotationField(HANDOVER);

const pinSchema = z.object({
  className: z.string(),
  /** Those of this Service, each with the name of its IP and of its ReservedIP. */
  addresses: z.array(z.object({ address: z.string(), name: z.string(), reservation: z.string().regex(OBJECT_NAME) })),
  annotations: z.record(z.string(), z.string()),
  /** The annotations that go again if the adoption is given up. */
  added: z.array(z.string()),
  /** Whether the Service is to stay parked, once it is. */
  parked: z.boolean().optional(),
});
export type Pin = z.output<typeof pinSchema>;

export function pinOf(service: Service | undefined): Pin | undefined {
  const text = annotationOf(service, ADOPTION);
  try {
    return text === undefined ? undefined : pinSchema.parse(JSON.parse(text));
  } catch {
    // Anyone can write the annotation, and a broken one pins nothing.
    return undefined;
  }
}

export function withoutPin(service: Service): Service {
  return withFields(service, [PIN_FIELD], {});
}

/** Whether the Service has what its pin asks for. */
export function obeysPin(service: Service): boolean {
  const pin = pinOf(service);
  return !!pin && hasFields(service, fieldsOf(pin), valuesOf(pin));
}

/** A write as the webhook lets it through. A pin can set only the `allowed` fields. */
export function heldToPin(service: Service, stored: Service | undefined, allowed: Field[]): Service {
  if (annotationOf(service, ADOPTION) === PIN_ENDED) return withoutPin(service);
  const source = pinOf(service) ? service : stored;
  const pin = pinOf(source);
  if (!pin) return service;
  const fields = [PIN_FIELD, ...fieldsOf(pin).filter((field) => allowed.includes(field))];
  const pinned = withFields(service, fields, { ...valuesOf(pin), [PIN_FIELD]: annotationOf(source, ADOPTION) });
  return pin.parked && stored && isParked(stored) ? parkedAgain(pinned, stored) : pinned;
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
    dnsPinOf(stored)?.targets,
  );
  return { ...result, metadata: { ...result.metadata, ...(managedFields && { managedFields }) } };
}

function fieldsOf({ annotations }: Pin): Field[] {
  return Object.keys(annotations).map(annotationField);
}

function valuesOf({ annotations }: Pin): FieldValues {
  return Object.fromEntries(Object.entries(annotations).map(([key, value]) => [annotationField(key), value]));
}
