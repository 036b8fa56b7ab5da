import { CLAIM, MAX_NAMED_SERVICES } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { hasClaim, type Service } from '../../api/service.ts';

/**
 * The `spec.serviceNames` of a ReservedIP that is to have these Services too. Those that claim it by their own
 * annotation are left out if there is no room for them. Throws if there is none for the others.
 */
export function serviceNamesWith(services: Service[], named: string[] = []): string[] | undefined {
  const namesWith = (some: Service[]): string[] => [
    ...new Set([...named, ...some.map(({ metadata }) => metadata.name)]),
  ];
  const names = [services, services.filter((it) => !hasClaim(it))]
    .map(namesWith)
    .find(({ length }) => length <= MAX_NAMED_SERVICES);
  if (names) return names.length > 0 ? names : undefined;
  throw new Error(
    `${keyOf(services[0]!)} shares its address with more Services than the ${MAX_NAMED_SERVICES} that a ReservedIP can name. Give the rest the annotation ${CLAIM}.`,
  );
}
