import type { Cloud } from './cloud.ts';
import { networkError } from './protocol.ts';
import type { PublicIP } from './public-ips.ts';

export const DDOS_PLAN_TYPE = 'Microsoft.Network/ddosProtectionPlans';

export function createDdosPlan(cloud: Cloud, group: string, name: string): string {
  return cloud.ddosPlans.put({ id: cloud.resourceID(group, DDOS_PLAN_TYPE, name) }).id;
}

/** Both rules are Azure's. No recording shows their codes. */
export function checkDdosPlan(cloud: Cloud, { id, properties: { ddosSettings } }: PublicIP): void {
  const planID = ddosSettings.ddosProtectionPlan?.id;
  if (!planID) return;
  if (ddosSettings.protectionMode !== 'Enabled') {
    throw networkError('DdosProtectionPlanNotAllowed', `${id} can have a plan only in the mode Enabled.`);
  }
  if (!cloud.ddosPlans.get(planID)) {
    throw networkError('InvalidResourceReference', `Resource ${planID} referenced by resource ${id} was not found.`);
  }
}
