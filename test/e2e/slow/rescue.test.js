// One case of `npm run test:rescue`, and a check that its witness can tell.
import { CASES } from '../../rescue/cases.js';
import { adoptKilled, rebuild } from '../../rescue/proof.js';
import { GROUP, Site } from '../../rescue/site.js';
import { Trial } from '../../rescue/trial.js';
import { until } from '../../sandbox/index.ts';

let site;
beforeEach(async () => {
  site = await Site.start();
  await site.build('blue');
});
afterEach(() => site.stop());

test('adopt, killed at each write of a move that needs downtime, keeps the address through a rebuild', async () => {
  const testCase = CASES.find(({ answers, leavesRestoring }) => leavesRestoring && !answers.attachedIPsMove);
  const trial = await adoptKilled(site, { ...testCase, shape: 'a DNS label' });
  const kills = [...trial.kills].join('\n');
  for (const write of ['PUT lock', 'PUT services/web NodePort', 'POST move ', 'POST reservedips/']) {
    expect(kills).toContain(`before ${write}`);
    expect(kills).toContain(`after ${write}`);
  }
  await rebuild(site, [trial]);
}, 600_000);

test('the witness sees the swap that follows a move with no adoption record, and then the deletion', async () => {
  const { azure, witness, cluster } = site;
  const trial = await Trial.begin(site, 'two addresses', { mayDetach: true });
  const [address] = trial.allAddresses;
  const { id, name } = witness.ipWith(address);
  await azure.call('admin', 'POST', `${azure.groupID(cluster.aks.nodeResourceGroup)}/moveResources`, {
    resources: [id],
    targetResourceGroup: azure.groupID(GROUP),
  });
  const untilSeen = (fault) => until(() => (expect(() => witness.assertNoFault()).toThrow(fault), true));
  await untilSeen(`in place of ${address}`).finally(() => trial.gitOps.stop());
  if (azure.ip(GROUP, name)) azure.destroyIP(GROUP, name);
  await untilSeen(`${address} was deleted`);
});
