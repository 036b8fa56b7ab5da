// node scripts/test.js PROJECT,... [Jest's arguments]
// Runs those projects of jest.config.js. Given a file's name, it finds that file in whichever project has it.
import { spawnSync } from 'node:child_process';
import { buildArgv } from 'jest';

const [projects, ...jestArguments] = process.argv.slice(2);
const { _: fileNames } = await buildArgv(jestArguments);

const { status } = spawnSync(
  process.execPath,
  [
    '--experimental-vm-modules',
    '--disable-warning=ExperimentalWarning',
    'node_modules/jest/bin/jest.js',
    ...jestArguments,
    ...(fileNames.length > 0 ? [] : ['--selectProjects', ...projects.split(',')]),
  ],
  { stdio: 'inherit' },
);
process.exit(status ?? 1);
