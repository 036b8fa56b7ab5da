// No container engine is needed: the Dockerfile's steps are followed by hand, with this Node in place of the base image.
import { cp, mkdir, readdir, readFile, stat, symlink, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { until } from '../../sandbox/until.ts';
import { sharedInstallation } from '../../support/installation.js';
import { Tenant } from '../../support/tenant.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

const ports = {};
const shared = sharedInstallation({
  start: false,
  prepare: async ({ sandbox: { host } }) => {
    Object.assign(ports, { webhook: await host.ports.claim(), metrics: await host.ports.claim() });
    const webhook = { port: ports.webhook, url: `https://127.0.0.1:${ports.webhook}` };
    return { values: { webhook, metrics: { port: ports.metrics } } };
  },
});

const [build, final] = (await readFile(join(ROOT, 'Dockerfile'), 'utf8')).split(/^FROM .*$/m).slice(1);
const instructions = (stage, name) => [...stage.matchAll(new RegExp(`^${name} (.*)$`, 'gm'))].map(([, rest]) => rest);

async function copy(stage, from, to) {
  for (const line of instructions(stage, 'COPY')) {
    const sources = line.split(' ').filter((word) => !word.startsWith('--'));
    const target = join(to, sources.pop());
    for (const source of sources) {
      const isFolder = (await stat(join(from, source))).isDirectory();
      await cp(join(from, source), isFolder ? target : join(target, basename(source)), { recursive: true });
    }
  }
}

/** Gives the image's root folder. The checkout's own dependencies stand in for `npm ci`. */
async function buildImage({ directory, host }) {
  const [context, builder, image] = ['context', 'builder', 'image'].map((name) => join(directory, name));
  const ignored = await readFile(join(ROOT, '.dockerignore'), 'utf8');
  for (const [, path] of ignored.matchAll(/^!(.*)$/gm)) {
    await cp(join(ROOT, path), join(context, path), { recursive: true });
  }
  const workdir = join(builder, ...instructions(build, 'WORKDIR'));
  await copy(build, context, workdir);
  await symlink(join(ROOT, 'node_modules'), join(workdir, 'node_modules'));
  for (const command of instructions(build, 'RUN').filter((line) => !line.startsWith('npm ci'))) {
    await host.run('sh', ['-c', `cd "$0" && ${command}`, workdir]);
  }
  await copy(final, builder, image);
  return image;
}

test('the Dockerfile has nothing that `az acr build` cannot read', async () => {
  const dockerfile = await readFile(join(ROOT, 'Dockerfile'), 'utf8');
  // Its scanner takes the second word of a FROM line for the image, and its builder is Docker's classic one.
  for (const line of dockerfile.match(/^FROM .*/gm)) expect(line).toMatch(/^FROM \w\S+( AS \w+)?$/);
  expect(dockerfile).not.toMatch(/^# *syntax=|^(RUN|COPY|ADD) (.* )?<<|^RUN --|^(COPY|ADD) (.* )?--(?!from=|chown=)/m);
});

test("the image's files serve a claim, with the chart's arguments and no right to write", async () => {
  const { sandbox, cluster, azure } = shared;
  const image = await buildImage(sandbox);
  expect((await readdir(image, { recursive: true })).sort()).toEqual([
    'app',
    'app/LICENSE',
    'app/THIRD-PARTY-NOTICES.txt',
    'app/reserved-ip.mjs',
  ]);

  const pod = (await cluster.api.get('Deployment', 'reserved-ip/reserved-ip')).spec.template.spec;
  const [{ command, args, volumeMounts, readinessProbe, livenessProbe }] = pod.containers;
  expect(command).toBeUndefined();
  expect(instructions(final, 'USER')).toEqual([`${pod.securityContext.runAsUser}:${pod.securityContext.runAsGroup}`]);

  const mount = join(image, volumeMounts[0].mountPath);
  const { data } = await cluster.api.get('ConfigMap', `reserved-ip/${pod.volumes[0].configMap.name}`);
  await mkdir(mount, { recursive: true });
  for (const [name, text] of Object.entries(data)) await writeFile(join(mount, name), text);

  const [node, ...entryPoint] = JSON.parse(instructions(final, 'ENTRYPOINT')[0]);
  expect(basename(node)).toBe('node');
  const argv = [...entryPoint, ...args].map((word) => (word.startsWith('/') ? join(image, word) : word));
  // File modes do not bind root. Node's permissions do, and they refuse a child process as well.
  const readOnly = ['--permission', `--allow-fs-read=${image}`, `--allow-fs-read=${cluster.kubeconfig}`];
  const operator = sandbox.host.spawn(process.execPath, [...readOnly, ...argv], {
    env: { ...azure.adminEnv(), KUBECONFIG: cluster.kubeconfig },
  });

  for (const { httpGet } of [readinessProbe, livenessProbe]) {
    await until(async () => !operator.running || (await fetch(`http://127.0.0.1:${ports.metrics}${httpGet.path}`)).ok);
  }
  expect(operator.stderr).toBe('');
  const tenant = await Tenant.create(cluster);
  const address = await tenant.reserved('web');
  await until(() => tenant.expose('web', { claim: 'web' }), { what: 'the API server to trust the webhook' });
  await tenant.untilShows('web', address);
  expect(await operator.end('SIGTERM')).toBe(0);
});
