import { until } from '../sandbox/index.ts';
import { untilResyncs } from '../support/activity.js';
import { sharedInstallation } from '../support/installation.js';
import { addressesOf, bindingOf, CLAIM, conditionOf, CONSENT, GROUP, HELD, INTERNAL } from '../support/manifests.js';
import { loadBalancer, MARKER, PIP_NAME } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({ values: { resyncSeconds: 1 } });

const served = (team, name) => shared.cluster.cloudController.servedAddresses(team.key(name));
const detaches = (team) =>
  shared.azure.history.filter(({ what, id }) => what === 'detached' && id.includes(team.namespace));
const untilLeft = (team, address) => until(async () => !addressesOf(await team.service('web')).includes(address));

const kubectl =
  (...args) =>
  (manifest) =>
    shared.cluster.kubectl([...args, '-f', '-'], { input: JSON.stringify(manifest) });

const helm =
  (...flags) =>
  (manifest) => {
    const { namespace } = manifest.metadata;
    const file = (name, content) => shared.cluster.write(`${namespace}/${name}`, JSON.stringify(content));
    file('templates/service.yaml', manifest);
    const chart = file('Chart.yaml', { apiVersion: 'v2', name: 'app', version: '1.0.0' }).replace('/Chart.yaml', '');
    return shared.cluster.helm(['upgrade', '--install', 'app', chart, '-n', namespace, ...flags]);
  };

/** A served Service `web`, and a way to deploy it again with other options. */
async function deployed(tool, options) {
  const team = await Tenant.create(shared.cluster);
  const address = await team.reserved('web');
  const deploy = (changed) => tool(loadBalancer(team.namespace, 'web', changed));
  await deploy({ claim: 'web', ...options });
  const binding = bindingOf(await team.untilServiceReason('web', 'Bound'));
  return { team, address, binding, deploy };
}

const createOrReplace = async (manifest) => {
  const { namespace, name } = manifest.metadata;
  return kubectl((await shared.cluster.api.get('Service', `${namespace}/${name}`)) ? 'replace' : 'create')(manifest);
};

const TOOLS = [
  ['helm upgrade', helm()],
  ['kubectl apply', kubectl('apply')],
  ['kubectl apply --server-side', kubectl('apply', '--server-side')],
  ['kubectl replace', createOrReplace],
];

describe('a live Service that loses its claim', () => {
  test.concurrent('keeps an address that it had once agreed to leave, and came back to', async () => {
    const team = await Tenant.create(shared.cluster);
    const address = await team.serving('web');
    await team.annotate('Service', 'web', { [CLAIM]: null, [CONSENT]: address });
    await untilLeft(team, address);
    const [other] = await team.untilShows('web');
    await team.annotate('Service', 'web', { [CLAIM]: 'web', [CONSENT]: `${address},${other}` });
    await team.untilServiceReason('web', 'Bound');

    await team.annotate('Service', 'web', { [CLAIM]: null });
    expect(addressesOf(await team.untilServiceReason('web', 'ClaimRemoved'))).toEqual([address]);
  });

  test.concurrent.each(TOOLS)('by %s keeps its address and says so, until the claim is back', async (_, tool) => {
    const { team, address, binding, deploy } = await deployed(tool);
    expect((await deploy({})).stderr).toContain('ClaimRemoved');
    const condition = conditionOf(await team.untilServiceReason('web', 'ClaimRemoved'), 'reservedip.io/Bound');
    expect(condition.message).toContain(`${CLAIM}: web`);
    expect(condition.message).toContain(`${CONSENT}=${address}`);
    const { status } = await team.untilReason('web', 'Bound', 'ClaimRemoved');
    expect(status.services).toMatchObject([{ name: 'web', reason: 'ClaimRemoved' }]);

    await deploy({ port: 81 });
    expect(bindingOf(await team.service('web'))).toEqual(binding);

    await deploy({ claim: 'web' });
    expect(bindingOf(await team.untilServiceReason('web', 'Bound'))).toEqual(binding);
    expect([served(team, 'web'), detaches(team)]).toEqual([[address], []]);
  });

  test.concurrent.each(TOOLS)('by %s leaves once that address, and no other, has consent', async (_, tool) => {
    const { team, address, binding, deploy } = await deployed(tool);
    await deploy({ annotations: { [CONSENT]: '192.0.2.250' } });
    expect(bindingOf(await team.untilServiceReason('web', 'ClaimRemoved'))).toEqual(binding);

    await deploy({ annotations: { [CONSENT]: address } });
    const unbound = await team.untilServiceReason('web', undefined);
    expect([bindingOf(unbound), unbound.metadata.annotations[MARKER]]).toEqual([{}, undefined]);
    await untilLeft(team, address);
    await team.untilReason('web', 'Bound', 'Unclaimed');
  });

  test.concurrent.each(TOOLS)('by %s is left to its own fields if they name the same IP', async (_, tool) => {
    const { team, address, binding, deploy } = await deployed(tool);
    const annotations = { [GROUP]: binding.group, [PIP_NAME]: binding.name };
    await deploy({ claim: 'web', annotations });
    expect((await deploy({ annotations })).stderr).not.toContain('ClaimRemoved');
    expect(bindingOf(await team.untilServiceReason('web', undefined))).toEqual({ group: 'my-ips', name: binding.name });
    await team.untilReason('web', 'Bound', 'Bound');
    expect([served(team, 'web'), detaches(team)]).toEqual([[address], []]);
  });

  test.concurrent.each(TOOLS)('by %s stays although its own fields name another IP', async (_, tool) => {
    const annotations = { [GROUP]: 'my-ips', [PIP_NAME]: 'from-the-chart' };
    const { team, address, binding, deploy } = await deployed(tool);
    await deploy({ claim: 'web', annotations });
    await deploy({ annotations });
    await team.untilServiceReason('web', 'ClaimRemoved');
    await untilResyncs(shared.azure, shared.operator);
    await deploy({ annotations, port: 81 });
    expect(bindingOf(await team.untilServiceReason('web', 'ClaimRemoved'))).toEqual(binding);
    expect([served(team, 'web'), detaches(team)]).toEqual([[address], []]);
  });

  test.concurrent('is unbound when it stops being a LoadBalancer', async () => {
    const { team, deploy } = await deployed(kubectl('apply'));
    await deploy({});
    await team.untilServiceReason('web', 'ClaimRemoved');
    await deploy({ type: 'ClusterIP' });
    await until(async () => expect(bindingOf(await team.service('web'))).toEqual({}) ?? true);
    await team.untilReason('web', 'Bound', 'Unclaimed');
  });

  test.concurrent('may become internal only with consent', async () => {
    const { team, address } = await deployed(kubectl('apply'));
    const internal = { [CLAIM]: null, [INTERNAL]: 'true' };
    await expect(team.annotate('Service', 'web', internal)).rejects.toThrow(`${CONSENT}=${address}`);
    expect(bindingOf(await team.annotate('Service', 'web', { ...internal, [CONSENT]: address }))).toEqual({});
  });

  test.concurrent('still has its port, and keeps a Delete address from being deleted', async () => {
    const team = await Tenant.create(shared.cluster);
    const address = await team.serving('web', { reclaimPolicy: 'Delete' });
    await team.annotate('Service', 'web', { [CLAIM]: null });
    expect(bindingOf(await team.expose('rival', { claim: 'web' }))).toEqual(HELD);
    await team.untilServiceReason('rival', 'PortConflict');

    await team.api.delete('ReservedIP', team.key('web'));
    await team.untilReason('web', 'Reconciling', 'StillAttached');
    expect(served(team, 'web')).toEqual([address]);
  });

  test.concurrent('keeps its address when its ReservedIP has gone too, and doctor says why', async () => {
    const { team, binding, deploy } = await deployed(createOrReplace);
    await team.remove('ReservedIP', 'web');
    await deploy({});
    expect(bindingOf(await team.untilServiceReason('web', 'ClaimRemoved'))).toEqual(binding);
    const doctor = await shared.sandbox.cli(['doctor', 'svc/web', '-n', team.namespace], { allowFailure: true });
    expect(doctor.stdout).toContain('has lost its claim');
  });
});

