import { execFile } from 'node:child_process';
import { cp, readdir, readFile, symlink } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { Sandbox } from '../../sandbox/index.ts';
import { Tenant } from '../../support/tenant.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const UNTRACKED = ['.git', '.sandbox', '.tools', 'coverage', 'dist', 'node_modules'];

let sandbox;
/** For each way to install, the global prefix that has the package. */
const prefixes = {};

// With the caller's own npm settings, because `npm ci` filled the cache that they name.
const npm = (cwd, ...args) =>
  promisify(execFile)('npm', [...args, '--offline', '--no-audit', '--no-fund', '--no-update-notifier'], { cwd });

const packageIn = (prefix) => join(prefix, 'lib/node_modules/reserved-ip');

/** npm builds in the folder that it packs, so it gets a copy, committed to a repository of its own. */
async function copyOfCheckout() {
  const copy = join(sandbox.directory, 'checkout');
  await cp(ROOT, copy, { recursive: true, filter: (path) => !UNTRACKED.includes(relative(ROOT, path)) });
  const git = (...args) => sandbox.host.run('git', ['-C', copy, ...args]);
  await git('init');
  await git('add', '.');
  await git('-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '--message=copy');
  await symlink(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  return copy;
}

async function install(name, source) {
  prefixes[name] = join(sandbox.directory, name);
  await npm(sandbox.directory, 'install', '--global', '--prefix', prefixes[name], source);
}

beforeAll(async () => {
  sandbox = await Sandbox.start();
  const copy = await copyOfCheckout();
  const [{ filename }] = JSON.parse((await npm(copy, 'pack', '--json')).stdout);
  await install('tarball', join(copy, filename));
  await install('git', `git+${pathToFileURL(copy)}`);
}, 400_000);
afterAll(() => sandbox?.stop());

describe.each(['tarball', 'git'])('installed globally from %s', (way) => {
  test('the package is the bundle, the chart and the notices, with no dependency', async () => {
    expect(await readdir(join(prefixes[way], 'lib/node_modules'))).toEqual(['reserved-ip']);
    const files = await readdir(packageIn(prefixes[way]), { recursive: true });
    expect(files).toEqual(expect.arrayContaining(['LICENSE', 'dist/THIRD-PARTY-NOTICES.txt', 'crds/reservedips.yaml']));
    expect(files.filter((file) => /^(src|test|scripts|node_modules)\b/.test(file))).toEqual([]);
  });

  test('its SBOM has this version, the libraries that are bundled, and no tool of the build', async () => {
    const sbom = JSON.parse(await readFile(join(packageIn(prefixes[way]), 'dist/sbom.cdx.json'), 'utf8'));
    expect(`${sbom.metadata.component.version}\n`).toBe((await sandbox.cli(['--version'])).stdout);
    const names = sbom.components.map(({ name }) => name);
    expect(names).toEqual(expect.arrayContaining(['@azure/identity', 'commander', 'yaml']));
    expect(names.filter((name) => ['esbuild', 'jest', 'typescript'].includes(name))).toEqual([]);
  });

  test('the program runs by its name and as a kubectl plugin', async () => {
    const env = { PATH: `${join(prefixes[way], 'bin')}:${process.env.PATH}` };
    const { stdout } = await sandbox.cli(['--version']);
    expect(await sandbox.host.run('reserved-ip', ['--version'], { env })).toMatchObject({ stdout });
    expect(await sandbox.host.run('kubectl', ['reservedip', '--version'], { env })).toMatchObject({ stdout });
  });
});

test('an address that one package reserved comes back in a new cluster that runs the other', async () => {
  const addresses = [];
  for (const [name, prefix] of Object.entries(prefixes)) {
    const cluster = await sandbox.createCluster({ name });
    await cluster.install({
      program: join(prefix, 'bin/reserved-ip'),
      chart: join(packageIn(prefix), 'charts/reserved-ip'),
    });
    await cluster.kubectl(['apply', '--filename', join(ROOT, 'examples/nginx')]);
    addresses.push(...(await new Tenant(cluster, 'default').untilShows('nginx')));
    await cluster.delete();
  }
  const { ipAddress } = sandbox.azure.ip('my-ips', 'default_web').properties;
  expect(addresses).toEqual([ipAddress, ipAddress]);
});
