import { execFile, spawnSync } from 'node:child_process';
import { mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

/** What users stored with any of these must open in every later release. */
export const RELEASES = {
  first: '6ad82d67d00a40eeb69c4ccf1cdcd96d55a09beb',
  withOptionalEnvironments: '1c4d36ae5f673027d672b42e409925be2c83cfa9',
};
const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const run = promisify(execFile);

/** False in a shallow clone, and in a copy of the files. */
export const hasRelease = (commit) => spawnSync('git', ['cat-file', '-e', commit], { cwd: ROOT }).status === 0;

/** Builds it in a new folder, against this checkout's node_modules. Gives the paths of its program and its chart. */
export async function buildRelease(commit, folder) {
  if (!hasRelease(commit)) throw new Error(`The git history lacks the release ${commit}. Run: git fetch --unshallow`);
  await mkdir(folder);
  const archive = join(folder, 'source.tar');
  await run('git', ['archive', '--output', archive, commit], { cwd: ROOT });
  await run('tar', ['-xf', archive], { cwd: folder });
  await symlink(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  await run(process.execPath, ['scripts/build.js'], { cwd: folder });
  return { program: join(folder, 'dist/reserved-ip.mjs'), chart: join(folder, 'charts/reserved-ip') };
}
