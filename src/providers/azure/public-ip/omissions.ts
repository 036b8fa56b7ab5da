import type { Finding } from '../../../findings/finding.ts';
import { azureReasons } from '../reasons.ts';
import type { Setting } from './setting-table.ts';

/** These refuse something in the body without saying what. Others, such as a lock, refuse any write. */
const VAGUE = [azureReasons.PolicyDenied, azureReasons.AzureRefused];

/**
 * What to leave out of the next writes, in turn, after Azure has refused one that changed `settings`: each one, and
 * then all but each one. The fewest come first, because a policy may accept two settings only together. The last
 * leaves out all.
 */
export function omissionsAfter(refusal: Finding, settings: Setting[]): Setting[][] {
  const isRefusal = ({ reason }: { reason: string }): boolean => reason === refusal.reason;
  const blamed = settings.filter(({ refusedAs }) => refusedAs?.some(isRefusal));
  const suspects = blamed.length > 0 || VAGUE.some(isRefusal) ? settings.filter((it) => !blamed.includes(it)) : [];
  const omissions = [
    blamed,
    ...suspects.map((suspect) => settings.filter((it) => it === suspect || blamed.includes(it))),
    ...suspects.map((suspect) => settings.filter((it) => it !== suspect)),
    settings,
  ].filter(({ length }) => length > 0);
  return [...new Map(omissions.map((it) => [it.map(({ field }) => field).join(), it])).values()];
}
