// A handover leaves a target for external-dns on Ingresses and Gateways. The operator cannot see those move on.
import { kubectlOn } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { dnsTargetOf, hasLeftTarget, removingTarget } from '../../binding/dns-target.ts';
import { isParked } from '../../binding/parking.ts';
import { nameOfSource } from '../shared/external-dns.ts';
import { type Check, fault } from './check.ts';
import type { Evidence } from './evidence.ts';
import { doctorReasons } from './reasons.ts';

export function checkDNSTargets({ followers = [], services }: Evidence): Check[] {
  // What follows a parked Service shows a wrong address, and the target is there to hide just that.
  const parked = services.filter(isParked).map(keyOf);
  return followers.flatMap((follower) => {
    const { resource, object, shown } = follower;
    const ours = dnsTargetOf(object);
    if (!ours || parked.includes(ours.service) || !hasLeftTarget(object, shown)) return [];
    const removals = Object.keys(removingTarget(object)).map((key) => `${key}-`);
    const finding = doctorReasons.DNSTargetStale(
      `The ${nameOfSource(follower)} is on ${shown.join(' and ')}, but a handover left it the target ${ours.targets.join(' and ')}, which external-dns publishes instead.`,
      { fix: 'If it has moved for good, run:', command: kubectlOn('annotate', resource.plural, object, ...removals) },
    );
    return fault('traffic', finding);
  });
}
