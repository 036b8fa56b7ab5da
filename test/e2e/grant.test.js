import { until } from '../sandbox/index.ts';
import { sharedInstallation } from '../support/installation.js';
import { conditionOf, PROMPTED_AT } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

// The cloud controller never tries again by itself here, so only a prompt can get a Service its address.
const shared = sharedInstallation({ cluster: { cloudController: { backoffMs: 3_600_000 } } });

test('while a grant takes an hour, status says since when, one Service probes, and all bind unaided', async () => {
  const { azure, cluster, operator } = shared;
  azure.settings.propagationMs = Infinity;
  const team = await Tenant.create(cluster);
  const names = ['a', 'b', 'c'];
  const addresses = await Promise.all(names.map((name) => team.reserved(name)));
  for (const name of names) await team.expose(name, { claim: name });
  for (const name of names) await team.untilServiceReason(name, 'GrantPropagating');

  const prompts = async () =>
    (await team.api.list('Service', team.namespace)).flatMap(({ metadata }) => metadata.annotations[PROMPTED_AT] ?? []);
  const seen = new Set();
  for (let quarter = 1; quarter <= 4; quarter++) {
    await operator.advanceClock(15 * 60_000);
    await until(async () => (await prompts()).some((time) => seen.size < seen.add(time).size));
  }
  expect(await prompts()).toHaveLength(1);

  const waiting = await team.untilReason('a', 'Bound', 'GrantPropagating');
  expect(conditionOf(waiting, 'Bound').message).toContain(`60 minutes from ${waiting.status.azure.grantedAt}`);
  expect(conditionOf(waiting, 'Ready').status).toBe('True');
  expect(conditionOf(waiting, 'Stalled')).toBeUndefined();

  azure.propagate();
  await operator.advanceClock(60_000);
  for (const [index, name] of names.entries()) await team.untilShows(name, addresses[index]);
});

test('a 403 that names another principal gives WrongIdentity, and the right one mends it', async () => {
  const { azure, cluster, operator } = shared;
  azure.settings.propagationMs = 0;
  await operator.upgrade({
    azure: { principalID: cluster.aks.kubeletPrincipalID },
    classes: { second: { resourceGroup: 'second' } },
  });
  const team = await Tenant.create(cluster);
  const address = await team.reserved('web', { className: 'second' });
  await team.expose('web', { claim: 'web' });
  const wrong = await team.untilReason('web', 'Bound', 'WrongIdentity');
  expect(conditionOf(wrong, 'Bound').message).toContain(`Set azure.principalID to ${cluster.aks.principalID}`);

  await operator.upgrade({ azure: { principalID: cluster.aks.principalID } });
  await team.untilReason('web', 'Bound', 'GrantPropagating');
  await operator.advanceClock(60_000);
  await team.untilShows('web', address);
});
