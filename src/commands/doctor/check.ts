// What a check is to `doctor`: a finding, or word that all is well, on one link of the way from a claim to a Pod.
import { causeOf, type Finding, findingFrom, printable, type Reason } from '../../api/finding.ts';
import { reasons } from '../../api/reasons.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { azureReasons } from '../../azure/reasons.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import { metallbReasons } from '../../metallb/reasons.ts';
import type { AccountFacts } from '../shared/account-facts.ts';
import type { InstallationFlags } from '../shared/installation.ts';
import type { Evidence, Scope } from './evidence.ts';
import type { Reader } from './gather.ts';
import { doctorReasons } from './reasons.ts';

/** Each of these needs the one before it, so a break in one explains the state of all that follow. */
export const CHAIN = ['claim', 'reservation', 'grant', 'binding', 'load-balancer', 'attachment'] as const;
/** These break by themselves, and would still be broken once the chain is whole. */
export const INDEPENDENT = ['endpoints', 'traffic', 'lifetime', 'operator', 'webhook', 'provider'] as const;

export type Link = (typeof CHAIN)[number] | (typeof INDEPENDENT)[number];

/** One line of the output, as `-o json` prints it. A `hint` is a risk, or a suspicion that the API cannot prove. */
export interface Check {
  link: Link;
  status: 'ok' | 'fault' | 'hint';
  reason?: string;
  message: string;
  fix?: string;
  /** Commands or YAML that carry out the fix, line by line. */
  paste?: string[];
}

const REASONS: Partial<Record<string, Reason>> = { ...reasons, ...azureReasons, ...metallbReasons, ...doctorReasons };

export function ok(link: Link, message: string): Check {
  return { link, status: 'ok', message: printable(message) };
}

/** `paste` is for a fix that takes more than the finding's one command. */
export function fault(link: Link, finding: Finding, paste = finding.command ? [finding.command] : undefined): Check {
  const { reason, cause, fix = REASONS[reason]?.fix ?? 'Wait a moment, then run this again.' } = finding;
  return {
    link,
    status: 'fault',
    reason: printable(reason),
    message: cause,
    fix,
    ...(paste && { paste: paste.map(printable) }),
  };
}

export function hint(link: Link, finding: Finding, paste?: string[]): Check {
  return { ...fault(link, finding, paste), status: 'hint' };
}

/** The finding that the operator stored in a condition. Its cause can be given a preface. */
export function findingIn(stored: Pick<Finding, 'reason' | 'message' | 'fix' | 'command'>, preface = ''): Finding {
  const severity = REASONS[stored.reason]?.severity ?? 'stalled';
  return findingFrom({ ...stored, severity, cause: preface + causeOf(stored) });
}

/** What a provider needs to tell whether the cluster is its own, and to read what its checks go by. */
export interface ChecksContext {
  reader: Reader;
  scope: Scope;
  evidence: Evidence;
  flags: InstallationFlags;
}

/** The checks that only one provider can make. It has done its reading, so none of them makes a request. */
export interface ProviderChecks {
  rules: ServiceRules;
  /** The provider's side of the account of addresses. */
  facts: Pick<AccountFacts, 'azure' | 'pools' | 'unseen'>;
  /** The link that each of the provider's reasons is about, where that is not the link that reports it. */
  links: Record<string, Link>;
  /** Whether the load balancer is this provider's, so that `checkService` explains a missing address. */
  serves(service: Service): boolean;
  /** Whether a standby would take the address over unaided. Undefined for a reservation that is no standby. */
  takesOver?: (reservation: ReservedIP) => boolean | undefined;
  checkService(service: Service): Check[];
  checkReservation(reservation: ReservedIP): Check[];
  checkCluster(): Check[];
}
