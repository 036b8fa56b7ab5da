import { once } from 'node:events';
import { dirname } from 'node:path';
import { parse, stringify } from 'yaml';
import { Semaphore } from '../../../src/runtime/semaphore.ts';
import { until } from '../../sandbox/until.ts';
import { sharedInstallation } from '../../support/installation.js';
import {
  addressesOf,
  bindingOf,
  CLAIM,
  conditionOf,
  GROUP,
  HELD,
  loadBalancer,
  PIP_NAME,
  RECONCILE_AT,
} from '../../support/manifests.js';
import { expireLeases } from '../../support/signals.js';
import { Tenant } from '../../support/tenant.js';

const HANDOVER = 'reservedip.io/handover';
const RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';
const RANGES = ['198.51.100.0/24'];

const shared = sharedInstallation({ cluster: { dualStack: true } });
let greenCluster;
let greenOperator;
beforeAll(async () => {
  greenCluster = await shared.sandbox.createCluster({ name: 'green', dualStack: true });
  greenOperator = await greenCluster.install();
});

/** One namespace in both clusters. */
async function pair(namespace) {
  const blue = await Tenant.create(shared.cluster, namespace);
  return { blue, green: await Tenant.create(greenCluster, blue.namespace) };
}

async function standBy(tenant, name, options) {
  await tenant.reserved(name);
  await tenant.expose(name, { claim: name, ...options });
  await tenant.untilServiceReason(name, 'HeldByAnotherCluster');
}

/** Blue serves `web`, and green waits for it. */
async function blueServing(options) {
  const { blue, green } = await pair();
  const address = await blue.serving('web', {}, options);
  await standBy(green, 'web', options);
  return { blue, green, address };
}

const contextOf = ({ cluster }) => cluster.aks.name;
const argsFor = (from, to) => [
  'handover',
  'web',
  '-n',
  from.namespace,
  '--from',
  contextOf(from),
  '--to',
  contextOf(to),
];
/** A cluster takes one handover at a time, so the concurrent tests take turns with the command. */
const turns = new Semaphore(1);
const cli = (...args) => turns.run(() => shared.sandbox.cli(...args));
const handOver = (from, to, ...rest) => cli([...argsFor(from, to), '--yes', '--timeout', '90', ...rest]);
const refusal = async (from, to, rest = ['--yes']) => {
  const { status, stderr } = await cli([...argsFor(from, to), ...rest], { allowFailure: true });
  expect(status).toBe(1);
  return stderr;
};
const holderOf = (tenant) => tenant.ip('web').tags['reservedip-holder'].toLowerCase();
const nodeGroupOf = ({ cluster }) => cluster.aks.nodeResourceGroup.toLowerCase();
const servedBy = (tenant, name = 'web') => tenant.cluster.cloudController.servedAddresses(tenant.key(name));

async function expectMoved(from, to, addresses, name = 'web') {
  expect(servedBy(to, name).toSorted()).toEqual(addresses.toSorted());
  expect(servedBy(from, name)).toEqual([]);
  expect(holderOf(to)).toBe(nodeGroupOf(to));
  const left = await from.untilServiceReason(name, 'HeldByAnotherCluster');
  expect(left.spec.type).toBe('LoadBalancer');
  expect(bindingOf(left)).toEqual(HELD);
  expect(addressesOf(left)).toEqual([]);
  for (const tenant of [from, to]) expect((await tenant.service(name)).metadata.annotations[HANDOVER]).toBeUndefined();
}

/** Starts a handover, and kills it as soon as `reached` holds. */
async function interrupt(from, to, reached) {
  const child = shared.sandbox.spawnCli([...argsFor(from, to), '--yes']);
  const exited = once(child, 'exit');
  await until(reached);
  child.kill('SIGKILL');
  expect((await exited)[1]).toBe('SIGKILL');
  await expireLeases(from.cluster, to.cluster);
}

const isParked = async (tenant) => (await tenant.service('web')).spec.type === 'NodePort';

