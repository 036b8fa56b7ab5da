import type { Service } from '../../../api/service.ts';
import { SERVICES } from '../../../kube/resources.ts';
import { sharedRead } from '../../../steps/side-by-side.ts';
import type { Lock } from '../arm/client.ts';
import { liveGrantees, type Grantee } from './grantees.ts';
import type { InteractiveScope, Scope } from './scope.ts';

/** What every release reads, and those of a set read together. */
export interface ReleaseLists {
  services(): Promise<Service[]>;
  locksIn(group: string): Promise<Lock[]>;
  granteesOf(group: string): Promise<Grantee[]>;
}

export type ReleaseScope = InteractiveScope & { lists: ReleaseLists; inBulk: boolean };

export function releaseLists({ arm, kube }: Scope): ReleaseLists {
  return {
    services: sharedRead(arm.clock, async () => (await kube?.list(SERVICES)) ?? []),
    locksIn: sharedRead(arm.clock, (group) => arm.listLocks(group)),
    granteesOf: sharedRead(arm.clock, (group) => liveGrantees(arm, group)),
  };
}
