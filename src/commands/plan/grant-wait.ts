// A system-assigned identity is born with its cluster, so its grant is always new, and Azure can be slow to honour that.
import { command } from '../../api/finding.ts';
import type { ManagedCluster } from '../../azure/arm/client.ts';
import { groupID } from '../../azure/arm/ids.ts';
import { grantCommand, NETWORK_CONTRIBUTOR, roleGUIDOf } from '../../azure/ip/grant.ts';
import type { AzureConfig } from '../../config/schema.ts';
import type { GrantWait } from './provider.ts';

/** How to make an identity that outlives its clusters, and grant it on the group of each class. */
export function grantWaitOf(
  { identity }: ManagedCluster,
  classes: AzureConfig['classes'][string][],
  { environment, subscriptionID }: { environment: string; subscriptionID: string },
): GrantWait | undefined {
  const [first] = classes;
  if (identity?.type !== 'SystemAssigned' || !first) return undefined;
  const create = command(
    ...['az', 'identity', 'create', '-g', first.resourceGroup, '-n', `${environment}-cluster`],
    ...['--subscription', subscriptionID, '--query', 'principalId', '-o', 'tsv'],
  );
  const grants = classes.map(({ resourceGroup, role }) => {
    const guid = roleGUIDOf(role);
    const scope = groupID(subscriptionID, resourceGroup);
    return grantCommand(scope, '"$PRINCIPAL_ID"', guid === NETWORK_CONTRIBUTOR ? undefined : (guid ?? 'YOUR_ROLE'));
  });
  return {
    message:
      "This cluster's identity is deleted with it, and a new one can wait up to an hour for its role assignment to work.",
    fix: 'Make a lasting identity now, unless you have one, and create the next cluster with --assign-identity:',
    commands: [`PRINCIPAL_ID=$(${create})`, ...new Set(grants)],
  };
}
