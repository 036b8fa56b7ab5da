import { execFile } from 'node:child_process';
import { cp, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { builderBase, runtimeBase } from './base-images.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const TAG = 'localhost/reserved-ip:test';

/** A store of its own, with the driver that mounts nothing, so that deleting the sandbox's folder removes it all. */
function buildahIn(host) {
  const store = ['--root', join(host.directory, 'store'), '--runroot', join(host.directory, 'run')];
  return async (...args) => (await host.run('buildah', [...store, '--storage-driver', 'vfs', ...args])).stdout.trim();
}

async function commitBase(buildah, name, { root, config }) {
  const container = await buildah('from', 'scratch');
  await buildah('add', container, root, '/');
  await buildah('config', ...config, container);
  await buildah('commit', '--rm', container, name);
}

/** The build has no network. It installs from the caller's npm cache, which this fills with whatever it lacks. */
async function fillNpmCache(host) {
  const cwd = join(host.directory, 'dependencies');
  const npm = async (...args) => (await promisify(execFile)('npm', args, { cwd })).stdout.trim();
  for (const file of ['package.json', 'package-lock.json']) await cp(join(ROOT, file), join(cwd, file));
  await npm('ci', '--prefer-offline', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
  return { cache: await npm('config', 'get', 'cache'), registry: await npm('config', 'get', 'registry') };
}

export async function baseImageNames() {
  const dockerfile = await readFile(join(ROOT, 'Dockerfile'), 'utf8');
  return [...dockerfile.matchAll(/^FROM (\S+)/gm)].map(([, name]) => name);
}

/** Builds the Dockerfile as it is. Gives the image's root folder and its OCI configuration. */
export async function buildImage(host) {
  const buildah = buildahIn(host);
  const [builderName, runtimeName] = await baseImageNames();
  const { cache, registry } = await fillNpmCache(host);
  const builder = await builderBase(host);
  builder.config.push('--env', 'npm_config_offline=true', '--env', `npm_config_registry=${registry}`);
  await commitBase(buildah, builderName, builder);
  await commitBase(buildah, runtimeName, await runtimeBase(host));

  const volume = `${join(cache, '_cacache')}:/root/.npm/_cacache`;
  await buildah('build', '--isolation', 'chroot', '--pull-never', '--volume', volume, '--tag', TAG, ROOT);
  const { OCIv1 } = JSON.parse(await buildah('inspect', '--type', 'image', TAG));
  return { root: await buildah('mount', await buildah('from', '--pull-never', TAG)), config: OCIv1.config };
}