describe('with both load balancers running', () => {
  test.concurrent('it moves a Service in kube-system, which is then held like any other', async () => {
    const { blue, green } = await pair('kube-system');
    const address = await blue.serving('web');
    await standBy(green, 'web');
    await handOver(blue, green);
    await expectMoved(blue, green, [address]);
  });

  test.concurrent('it goes ahead when the Service also shows an address of azure-additional-public-ips', async () => {
    const additional = '203.0.113.250';
    const annotations = { 'service.beta.kubernetes.io/azure-additional-public-ips': additional };
    const { blue, green, address } = await blueServing({ annotations });
    const loadBalancer = { ingress: [{ ip: address }, { ip: additional }] };
    await blue.api.patch('Service', blue.key('web'), { status: { loadBalancer } }, { subresource: 'status' });
    await handOver(blue, green);
    await expectMoved(blue, green, [address]);
  });

  test.concurrent('it refuses while a claimant is kept on an address that parking would lose', async () => {
    const { blue, green } = await blueServing();
    await blue.expose('legacy', { port: 443 });
    const [old] = await blue.untilShows('legacy');
    await blue.annotate('Service', 'legacy', { [CLAIM]: 'web' });
    expect(await refusal(blue, green)).toContain(`is on ${old}, which a handover could cost it`);
    expect([holderOf(blue), servedBy(blue, 'legacy')]).toEqual([nodeGroupOf(blue), [old]]);
  });

  test.concurrent('green waits, serves after a handover, and hands back', async () => {
    const options = { loadBalancerSourceRanges: RANGES, externalTrafficPolicy: 'Local' };
    const { blue, green, address } = await blueServing(options);
    const waiting = conditionOf(await green.reservation('web'), 'Active');
    expect(waiting.message.toLowerCase()).toContain(nodeGroupOf(blue));
    const before = (await blue.service('web')).spec;
    const record = await shared.cluster.record('Service');

    const { stdout, stderr } = await handOver(blue, green);
    expect(stdout).toMatch(new RegExp(`^green serves ${address}\\. The gap was \\d+\\.\\d s\\.\\n$`));
    expect(stderr).toContain('no ready endpoint in green');
    await blue.reconciled('web');
    await expectMoved(blue, green, [address]);
    expect((await handOver(blue, green)).stdout).toBe(`green already serves ${address}.\n`);

    await handOver(green, blue);
    await expectMoved(green, blue, [address]);
    expect((await blue.service('web')).spec).toEqual({ ...before, healthCheckNodePort: expect.any(Number) });
    record.stop();
    const versions = record.versions.filter(({ metadata }) => metadata.namespace === blue.namespace);
    expect(versions.map(({ spec }) => spec.type)).toContain('NodePort');
    for (const { spec } of versions.filter(({ spec }) => spec.type === 'LoadBalancer')) {
      expect(spec.loadBalancerSourceRanges).toEqual(RANGES);
    }
  });

  test.concurrent('sharers and both families move together, and get their settings back', async () => {
    const { blue, green } = await pair();
    const addresses = [await blue.reserved('web'), await blue.reserved('web-v6', { ipFamily: 'IPv6' })];
    await Promise.all([green.reserved('web'), green.reserved('web-v6', { ipFamily: 'IPv6' })]);
    for (const tenant of [blue, green]) {
      await tenant.expose('web', { claim: 'web,web-v6', ipFamilyPolicy: 'RequireDualStack' });
      const annotations = { [RANGES_ANNOTATION]: RANGES[0] };
      await tenant.expose('dns', { claim: 'web', port: 53, annotations, allocateLoadBalancerNodePorts: false });
    }
    await Promise.all([blue.untilShows('web', ...addresses), blue.untilShows('dns')]);
    const { loadBalancerIP, ...before } = (await blue.service('dns')).spec;

    await handOver(blue, green);
    await expectMoved(blue, green, addresses);
    await expectMoved(blue, green, [loadBalancerIP], 'dns');
    const after = await blue.service('dns');
    expect(after.spec).toEqual(before);
    expect(after.metadata.annotations[RANGES_ANNOTATION]).toBe(RANGES[0]);
  });

  test.concurrent('Helm can still change and remove the fields that a handover touched', async () => {
    const { blue, green } = await pair();
    const address = await blue.reserved('web');
    const write = (file, content) => shared.sandbox.host.write(`${blue.namespace}/${file}`, stringify(content));
    const chart = dirname(write('Chart.yaml', { apiVersion: 'v2', name: 'web', version: '1.0.0' }));
    const upgrade = async (spec) => {
      write(
        'templates/service.yaml',
        loadBalancer(blue.namespace, 'web', { claim: 'web', loadBalancerIP: '', ...spec }),
      );
      await shared.cluster.helm(['upgrade', '--install', 'web', chart, '-n', blue.namespace]);
      return (await blue.service('web')).spec;
    };
    await upgrade({ loadBalancerSourceRanges: RANGES, allocateLoadBalancerNodePorts: false });
    await blue.untilShows('web', address);
    await standBy(green, 'web');
    await handOver(blue, green);

    const changed = await upgrade({ loadBalancerSourceRanges: ['192.0.2.0/24'] });
    expect(changed).toMatchObject({ loadBalancerSourceRanges: ['192.0.2.0/24'], allocateLoadBalancerNodePorts: true });
    await expectMoved(blue, green, [address]);
    expect((await upgrade({ type: 'NodePort' })).type).toBe('NodePort');
  });

  test.concurrent('it changes nothing until the target could serve and the source could let go', async () => {
    const { blue, green } = await pair();
    const address = await blue.serving('web');
    expect(await refusal(blue, blue)).toContain('one cluster');
    expect(await refusal(blue, green)).toContain(`no ReservedIP ${blue.key('web')} in green`);
    await green.reserved('web');
    expect(await refusal(blue, green)).toContain('No LoadBalancer Service in green');
    await green.expose('web', { claim: 'web', ipFamilyPolicy: 'RequireDualStack' });
    expect(await refusal(blue, green)).toContain('needs an IPv6 address');
    await green.remove('Service', 'web');
    await green.expose('web', { claim: 'web' });
    expect(await refusal(blue, green, [])).toContain('Add --yes');
    await blue.expose('by-hand', { port: 81, annotations: { [GROUP]: 'my-ips', [PIP_NAME]: blue.ipName('web') } });
    expect(await refusal(blue, green)).toContain(
      `Add by-hand to spec.serviceNames of the ReservedIP, and run this again: kubectl edit reservedip web -n ${blue.namespace} --context blue`,
    );

    expect(holderOf(blue)).toBe(nodeGroupOf(blue));
    expect(servedBy(blue)).toEqual([address]);
  });
});