test.concurrent('a Service that has no address yet is unbound with its claim', async () => {
  const team = await Tenant.create(shared.cluster);
  await team.expose('web', { claim: 'missing' });
  expect(bindingOf(await team.annotate('Service', 'web', { [CLAIM]: null }))).toEqual({});
  await team.untilShows('web');
});

describe('a misspelt claim', () => {
  const MISSPELLINGS = [
    ['annotation reservedip.io/claim', { annotations: { 'reservedip.io/claim': 'web' } }],
    ['annotation ReservedIP.io/name', { annotations: { 'ReservedIP.io/name': 'web' } }],
    ['annotation reserved-ip.io/name', { annotations: { 'reserved-ip.io/name': 'web' } }],
    ['label reservedip.io/name', { labels: { [CLAIM]: 'web' } }],
  ];

  test.concurrent.each(MISSPELLINGS)('in the %s holds a new Service until it is put right', async (key, options) => {
    const team = await Tenant.create(shared.cluster);
    const address = await team.reserved('web');
    const created = await team.expose('web', options);
    expect(bindingOf(created)).toEqual(HELD);
    expect(team.api.warningsOf(created).join()).toMatch(new RegExp(`MisspeltClaim: The ${key} .* annotation ${CLAIM}`));
    await team.untilServiceReason('web', 'MisspeltClaim');

    await team.api.replace(loadBalancer(team.namespace, 'web', { claim: 'web' }));
    await team.untilShows('web', address);
    expect(shared.azure.ips().filter(({ tags }) => tags?.['k8s-azure-service'] === team.key('web'))).toEqual([]);
  });

  test.concurrent('holds a Service no longer once it is removed', async () => {
    const team = await Tenant.create(shared.cluster);
    expect(bindingOf(await team.expose('web', { labels: { [CLAIM]: 'web' } }))).toEqual(HELD);
    await team.untilServiceReason('web', 'MisspeltClaim');
    expect(bindingOf(await team.api.patch('Service', team.key('web'), { metadata: { labels: null } }))).toEqual({});
    await team.untilShows('web');
  });

  test.concurrent.each(MISSPELLINGS)('in the %s is only a warning on a live Service', async (key, metadata) => {
    const team = await Tenant.create(shared.cluster);
    await team.expose('web');
    const shown = await team.untilShows('web');
    const changed = await team.api.patch('Service', team.key('web'), { metadata });
    expect(team.api.warningsOf(changed).join()).toContain(key);
    const warned = await team.untilServiceReason('web', 'MisspeltClaim');
    expect([bindingOf(warned), warned.metadata.annotations?.[MARKER]]).toEqual([{}, undefined]);
    expect(served(team, 'web')).toEqual(shown);
  });

  test.concurrent('that replaces a good one keeps the Service on its address', async () => {
    const { team, binding } = await deployed(kubectl('apply'));
    const changed = await team.annotate('Service', 'web', { [CLAIM]: null, 'reservedip.io/claim': 'web' });
    expect(team.api.warningsOf(changed).join()).toMatch(/ClaimRemoved.*reservedip.io\/claim/);
    expect(bindingOf(changed)).toEqual(binding);
  });
});
