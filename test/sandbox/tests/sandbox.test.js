// The other tests prove something only if the simulated controllers do the harm that the real ones do.
import { Sandbox, until } from '../index.ts';

let sandbox, cluster;

beforeAll(async () => {
  sandbox = await Sandbox.start({ azure: false });
  cluster = await sandbox.createCluster({ name: 'metal' });
});

afterAll(() => sandbox.stop());

const createService = (name, metadata = {}, spec = {}) =>
  cluster.api.create({
    kind: 'Service',
    metadata: { name, ...metadata },
    spec: { type: 'LoadBalancer', ports: [{ port: 80 }], ...spec },
  });

const addressesOf = async (name) =>
  (await cluster.api.get('Service', name)).status.loadBalancer.ingress?.map(({ ip }) => ip) ?? [];

const untilAddresses = (name, addresses) =>
  until(async () => expect(await addressesOf(name)).toEqual(addresses) ?? true);

const untilEvent = (name, reason, text) =>
  until(async () =>
    (await cluster.api.list('Event', 'default')).find(
      (event) => event.involvedObject.name === name && event.reason === reason && event.message.includes(text),
    ),
  );

describe('the control plane', () => {
  test('keeps its objects, its audit log and the sandbox’s watches through a restart', async () => {
    // kube-controller-manager gives up if the API server goes away while it starts.
    await until(() => cluster.api.get('ServiceAccount', 'default/default'));
    const recording = await cluster.record('ConfigMap');
    await cluster.api.create({ kind: 'ConfigMap', metadata: { name: 'kept' } });
    await cluster.restartApiServer({ whileDown: () => expect(cluster.api.list('Node')).rejects.toThrow() });
    await cluster.kubectl(['label', 'configmap', 'kept', 'after=restart']);
    await until(() => recording.versions.some(({ metadata }) => metadata.labels?.after === 'restart'));
    const writes = cluster.writesBy('admin').filter(({ name }) => name === 'kept');
    expect(writes.map(({ verb }) => verb)).toEqual(['create', 'patch']);
  });
});

describe('the model of MetalLB', () => {
  let metallb;

  beforeAll(async () => {
    metallb = await cluster.installMetalLB();
  });

  const create = (kind, name, spec) =>
    cluster.api.create({ kind, metadata: { namespace: metallb.namespace, name }, spec });
  const createPool = (name, address, spec) =>
    create('IPAddressPool', name, { addresses: [`${address}/32`], autoAssign: false, ...spec });
  const from = (pool, more) => ({ annotations: { 'metallb.io/address-pool': pool, ...more } });
  const announcements = () => cluster.api.list('ServiceL2Status');

  test('waits for a named pool, lets anyone use it, and evicts when it is closed', async () => {
    await createPool('unrelated', '192.0.2.1');
    await createService('squatter', from('open'));
    await untilEvent('squatter', 'AllocationFailed', 'unknown pool');
    await createPool('open', '192.0.2.2');
    await untilAddresses('squatter', ['192.0.2.2']);
    const spec = { serviceAllocation: { namespaces: ['elsewhere'] } };
    await cluster.api.patch('IPAddressPool', `${metallb.namespace}/open`, { spec });
    await untilAddresses('squatter', []);
  });

  test('shares an address under one key, on distinct ports', async () => {
    const sharing = from('dns', { 'metallb.io/allow-shared-ip': 'dns' });
    await createPool('dns', '192.0.2.3');
    await createService('tcp', sharing, { ports: [{ port: 53 }] });
    await createService('udp', sharing, { ports: [{ port: 53, protocol: 'UDP' }] });
    for (const name of ['tcp', 'udp']) await untilAddresses(name, ['192.0.2.3']);
    await createService('clash', sharing, { ports: [{ port: 53 }] });
    await untilEvent('clash', 'AllocationFailed', 'no available IPs');
  });

  test('announces only with an advertisement, a ready endpoint and a node that is not excluded', async () => {
    const pod = { namespace: 'default', name: 'game', labels: { app: 'game' } };
    const untilAnnounced = (count) => until(async () => (await announcements()).length === count);
    await createPool('game', '192.0.2.4');
    await cluster.runPod(pod);
    await createService('game', from('game'), { selector: pod.labels });
    await untilAddresses('game', ['192.0.2.4']);
    await create('L2Advertisement', 'game', { ipAddressPools: ['game'] });
    await untilEvent('game', 'nodeAssigned', 'node-0');
    await cluster.api.delete('L2Advertisement', `${metallb.namespace}/game`);
    await untilAnnounced(0);
    await create('L2Advertisement', 'all', {});
    await untilAnnounced(1);
    await cluster.runPod({ ...pod, ready: false });
    await untilAnnounced(0);
    await cluster.runPod(pod);
    await untilAnnounced(1);
    await cluster.kubectl(['label', 'node', 'node-0', 'node.kubernetes.io/exclude-from-external-load-balancers=']);
    await untilAnnounced(0);
  });

  test('admits overlapping pools, records them, and loads no pool until they are gone', async () => {
    await createPool('one', '192.0.2.5');
    await createPool('two', '192.0.2.5');
    await createPool('late', '192.0.2.6');
    await createService('late', from('late'));
    await untilEvent('late', 'AllocationFailed', 'unknown pool');
    await until(() => !metallb.configurationValid);
    expect(metallb.overlaps).toEqual([['one', 'two']]);
    await cluster.api.delete('IPAddressPool', `${metallb.namespace}/two`);
    await untilAddresses('late', ['192.0.2.6']);
  });
});
