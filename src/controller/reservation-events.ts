import { conditionOf, isTrue, type ConditionType, type ReservedIP } from '../api/reserved-ip.ts';
import type { Finding } from '../findings/finding.ts';
import type { Outcome } from './reservation-status.ts';

/** The findings that a person should notice: a failure, or a condition that has a new reason. */
export function eventsAfter(before: ReservedIP, outcome: Outcome): Finding[] {
  const ifNew = (type: ConditionType, finding: Finding | undefined): Finding[] =>
    finding && conditionOf(before, type)?.reason !== finding.reason ? [finding] : [];
  const isTrouble = ({ severity }: Finding): boolean => severity !== 'good';
  if ('pending' in outcome) return [outcome.pending].filter(({ severity }) => severity === 'retry');
  if ('failure' in outcome) return ifNew('Ready', outcome.failure);

  const { ready, active, outbound, protection, unfinished, event } = outcome;
  const wasStandby = conditionOf(before, 'Active')?.status === 'False' && isTrue(before, 'Ready');
  return [
    ...(event ? [event] : []),
    ...ifNew('Ready', ready),
    ...ifNew('Reconciling', unfinished),
    ...ifNew('Active', active).filter((finding) => wasStandby || isTrouble(finding)),
    ...ifNew('Outbound', outbound),
    ...ifNew('Protected', protection).filter(isTrouble),
  ];
}
