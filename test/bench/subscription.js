// The commands that need only Azure, in a subscription that other clusters share.
import { commandRows, CommandTimer, HURRIED_AZURE } from './command-timer.js';
import { leaveAddresses } from './recovery.js';
import { GROUP, namesOf, withSandbox } from './rig.js';

/** With the one that is reserved, the first group is then full. */
const LARGE = { neighbours: 30, groups: 10, addresses: 799 };
const SMALL = { neighbours: 0, groups: 1, addresses: 1 };

function setupArgs({ url }, cluster, groups) {
  const target = ['--cluster', cluster.id, ...groups.flatMap((group) => ['-g', group])];
  return ['setup', ...target, '--environment', 'production', '--endpoint', url];
}

function timeCommands({ neighbours, groups, addresses }) {
  return withSandbox(HURRIED_AZURE, async (sandbox) => {
    const { azure } = sandbox;
    // Each gets a group and an identity of its own.
    for (const name of namesOf('neighbour', neighbours)) {
      await sandbox.cli(setupArgs(azure, azure.createCluster({ name }), [`${name}-ips`]));
    }
    const timer = new CommandTimer(sandbox);
    const ownGroups = [GROUP, ...namesOf('more-ips', groups - 1)];
    const blue = azure.createCluster({ name: 'blue' });
    await timer.time('The first setup', setupArgs(azure, blue, ownGroups), 'clientID');

    const last = (await leaveAddresses(azure, namesOf('address', addresses))).at(-1);
    azure.deleteCluster(blue.id);
    const rebuild = [...setupArgs(azure, azure.createCluster({ name: 'green' }), ownGroups), '--yes'];
    await timer.time('setup for a rebuilt cluster', rebuild, 'gets them back');

    const where = ['--subscription', azure.subscriptionID, '--endpoint', azure.url];
    const inGroup = [...where, '-g', GROUP, '--environment', 'production'];
    await timer.time('list --all-clusters', ['list', '--all-clusters', ...where], last);
    await timer.time('export --from-azure', ['export', '--from-azure', ...inGroup], last);
    await timer.time('reserve', ['reserve', 'default/egress', ...inGroup], 'is now reserved');
    await timer.time('--help', ['--help'], 'Usage');
    return timer;
  });
}

export async function measureSubscription() {
  return commandRows('with no cluster', await timeCommands(SMALL), await timeCommands(LARGE));
}
