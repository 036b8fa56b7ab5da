// Provides the programs that development needs, as links in .tools/bin. Runs on Node 20 with no dependencies.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const TOOLS = fileURLToPath(new URL('../.tools', import.meta.url));
export const BIN = join(TOOLS, 'bin');

const ALWAYS = ['demo', 'test', 'lint', 'bench', 'terraform'];
const CLUSTER = ['demo', 'test', 'bench'];
const OPENTOFU = ['bench', 'terraform'];

/**
 * `spec` is the conda-forge package. A program on PATH serves instead when `suitable` matches what it prints for
 * `versionArgs`. `file` is its place in the package when that is not bin/<name>; `siblings` are linked with it.
 */
// prettier-ignore
const PROGRAMS = [
  { name: 'node', sets: ALWAYS, spec: 'nodejs=24', suitable: /^v24\./, siblings: ['npm', 'npx'] },
  { name: 'etcd', sets: CLUSTER, spec: 'etcd>=3.4.16', suitable: /Version: 3\.(4\.(1[6-9]|[2-9]\d)|[5-9])/ },
  { name: 'kube-apiserver', sets: CLUSTER, spec: 'kubernetes-server=1.34', suitable: /v1\.34\./ },
  { name: 'kube-controller-manager', sets: CLUSTER, spec: 'kubernetes-server=1.34', suitable: /v1\.34\./ },
  { name: 'kubectl', sets: CLUSTER, spec: 'kubernetes-client=1.34', suitable: /v1\.3[345]\./, versionArgs: ['version', '--client'] },
  { name: 'helm', sets: ALWAYS, spec: 'kubernetes-helm=4', suitable: /"v4\./, versionArgs: ['version'] },
  { name: 'helm3', sets: ['test'], spec: 'kubernetes-helm=3', suitable: /"v3\./, versionArgs: ['version'], file: 'bin/helm' },
  { name: 'kustomize', sets: ['test'], spec: 'kustomize=5', suitable: /\b5\.|v5\./, versionArgs: ['version'] },
  { name: 'flux', sets: ['test'], spec: 'flux=2.8', suitable: /^flux version 2\.8\./ },
  { name: 'lua', sets: ['test'], spec: 'lua=5.1', suitable: /Lua 5\.1/, versionArgs: ['-v'] },
  { name: 'actionlint', sets: ['lint'], spec: 'actionlint=1.7', suitable: /^v?1\.7\./ },
  { name: 'tofu', sets: OPENTOFU, spec: 'opentofu=1.11', suitable: /v1\.11\./ },
  { name: 'terraform-plugins', sets: OPENTOFU, spec: 'terraform-provider-azurerm=4.74', file: 'plugins' },
];

/** Makes sure that .tools/bin holds every program of the given sets. */
export function provideTools(sets) {
  const unknown = sets.filter((set) => !ALWAYS.includes(set));
  if (unknown.length > 0) throw new Error(`Unknown set of tools: ${unknown.join(', ')}. Use ${ALWAYS.join(', ')}.`);

  const unlinked = PROGRAMS.filter(
    (program) => program.sets.some((set) => sets.includes(set)) && !existsSync(join(BIN, program.name)),
  );
  const missing = [];
  for (const program of unlinked) {
    const found = onPath(program.name).find((file) => isSuitable(program, file));
    if (found) link(program, found);
    else missing.push(program);
  }
  if (missing.length === 0) return;

  const [installer] = ['micromamba', 'mamba', 'conda'].flatMap(onPath);
  if (!installer) throw new Error(howToInstall(missing));
  for (const spec of new Set(missing.map((program) => program.spec))) {
    const prefix = install(installer, spec);
    for (const program of missing.filter((candidate) => candidate.spec === spec)) {
      link(program, join(prefix, program.file ?? `bin/${program.name}`));
    }
  }
}

function onPath(name) {
  const directories = (process.env.PATH ?? '').split(delimiter).filter((entry) => entry.startsWith('/'));
  return directories.map((directory) => join(directory, name)).filter((file) => existsSync(file));
}

function isSuitable({ suitable, versionArgs = ['--version'] }, file) {
  const { stdout, stderr } = spawnSync(file, versionArgs, { encoding: 'utf8' });
  return suitable?.test(`${stdout}${stderr}`);
}

function link({ name, siblings = [] }, file) {
  mkdirSync(BIN, { recursive: true });
  const links = [...siblings.map((sibling) => [sibling, join(dirname(file), sibling)]), [name, file]];
  for (const [linkName, target] of links) {
    rmSync(join(BIN, linkName), { force: true });
    symlinkSync(target, join(BIN, linkName));
  }
}

// A prefix for each package lets two versions of Helm live side by side.
function install(installer, spec) {
  const prefix = join(TOOLS, spec.replace(/[>=]+/, '-'));
  console.error(`Installing ${spec} from conda-forge into .tools`);
  rmSync(prefix, { recursive: true, force: true });
  const { status } = spawnSync(
    installer,
    ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', spec],
    {
      stdio: ['ignore', 2, 2],
      env: { ...process.env, MAMBA_ROOT_PREFIX: join(TOOLS, 'conda'), CONDA_PKGS_DIRS: join(TOOLS, 'conda', 'pkgs') },
    },
  );
  if (status !== 0) throw new Error(`${installer} could not install ${spec}. Its own message is above.`);
  return prefix;
}

function howToInstall(programs) {
  return [
    'These programs are missing from PATH, or have another version:',
    ...programs.map(({ name, spec }) => `  ${name} (conda-forge package ${spec})`),
    'Put them on PATH, or install micromamba, mamba or conda and run this again to have them fetched into .tools.',
  ].join('\n');
}
