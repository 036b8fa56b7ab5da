// Works from what exists, so that it serves after any step. The preflight has shown that all of it is this run's.
import { sourceGroupID, sourceGroupOf } from './move-probe.js';

/** The namespace goes first, while the operator and the cluster's grant can still let go of the address. */
async function clearCluster(site) {
  const remove = (...what) => site.kubectl(['delete', ...what, '--ignore-not-found', '--timeout=10m']);
  await remove('namespace', site.namespace);
  await site.helm(['uninstall', 'reserved-ip', '--ignore-not-found']);
  await remove('customresourcedefinition/reservedips.reservedip.io', `namespace/${site.operatorNamespace}`);
}

/** Those on the group go with it. The one on the subscription would outlive its identity. */
async function removeAssignments(trial) {
  const identity = await trial.identity();
  if (!identity) return;
  const { principalId } = identity.properties;
  const assignments = `/subscriptions/${trial.subscriptionID}/providers/Microsoft.Authorization/roleAssignments`;
  const found = await trial.arm.list(assignments, `principalId eq '${principalId}'`);
  for (const { id } of found.filter(({ properties }) => properties.principalId === principalId)) {
    await trial.arm.request('DELETE', id);
  }
}

/** The list includes the locks of the scopes above. */
export async function unlock({ arm }, scope) {
  const locks = await arm.list(`${scope}/providers/Microsoft.Authorization/locks`);
  for (const { id } of locks.filter((lock) => lock.id.toLowerCase().startsWith(`${scope.toLowerCase()}/`))) {
    await arm.request('DELETE', id);
  }
}

async function deleteUnlocked(trial, id) {
  if (!(await trial.arm.get(id))) return;
  await unlock(trial, id);
  await trial.until('the locks to stop working', 5, () => trial.arm.request('DELETE', id).then(() => true));
  await trial.untilGone(id, 20);
}

async function deleteGroup(trial) {
  const { arm, groupID } = trial;
  if (!(await arm.get(groupID))) return;
  // A cluster that loses its grant while an IP is attached can no longer change its load balancer.
  await trial.until('every IP to be detached', 10, async () => {
    const ips = await arm.list(`${groupID}/providers/Microsoft.Network/publicIPAddresses`);
    return ips.every(({ properties }) => !properties.ipConfiguration);
  });
  await removeAssignments(trial);
  await deleteUnlocked(trial, groupID);
}

/** Azure refuses until it has forgotten the role's assignments. */
function deleteRole(trial, id) {
  return trial.until('the role to be unused', 5, () => trial.arm.request('DELETE', id).then(() => true));
}

/** Gives what is left, each with the cause. */
export async function cleanUp(trial) {
  const inCluster = (site) => [
    `In ${site.context}: the namespaces ${site.namespace} and ${site.operatorNamespace}, the chart and its CRD`,
    () => clearCluster(site),
  ];
  const { unmovedID } = trial.facts;
  const tasks = [
    ...trial.sites.filter(({ touched }) => touched).map(inCluster),
    // A rescue that failed has untagged its IP, so the cloud provider no longer deletes it.
    ...(unmovedID ? [[`The IP ${unmovedID}`, () => deleteUnlocked(trial, unmovedID)]] : []),
    [`The resource group ${sourceGroupOf(trial)}`, () => deleteUnlocked(trial, sourceGroupID(trial))],
    [
      `The resource group ${trial.options.group}, and its identity's role on the subscription`,
      () => deleteGroup(trial),
    ],
    ...trial.facts.newRoles.map((id) => [`The role ${id}`, () => deleteRole(trial, id)]),
  ];
  const left = [];
  for (const [what, remove] of tasks) await remove().catch((error) => left.push({ what, why: error.message }));
  return left;
}
