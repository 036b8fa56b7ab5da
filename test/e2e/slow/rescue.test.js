// A small part of `npm run test:rescue`, and a check that its witness can tell.
import { CASES } from '../../rescue/cases.js';
import { adoptKilled, rebuild } from '../../rescue/proof.js';
import { GROUP, Site } from '../../rescue/site.js';
import { Trial } from '../../rescue/trial.js';
import { until } from '../../sandbox/index.ts';

const ONE_SERVICE = { shapes: ['label'], failures: [false] };
const [{ answers: NEEDS_DOWNTIME }] = CASES;

let site;
beforeEach(async () => {
  site = await Site.start();
  await site.build('blue');
});
afterEach(() => site.stop());

test('adopt, killed at each write of a move that needs downtime, keeps the address through a rebuild', async () => {
  const trial = await adoptKilled(site, NEEDS_DOWNTIME, ONE_SERVICE);
  const kills = [...trial.kills].join('\n');
  for (const write of [
    'POST .*/reservedips/web',
    'PUT lock',
    'PUT .*/web NodePort',
    'POST move ',
    'PUT .*/web LoadBalancer',
  ]) {
    expect(kills).toMatch(new RegExp(`before ${write}`));
    expect(kills).toMatch(new RegExp(`after ${write}`));
  }
  expect(await rebuild(site, [trial])).toBe(1);
}, 600_000);

test('the witness sees the swap that follows a move with no ReservedIP, and then a new owner and the deletion', async () => {
  const { azure, witness, cluster } = site;
  const trial = await Trial.begin(site, { attachedIPsMove: true }, ONE_SERVICE);
  const [address] = trial.teams[0].allAddresses;
  const { id, name } = witness.ipWith(address);
  // The label would keep the cloud provider from making a second IP.
  trial.teams[0].manifests[0].metadata.annotations = {};
  await azure.call('admin', 'POST', `${azure.groupID(cluster.aks.nodeResourceGroup)}/moveResources`, {
    resources: [id],
    targetResourceGroup: azure.groupID(GROUP),
  });
  const untilSeen = (fault) => until(() => (expect(() => witness.assertNoFault()).toThrow(fault), true));
  await untilSeen(`in place of ${address}`).finally(() => trial.gitOps.stop());
  azure.changeIP(GROUP, name, ({ tags }) => (tags['reservedip-owner'] = 'other/web'));
  await untilSeen(`${address} was taken by other/web`);
  azure.destroyIP(GROUP, name);
  await untilSeen(`${address} was deleted`);
});