describe('when the source has let go of its objects', () => {
  afterEach(() => shared.azure.lagLists(0));

  test.each([0, 2000])(
    'release names the standby, and a handover gives it the address (lists lag %i ms)',
    async (lagMs) => {
      const { blue, green, address } = await blueServing();
      shared.azure.lagLists(lagMs);
      await blue.remove('Service', 'web');
      await blue.remove('ReservedIP', 'web');

      const release = await shared.sandbox.cli(['release', address], { cluster: shared.cluster, allowFailure: true });
      expect(release.stderr).toMatch(/may be waiting for this address: green \(.*handover web.*This will:/s);
      expect((await handOver(blue, green)).stdout).toBe(`green serves ${address}. blue was not serving it.\n`);
      expect([holderOf(green), servedBy(green)]).toEqual([nodeGroupOf(green), [address]]);
    },
  );

  test.concurrent('a Service that outlived its ReservedIP is taken off the address', async () => {
    const { blue, green, address } = await blueServing();
    await blue.remove('ReservedIP', 'web');
    await handOver(blue, green);
    expect([servedBy(blue), servedBy(green)]).toEqual([[], [address]]);
    expect(bindingOf(await blue.untilServiceReason('web', 'ReservationNotFound'))).toEqual(HELD);
  });
});

test.concurrent("an add-on's Service is refused, and the printed order moves it", async () => {
  const { blue, green } = await pair();
  const address = await blue.reserved('web');
  await green.reserved('web');
  await blue.expose('gateway', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: blue.ipName('web') } });
  await blue.untilShows('gateway', address);

  const stderr = await refusal(blue, green);
  expect(stderr).toContain(`1. In blue, delete ${blue.key('gateway')}`);
  expect([holderOf(blue), servedBy(blue, 'gateway')]).toEqual([nodeGroupOf(blue), [address]]);

  await blue.remove('Service', 'gateway');
  const [, printed] = /2\. .*: reserved-ip (.*)/.exec(stderr);
  expect((await cli([...printed.split(' '), '--yes'])).stdout).toContain(`green holds ${address}`);
  await green.expose('gateway', { annotations: parse(stderr.split('these annotations:\n')[1]) });
  await green.untilShows('gateway', address);
});

