// A hold overwrites fields in which a Service's owner may have asked for something else. This annotation keeps them.
import { z } from 'zod';
import { SET_ASIDE } from '../api/names.ts';
import { annotationField, type Field, type FieldValues, keyOfField, readField, type Service } from '../api/service.ts';

export const SET_ASIDE_FIELD: Field = annotationField(SET_ASIDE);

const recordSchema = z.record(z.string(), z.string());

/** The annotation that keeps these fields of the Service. */
export function settingAside(service: Service, fields: Field[]): FieldValues {
  const record = Object.fromEntries(fields.map((field) => [keyOfField(field), readField(service, field)]));
  return { [SET_ASIDE_FIELD]: fields.length > 0 ? JSON.stringify(record) : undefined };
}

export function readSetAside(service: Service, field: Field): string | undefined {
  const text = readField(service, SET_ASIDE_FIELD);
  try {
    return text && recordSchema.parse(JSON.parse(text))[keyOfField(field)];
  } catch {
    // Anyone can write the annotation, and a broken one keeps nothing.
    return undefined;
  }
}
