import { command } from '../../../findings/shell.ts';
import { isForbidden } from '../arm/errors.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import { describeIPs } from '../public-ip/describe.ts';
import type { PublicIP } from '../public-ip/model.ts';
import { duplicatesOf } from '../public-ip/ownership.ts';
import type { AzureEntry } from './entries.ts';
import { leftBehindAmong } from './left-behind.ts';
import { ownedInAnyClass } from './owned-ips.ts';
import type { ReleaseScope } from './release-scope.ts';
import type { InteractiveScope, Scope } from './scope.ts';

/** Says why an address that nothing here uses may still be wanted. */
export async function warnBeforeRelease(ip: PublicIP, entry: AzureEntry, scope: ReleaseScope): Promise<void> {
  const warnings = await Promise.all([
    leftBehind(ip, entry, scope),
    // Those of a set come from a list, which names their duplicates.
    scope.inBulk ? undefined : duplicated(ip, entry, scope),
    shared(entry, scope),
  ]);
  for (const warning of warnings) if (warning) scope.ui.warn(warning);
}

async function leftBehind(ip: PublicIP, entry: AzureEntry, scope: Scope): Promise<string | undefined> {
  if ((await leftBehindAmong([ip], [], scope)).length === 0) return undefined;
  return `${entry.name} was left behind: the cluster that held it (${entry.holder}) is gone, and no ReservedIP here claims it. If a rebuilt cluster is meant to have it, apply the ReservedIP ${entry.owner} there instead.`;
}

async function duplicated(
  ip: PublicIP,
  { name, owner }: AzureEntry,
  scope: InteractiveScope,
): Promise<string | undefined> {
  const others = owner ? duplicatesOf(ip, await ownedInAnyClass(owner, scope)) : [];
  if (others.length === 0) return undefined;
  return `${owner} also owns ${describeIPs(others)}. Make sure that ${name} is not the one that DNS and allow-lists have.`;
}

/** The ReservedIPs of another cluster cannot be seen from here, but its right to use the group can. */
async function shared(
  { resourceID, owner }: AzureEntry,
  { lists, clusterInfo, inBulk }: ReleaseScope,
): Promise<string | undefined> {
  const group = groupIn(resourceID)!;
  try {
    const grantees = await lists.granteesOf(group);
    const others = grantees.filter((it) => !sameName(it.nodeResourceGroup, clusterInfo?.nodeResourceGroup));
    if (others.length === 0) return undefined;
    const names = others.map(({ name, nodeResourceGroup }) =>
      name ? `${name} (${nodeResourceGroup})` : nodeResourceGroup,
    );
    return `Other live clusters have a grant on ${group}, and may be waiting for ${inBulk ? 'these addresses' : 'this address'}: ${names.sort().join(', ')}.${inBulk ? '' : handoverHint(owner)}`;
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return `You may not read the role assignments of ${group}, so other clusters may be waiting for this address unseen.`;
  }
}

function handoverHint(owner = ''): string {
  const [namespace, name] = owner.split('/');
  if (!namespace || !name) return '';
  return ` To give it to one of them instead, run: ${command('reserved-ip', 'handover', name, '-n', namespace, '--to', 'ITS_CONTEXT')}`;
}