describe('when it is cut short', () => {
  afterEach(() => {
    for (const cluster of [shared.cluster, greenCluster]) cluster.cloudController.resume();
    return greenOperator.start();
  });

  test('a handover goes on after a kill at each step', async () => {
    const { blue, green, address } = await blueServing({ loadBalancerSourceRanges: RANGES });
    await Promise.all([shared.cluster, greenCluster].map(({ cloudController }) => cloudController.pause()));

    let isTagged = false;
    const isTagging = ({ method, path }) => method === 'PUT' && path.endsWith(blue.ipName('web'));
    const killed = Promise.withResolvers();
    shared.azure.fault({ when: isTagging, then: { after: () => ((isTagged = true), killed.promise) } });
    await interrupt(blue, green, () => isTagged).finally(killed.resolve);
    expect(await isParked(blue)).toBe(false);

    await interrupt(blue, green, () => isParked(blue));
    expect(servedBy(blue)).toEqual([address]);
    shared.cluster.cloudController.resume();
    await until(() => !blue.ip('web').properties.ipConfiguration);

    await interrupt(blue, green, async () => !(await isParked(blue)));
    greenCluster.cloudController.resume();
    await green.untilReason('web', 'Bound', 'Bound');

    expect((await handOver(blue, green)).stdout).toContain('The gap was');
    await expectMoved(blue, green, [address]);
    expect((await blue.service('web')).spec.loadBalancerSourceRanges).toEqual(RANGES);
  });

  test('when the source does not let go in time, the address stays with it', async () => {
    const { blue, green, address } = await blueServing({ loadBalancerSourceRanges: RANGES });
    await shared.cluster.cloudController.pause();
    const stderr = await refusal(blue, green, ['--yes', '--timeout', '6']);
    expect(stderr).toMatch(/for the load balancer of blue to let go.*\n.*swap --from and --to.*\n +With blue/);
    expect([holderOf(blue), await isParked(blue)]).toEqual([nodeGroupOf(blue), false]);
    shared.cluster.cloudController.resume();

    await blue.untilShows('web', address);
    await expectMoved(green, blue, [address]);
    expect((await blue.service('web')).spec.loadBalancerSourceRanges).toEqual(RANGES);
  });

  test('a health check port that was taken meanwhile does not keep a Service parked', async () => {
    const { blue, green, address } = await blueServing({ externalTrafficPolicy: 'Local' });
    const nodePort = (await blue.service('web')).spec.healthCheckNodePort;
    await shared.cluster.cloudController.pause();
    const finished = handOver(blue, green);
    await until(() => isParked(blue));
    // The API server itself sometimes keeps the port allocated, which serves as well.
    await blue
      .expose('other', { type: 'NodePort', ports: [{ port: 80, nodePort }] })
      .catch(({ message }) => expect(message).toContain('already allocated'));
    shared.cluster.cloudController.resume();

    expect((await finished).stderr).toContain('has a new healthCheckNodePort');
    await expectMoved(blue, green, [address]);
  });

  test('a GitOps tool that puts the type back does not strand the address', async () => {
    const { blue, green, address } = await blueServing();
    const sharer = loadBalancer(blue.namespace, 'dns', { claim: 'web', port: 53, loadBalancerSourceRanges: RANGES });
    await blue.api.apply(sharer, { manager: 'gitops' });
    await blue.untilShows('dns', address);
    await shared.cluster.cloudController.pause();

    const finished = handOver(blue, green);
    const untilParked = () => until(async () => (await blue.service('dns')).spec.type === 'NodePort');
    await untilParked();
    const force = ['apply', '--server-side', '--force-conflicts', '--field-manager=gitops', '-f', '-'];
    await shared.cluster.kubectl(force, { input: JSON.stringify(sharer) });
    await untilParked();
    shared.cluster.cloudController.resume();

    expect((await finished).stderr).toContain('a LoadBalancer again');
    await expectMoved(blue, green, [address]);
    expect((await blue.service('dns')).spec.loadBalancerSourceRanges).toEqual(RANGES);
  });

  test('it stops when the type is put back four times, and goes on once that has ended', async () => {
    const { blue, green, address } = await blueServing();
    await shared.cluster.cloudController.pause();
    const stopped = refusal(blue, green);
    for (let undone = 0; undone < 4; undone++) {
      await until(() => isParked(blue));
      await blue.api.patch('Service', blue.key('web'), { spec: { type: 'LoadBalancer' } });
    }
    expect(await stopped).toContain(`Something keeps making ${blue.key('web')} in blue a LoadBalancer again`);
    expect(servedBy(blue)).toEqual([address]);
    shared.cluster.cloudController.resume();

    await handOver(blue, green);
    await expectMoved(blue, green, [address]);
  });

  test('nothing moves if a Service has joined the address since the question', async () => {
    const { blue, green, address } = await blueServing();
    await greenOperator.stop();
    const stopped = refusal(blue, green);
    await until(async () => (await green.reservation('web')).metadata.annotations[RECONCILE_AT]);
    await blue.expose('latecomer', { claim: 'web', port: 443 });
    await blue.untilShows('latecomer', address);
    await greenOperator.start();

    expect(await stopped).toMatch(/changed since you were asked.*the Services latecomer, web in blue/s);
    expect([holderOf(blue), servedBy(blue, 'latecomer')]).toEqual([nodeGroupOf(blue), [address]]);
  });

  test('--force takes only an unattached address, and --from clears up afterwards', async () => {
    const { blue, green, address } = await blueServing();
    const alone = (...flags) =>
      shared.sandbox.cli(['handover', 'web', '-n', blue.namespace, '--to', 'green', '--yes', ...flags]);
    await expect(alone()).rejects.toThrow(/still exists. Give its context as --from/);
    await expect(alone('--force')).rejects.toThrow('--force does not detach it');
    expect(holderOf(blue)).toBe(nodeGroupOf(blue));

    await shared.cluster.cloudController.pause();
    shared.azure.detach(blue.ip('web').id);
    expect((await alone('--force')).stdout).toBe(`green serves ${address}.\n`);
    expect(addressesOf(await blue.service('web'))).toEqual([address]);

    shared.cluster.cloudController.resume();
    expect((await handOver(blue, green)).stdout).toContain('blue was not serving it');
    await expectMoved(blue, green, [address]);
  });

  test("nothing moves in a namespace that the source's webhook skips", async () => {
    const { blue, green, address } = await blueServing();
    const skipping = { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: [blue.namespace] };
    const patch = [{ op: 'add', path: '/webhooks/0/namespaceSelector', value: { matchExpressions: [skipping] } }];
    const webhook = 'mutatingwebhookconfiguration/reserved-ip';
    await shared.cluster.kubectl(['patch', webhook, '--type=json', '-p', JSON.stringify(patch)]);
    expect(await refusal(blue, green)).toContain(`No webhook in blue covers the namespace ${blue.namespace}`);
    expect([holderOf(blue), servedBy(blue)]).toEqual([nodeGroupOf(blue), [address]]);
  });

  test("nothing moves while the target's operator is down", async () => {
    const { blue, green, address } = await blueServing();
    await greenOperator.stop();
    expect(await refusal(blue, green, ['--yes', '--timeout', '1'])).toMatch(/Waited 1 s for the operator in/);
    expect(holderOf(blue)).toBe(nodeGroupOf(blue));
    expect(servedBy(blue)).toEqual([address]);
  });
});

test.concurrent('a Service that its ReservedIP names is handed over, and back, as a claiming one is', async () => {
  const { blue, green } = await pair();
  const address = await blue.reserved('web', { serviceNames: ['web'] });
  await blue.expose('web');
  await blue.untilServiceReason('web', 'Bound');
  await green.reserved('web', { serviceNames: ['web'] });
  await green.expose('web');
  await green.untilServiceReason('web', 'HeldByAnotherCluster');

  for (const [from, to] of [
    [blue, green],
    [green, blue],
  ]) {
    expect((await handOver(from, to)).stdout).toContain('The gap was');
    await expectMoved(from, to, [address]);
    expect((await to.service('web')).metadata.annotations).not.toHaveProperty([CLAIM]);
  }
});
