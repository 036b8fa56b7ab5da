import type { Service } from './service.ts';

/** A place in a Service where a binding is written. */
export type Field = `annotations:${string}` | `labels:${string}` | 'spec:loadBalancerIP';
export type FieldValues = Partial<Record<Field, string>>;

export function annotationField<Key extends string>(key: Key): `annotations:${Key}` {
  return `annotations:${key}`;
}

/** Decisions read the same few fields many times over. */
const PATHS = new Map<Field, string[]>();

/** The keys that lead from the Service to the field. */
export function pathOf(field: Field): string[] {
  const [section, key] = field.split(':') as [string, string];
  return section === 'spec' ? [section, key] : ['metadata', section, key];
}

export function valueAt(root: unknown, path: string[]): unknown {
  return path.reduce((node, key) => (node as Record<string, unknown> | null | undefined)?.[key], root);
}

export function readField(service: Service, field: Field): string | undefined {
  if (!PATHS.has(field)) PATHS.set(field, pathOf(field));
  return valueAt(service, PATHS.get(field)!) as string | undefined;
}

export function readFields(service: Service, fields: readonly Field[]): FieldValues {
  return Object.fromEntries(fields.map((field) => [field, readField(service, field)]));
}

export function hasFields(service: Service, fields: readonly Field[], values: FieldValues): boolean {
  return fields.every((field) => readField(service, field) === values[field]);
}

/** A copy in which each of `fields` has its value from `values`, or is absent. */
export function withFields(service: Service, fields: readonly Field[], values: FieldValues): Service {
  const copy = { ...service, metadata: { ...service.metadata }, spec: { ...service.spec } };
  for (const field of fields.filter((candidate) => readField(service, candidate) !== values[candidate])) {
    const [section, key] = field.split(':') as ['annotations' | 'labels' | 'spec', string];
    const target = section === 'spec' ? copy.spec : (copy.metadata[section] = { ...copy.metadata[section] });
    if (values[field] === undefined) Reflect.deleteProperty(target, key);
    else Reflect.set(target, key, values[field]);
  }
  return copy;
}
