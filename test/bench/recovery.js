import assert from 'node:assert/strict';
import { floorSeconds, operationsFloorSeconds } from './floors.js';
import { countWhere, floorRow, row } from './report.js';
import { GROUP, ipNameOf, namesOf, partsOf, qualified, Rig, WITH_LOCK, withSandbox } from './rig.js';

/**
 * Leaves locked IPs as a deleted cluster would. They are put there directly: writes by an operator would
 * count against Microsoft.Network's limit for the next five minutes.
 */
export async function leaveAddresses(azure, names, group = GROUP) {
  const addresses = [];
  for (const name of names) {
    const tags = {
      'reservedip-owner': qualified(name),
      'reservedip-environment': 'production',
      'reservedip-holder': `MC_clusters_blue_${azure.location}`,
      'reservedip-services': partsOf(name)[1],
      'reservedip-since': new Date().toISOString(),
    };
    const { id, properties } = azure.createIP(group, ipNameOf(name), { tags });
    const lock = { properties: { level: 'CanNotDelete' } };
    await azure.call('admin', 'PUT', `${id}/providers/Microsoft.Authorization/locks/reserved-ip`, lock);
    addresses.push(properties.ipAddress);
  }
  return addresses;
}

/** Builds the cluster `green`, applies the reservations, and deletes the cluster again. */
async function recover(sandbox, names, addresses) {
  const rig = await Rig.start(sandbox, { name: 'green' });
  await rig.untilBucketsAreFull();
  const run = await rig.reserve(names, WITH_LOCK);
  assert.deepEqual(
    names.map((name) => rig.reservation(name).status.address),
    addresses,
  );
  await rig.close();
  return run;
}

function writesRow(measure, { requests }, count, limit) {
  const own = requests.filter(({ path }) => /\/publicIPAddresses\//i.test(path));
  const writes = countWhere(own, ({ write }) => write);
  const each = (total) => (total / count).toFixed(2);
  const result = `${each(writes)} writes and ${each(own.length - writes)} reads each, and ${requests.length - own.length} requests for the whole class`;
  return row(measure, result, limit === 0 ? 'no write' : `at most ${limit} write each`, writes <= limit * count);
}

export function measureRecovery(count) {
  return withSandbox({ rateLimits: false }, async (sandbox) => {
    const names = namesOf('address', count);
    const addresses = await leaveAddresses(sandbox.azure, names);
    sandbox.azure.settings.rateLimits = true;
    const renamed = await recover(sandbox, names, addresses);
    const sameName = await recover(sandbox, names, addresses);
    return [
      floorRow(`${count} recovered, new node group name`, renamed, operationsFloorSeconds(count)),
      writesRow('Its requests', renamed, count, 1),
      floorRow(`${count} recovered, same node group name`, sameName, floorSeconds('reads', count)),
      writesRow('Its requests', sameName, count, 0),
    ];
  });
}
