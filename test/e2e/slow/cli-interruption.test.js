import { parse } from 'yaml';
import { until } from '../../sandbox/until.ts';
import { sharedInstallation } from '../../support/installation.js';
import { holdAnswer, interruptAt, startCommand } from '../../support/signals.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];
const LOCK = '/providers/Microsoft.Authorization/locks/reserved-ip';

const shared = sharedInstallation();
const cli = (...args) => shared.sandbox.cli(args, { cluster: shared.cluster });
const start = (...args) => startCommand(shared.sandbox, args, { cluster: shared.cluster });
const requestTo = (method, end) => (request) => request.method === method && request.path.endsWith(end);
const stateOf = ({ id, name }) => {
  if (!shared.azure.ip('my-ips', name)) return 'deleted';
  return shared.azure.locks(id).length > 0 ? 'locked' : 'unlocked';
};

async function lockedIP(name) {
  const tags = {
    'reservedip-owner': `gone/${name}`,
    'reservedip-holder': shared.cluster.aks.nodeResourceGroup,
    'reservedip-since': new Date().toISOString(),
  };
  const ip = shared.azure.createIP('my-ips', name, { tags });
  await shared.azure.call('admin', 'PUT', ip.id + LOCK, { properties: { level: 'CanNotDelete' } });
  return ip;
}

describe('release', () => {
  test('before its first write, it ends at once', async () => {
    const ip = await lockedIP('early');
    const ended = await interruptAt(requestTo('GET', 'early'), 'SIGINT', shared, ['release', 'early', '--yes']);
    expect(ended).toEqual({ status: 130, stdout: '', stderr: 'Interrupted. Nothing was changed.\n' });
    expect(stateOf(ip)).toBe('locked');
  });

  test.each(SIGNALS)('%s as the lock goes puts the lock back', async (signal) => {
    const ip = await lockedIP(signal);
    const ended = await interruptAt(requestTo('DELETE', LOCK), signal, shared, ['release', signal, '--yes']);
    expect(ended).toMatchObject({ status: 130, stderr: expect.stringContaining('was not deleted, and has its lock') });
    expect(stateOf(ip)).toBe('locked');
  });

  test('once Azure has the deletion, it is seen through and reported', async () => {
    const ip = await lockedIP('late');
    const ended = await interruptAt(requestTo('DELETE', 'late'), 'SIGINT', shared, ['release', 'late', '--yes']);
    expect(ended).toMatchObject({
      status: 130,
      stderr: expect.stringContaining(`Released ${ip.properties.ipAddress}`),
    });
    expect(stateOf(ip)).toBe('deleted');
  });

  test('a second Ctrl-C does not wait for Azure, and gives the command that locks the IP', async () => {
    const ip = await lockedIP('insisted');
    const hold = holdAnswer(shared.azure, requestTo('DELETE', LOCK));
    const command = start('release', 'insisted', '--yes');
    await hold.reached;
    await command.interrupt();
    const { status, stderr } = await command.insist().finally(hold.release);
    expect([status, stateOf(ip)]).toEqual([130, 'unlocked']);
    expect(stderr).toMatch(/Stopped at once.*insisted .*may have no lock.*az lock create .*insisted/s);
  });

  test('of a set, each IP ends up deleted or locked, and those that are left are named', async () => {
    const ips = await Promise.all(['a', 'b', 'c'].map((name) => lockedIP(`set-${name}`)));
    const args = ['release', ...ips.map(({ name }) => name), '--yes'];
    const { status, stderr } = await interruptAt(requestTo('DELETE', `set-b${LOCK}`), 'SIGTERM', shared, args);
    expect([status, stateOf(ips[1])]).toEqual([130, 'locked']);
    const left = /and not: (.*)/.exec(stderr)[1].split(' ');
    expect(ips.map(stateOf)).toEqual(ips.map((ip) => (left.includes(ip.properties.ipAddress) ? 'locked' : 'deleted')));
  });
});

describe('import', () => {
  const madeByAKS = (name) => shared.azure.createIP('my-ips', name, { tags: { 'k8s-azure-service': 'default/web' } });

  test.each([
    ['lock', 'SIGHUP', ({ method, path }) => method === 'PUT' && path.endsWith(LOCK)],
    ['untagging', 'SIGTERM', ({ body }) => !!body?.tags?.['reservedip-untagged-at']],
    ['owner', 'SIGINT', ({ body }) => !!body?.tags?.['reservedip-owner']],
  ])('at the %s, it prints no manifest, and goes on when run again', async (name, signal, when) => {
    const ip = madeByAKS(name);
    const args = ['import', name, '--as', `default/${name}`, '--settle', '0'];
    const ended = await interruptAt(when, signal, shared, args);
    expect(ended).toEqual({ status: 130, stdout: '', stderr: expect.stringContaining('The import is unfinished') });
    expect(stateOf(ip)).toBe('locked');
    expect(parse((await cli(...args)).stdout).spec.address).toBe(ip.properties.ipAddress);
  });

  test("it does not sit out the wait for the cloud provider's cache", async () => {
    madeByAKS('waiting');
    const command = start('import', 'waiting', '--as', 'default/waiting', '--settle', '3600');
    await until(() => shared.azure.ip('my-ips', 'waiting').tags['reservedip-untagged-at']);
    await command.interrupt();
    expect(await command.ended).toMatchObject({ status: 130, stdout: '' });
  });
});

test('setup stops after each write, prints no values, and goes on from there', async () => {
  const { id } = shared.azure.createCluster({ name: 'fresh' });
  const args = [
    'setup',
    '--cluster',
    id,
    '-g',
    'fresh-ips',
    '--environment',
    'production',
    '--endpoint',
    shared.azure.url,
  ];
  const isOurs = ({ write, principalID }) => write && principalID !== shared.operator.principalID;
  const runs = [];
  for (let ended; (ended = await interruptAt(isOurs, SIGNALS[runs.length % 3], shared, args));) runs.push(ended);

  expect(runs.length).toBeGreaterThanOrEqual(4);
  expect(runs.map(({ status }) => status)).toEqual(runs.map(() => 130));
  for (const run of runs.slice(0, -1)) {
    expect(run).toMatchObject({ stdout: '', stderr: expect.stringContaining('The setup is unfinished') });
  }
  expect(parse(runs.at(-1).stdout).classes.default.resourceGroup).toBe('fresh-ips');
});
