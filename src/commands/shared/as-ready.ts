import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';

const NEEDED = ['Ready', 'Active'] as const;

/** The ReservedIP as it will be once its cluster has the address, so that `decide` can say what its Services will get. */
export function asReady(reservation: ReservedIP): ReservedIP {
  const others = reservation.status?.conditions?.filter(({ type }) => !NEEDED.some((it) => it === type)) ?? [];
  const met = NEEDED.map((type) => ({
    ...(conditionOf(reservation, type) ?? { type, reason: '', message: '', lastTransitionTime: '' }),
    status: 'True' as const,
  }));
  return { ...reservation, status: { ...reservation.status, conditions: [...met, ...others] } };
}
