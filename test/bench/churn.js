import { until } from '../sandbox/index.ts';
import { conditionOf, reservedIP } from '../support/manifests.js';
import { row } from './report.js';
import { GROUP, NAMESPACE, namesOf, PATIENCE, Rig, withSandbox } from './rig.js';

const LIMIT = 10;
const ROUNDS = 30;

/** A namespace creates and deletes ReservedIPs in a loop, every other one in mid-creation, while lists show none. */
export function measureChurn() {
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox);
    const reasonOf = (name) => conditionOf(rig.reservation(name), 'Ready')?.reason;
    const loop = async (prefix) => {
      const reasons = [];
      for (const [index, name] of namesOf(prefix, ROUNDS).entries()) {
        await rig.api.create(reservedIP(NAMESPACE, name));
        reasons.push(await until(() => (index % 2 || reasonOf(name) !== 'Provisioning') && reasonOf(name), PATIENCE));
        await rig.api.delete('ReservedIP', `${NAMESPACE}/${name}`);
      }
      return reasons;
    };

    rig.azure.lagLists(Infinity);
    const before = await loop('before');
    rig.azure.lagLists(0);
    await rig.operator.stop();
    await rig.operator.start();
    const after = await loop('after');
    const made = rig.azure.ips(GROUP).length;
    const told = [...before, ...after].filter((reason) => reason === 'TooManyRetained').length;
    await rig.reserve(['before-0']);
    await rig.close();

    return [
      row(
        `${2 * ROUNDS} ReservedIPs created and deleted in one namespace, with a restart halfway`,
        `${made} IPs; ${told} were told TooManyRetained; a retained one was then recovered`,
        `${LIMIT} IPs, and the rest told why`,
        made === LIMIT && told === 2 * ROUNDS - LIMIT,
      ),
    ];
  });
}
