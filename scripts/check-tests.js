// Finds, without running them, tests that no command runs and imports that lead nowhere.
import { execFileSync } from 'node:child_process';
import { globSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { build } from 'esbuild';

const files = globSync('{scripts,src,test}/**/*.{js,mjs,cjs,ts}');

const { scripts } = JSON.parse(readFileSync('package.json', 'utf8'));
const projects = Object.values(scripts).flatMap((script) => /scripts\/test\.js (\S+)/.exec(script)?.[1] ?? []);
const listed = execFileSync(process.execPath, ['scripts/test.js', projects.join(), '--listTests'], {
  encoding: 'utf8',
}).split('\n');

const declaresTests = (file) =>
  /\.(test|spec)\.\w+$/.test(file) || /^(describe|it|test\w*)[.(]/m.test(readFileSync(file, 'utf8'));
for (const file of files.filter((it) => declaresTests(it) && !listed.includes(resolve(it)))) {
  console.error(`No command runs ${file}. Name it *.test.js, and put it in a folder that jest.config.js lists.`);
  process.exitCode = 1;
}

// Linking fails on a wrong path or a missing export, and asks for no type annotations. esbuild prints each error.
await build({
  entryPoints: files.filter((file) => file.startsWith('test')),
  bundle: true,
  splitting: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  outdir: 'unwritten',
  write: false,
  logLevel: 'error',
}).catch(() => (process.exitCode = 1));
