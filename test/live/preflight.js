// Reads only. It refuses whatever would let the steps or the clean-up touch something that is in use.
import { groupIn, sameName, subscriptionIn } from '../../src/azure/arm/ids.ts';
import { customRole } from '../../src/commands/setup/plan.ts';
import { sourceGroupID } from './move-probe.js';

const ROLES_OF_SETUP = ['operator', 'observer', 'address user', 'prefix user'];

async function inspectCluster({ arm }, site) {
  const cluster = await arm.get(site.id);
  if (!cluster) throw new Error(`The cluster ${site.id} does not exist.`);
  const isItsNode = ({ spec: { providerID = '' } }) =>
    sameName(subscriptionIn(providerID), subscriptionIn(site.id)) &&
    sameName(groupIn(providerID), cluster.properties.nodeResourceGroup);
  if (!(await site.get('nodes'))?.items.some(isItsNode)) {
    throw new Error(`The context ${site.context} is not the cluster ${site.id}: it has none of that cluster's Nodes.`);
  }
  if (await site.get('customresourcedefinition', 'reservedips.reservedip.io')) {
    throw new Error(`${site.context} has reserved-ip's CRD, which the clean-up would delete. Use another cluster.`);
  }
  return cluster;
}

/** The ids of the roles that `setup` will define. Those that exist already are others', and are left in place. */
async function missingRoles({ arm, subscriptionID }) {
  const definitions = `/subscriptions/${subscriptionID}/providers/Microsoft.Authorization/roleDefinitions`;
  const ids = ROLES_OF_SETUP.map((kind) => `${definitions}/${customRole(subscriptionID, kind).guid}`);
  const found = await Promise.all(ids.map((id) => arm.get(id)));
  return ids.filter((id, index) => !found[index]);
}

export async function preflight(trial) {
  const { arm, blue, green } = trial;
  if (trial.options.deleteBlue && !green) throw new Error('--delete-blue needs --green, which is to take over.');
  if (green && sameName(blue.id, green.id)) throw new Error('--blue and --green are the same cluster.');
  if (green && !sameName(subscriptionIn(green.id), trial.subscriptionID)) {
    throw new Error('The clusters must be in one subscription.');
  }
  for (const id of [trial.groupID, sourceGroupID(trial)]) {
    if (await arm.get(id))
      throw new Error(`The resource group ${groupIn(id)} exists. Name a new one, because it is deleted at the end.`);
  }
  const clusters = await Promise.all(trial.sites.map((site) => inspectCluster(trial, site)));
  if (!sameName(clusters[0].location, clusters.at(-1).location)) throw new Error('The clusters must be in one region.');
  return {
    location: clusters[0].location,
    blueIsAutomatic: clusters[0].sku?.name === 'Automatic',
    blueNodeGroup: clusters[0].properties.nodeResourceGroup,
    blueIsLockedDown: clusters[0].properties.nodeResourceGroupProfile?.restrictionLevel === 'ReadOnly',
    newRoles: await missingRoles(trial),
  };
}
