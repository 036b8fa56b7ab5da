import type { z } from 'zod';
import { hasTooManyLabels, selects } from './label-selector.ts';
import { ADDRESS } from './names.ts';
import { annotationOf, type KubeObject, type Namespaced } from './object.ts';
import type { conditionSchema, specSchema, statusSchema } from './reserved-ip-schema.ts';

export type ReservedIPSpec = z.output<typeof specSchema>;
export type ReservedIPStatus = z.output<typeof statusSchema>;
export type Condition = z.output<typeof conditionSchema>;
export type ConditionType = 'Ready' | 'Active' | 'Bound' | 'Outbound' | 'Protected' | 'Reconciling' | 'Stalled';

export interface ReservedIP extends KubeObject {
  metadata: Namespaced;
  spec: ReservedIPSpec;
  status?: ReservedIPStatus;
}

export function conditionOf(reservation: Pick<ReservedIP, 'status'>, type: ConditionType): Condition | undefined {
  return reservation.status?.conditions?.find((condition) => condition.type === type);
}

export function isTrue(reservation: Pick<ReservedIP, 'status'>, type: ConditionType): boolean {
  return conditionOf(reservation, type)?.status === 'True';
}

/** The address that this object has had, before or after a restore. */
export function knownAddress(reservation: ReservedIP): string | undefined {
  return reservation.status?.address ?? annotationOf(reservation, ADDRESS);
}

/** Whether `allowedServices` lets this Service use the address. */
export function allows({ spec: { allowedServices } }: ReservedIP, service: KubeObject): boolean {
  return !allowedServices || (!hasTooManyLabels(service) && selects(allowedServices, service));
}
