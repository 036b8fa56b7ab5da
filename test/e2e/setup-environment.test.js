import { parse } from 'yaml';
import { Sandbox } from '../sandbox/index.ts';

let sandbox;
beforeAll(async () => void (sandbox = await Sandbox.start()));
afterAll(() => sandbox?.stop());

/** Sets up a new cluster on a group in which another holds an address. */
async function setupBeside({ environment, isDeleted, location }, ...flags) {
  const { azure } = sandbox;
  const id = crypto.randomUUID().slice(0, 8);
  const [blue, green] = ['blue', 'green'].map((name) => azure.createCluster({ name: `${name}-${id}` }));
  const tags = { 'reservedip-owner': 'shop/web', 'reservedip-holder': blue.nodeResourceGroup };
  azure.createIP(id, 'shop_web', {
    location,
    tags: { ...tags, ...(environment && { 'reservedip-environment': environment }) },
  });
  if (isDeleted) azure.deleteCluster(blue.id);
  const args = ['setup', '--endpoint', azure.url, '--cluster', green.id, '-g', id, ...flags];
  return { ...(await sandbox.cli(args, { allowFailure: true })), blue };
}

test('--environment is printed in the values, and a standby of that environment is told that it takes over', async () => {
  const { stdout, stderr, blue } = await setupBeside({ environment: 'production' }, '--environment', 'production');
  expect(parse(stdout).environment).toBe('production');
  expect(stderr).toMatch(new RegExp(`live cluster .* ${blue.nodeResourceGroup} .* takes over unaided`));
  expect(stderr).not.toContain('warning');
});

test.each([
  [{}, 'production', /takes none of them over.*Helm value environment: production.*nameTemplate/s],
  [{ isDeleted: true }, 'production', /deleted cluster.*takes none of them over.*handover -A --to/s],
  [{ environment: 'production' }, 'staging', /never use them.*--environment production.*another nameTemplate/s],
  [{ environment: 'production', isDeleted: true }, 'staging', /deleted cluster.*with --environment production/s],
])('beside %j as %s, it explains the choice and still sets up', async (neighbour, name, explanation) => {
  expect(await setupBeside(neighbour, '--environment', name)).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(explanation),
  });
});

test('a cluster in another region is told that it can never use the addresses', async () => {
  const neighbour = { environment: 'production', location: 'japaneast' };
  const { stderr } = await setupBeside(neighbour, '--environment', 'production', '--dry-run');
  expect(stderr).toMatch(/warning: .* are in japaneast.* can never use them/);
  expect(stderr).not.toContain('takes over');
});

test('with no environment it changes nothing, and says what one is for', async () => {
  const before = sandbox.azure.requests.length;
  const { status, stderr } = await setupBeside({});
  expect([status, stderr]).toEqual([1, expect.stringMatching(/Give --environment.*such as staging/)]);
  expect(sandbox.azure.requests.slice(before)).toEqual([]);
});

test('a name that the chart would refuse is refused', async () => {
  expect(await setupBeside({}, '--environment', 'Prod 1')).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('--environment must'),
  });
});
