// Makes the one file that is shipped. Plain JavaScript, so that npm can run it under any Node while installing.
import { mkdir, readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const dist = join(root, 'dist');

/**
 * Imports that libraries make for features we never call, by the file that makes them. They are two fifths of
 * the code. KubeConfig needs its two only for the generated API classes, which src/kube/client.ts replaces.
 */
const UNUSED_IMPORTS = [
  { importer: /client-node.dist.config\.js$/, filter: /^(undici|\.\/gen\/index\.js)$/ },
  { importer: /zod.v4.(classic|core)/, filter: /^\.\.\/locales\/index\.js$/ },
];

const leaveOutUnused = {
  name: 'leave-out-unused',
  setup({ onResolve, onLoad }) {
    for (const { importer, filter } of UNUSED_IMPORTS) {
      onResolve({ filter }, (found) =>
        importer.test(found.importer) ? { path: found.path, namespace: 'unused' } : null,
      );
    }
    onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {};' }));
  },
};

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: ['src/commands/main.ts'],
  bundle: true,
  platform: 'node',
  format: 'esm',
  // An old Node must get far enough to say that it is too old.
  target: 'node18',
  // The ES module builds let esbuild drop the parts of the SDKs that we never call.
  mainFields: ['module', 'main'],
  // The source of the bundle stays in memory for as long as the operator runs.
  minify: true,
  legalComments: 'none',
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  plugins: [leaveOutUnused],
  metafile: true,
  write: false,
  logLevel: 'warning',
});

/** Through a rename, so that a program that starts meanwhile never reads half a file. */
async function publish(name, contents, mode) {
  const draft = join(dist, `.${name}.${process.pid}`);
  await writeFile(draft, contents, { mode });
  await rename(draft, join(dist, name));
}

/** esbuild leaves regular expressions as they are, and one wide character makes V8 store all the source at two bytes each. */
function toASCII(code) {
  return code.replace(/[\u0080-\uffff]/g, (wide) => `\\u${wide.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

const manifestOf = async (directory) => JSON.parse(await readFile(join(root, directory, 'package.json'), 'utf8'));

/** A package as CycloneDX describes it. A scanner cannot tell the libraries from the bundle. */
async function componentOf(directory, type) {
  const { name, version, license } = await manifestOf(directory);
  const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
  return { type, name, version, purl, ...(license && { licenses: [{ expression: license }] }) };
}

async function noticeOf(directory) {
  const { name, version, license } = await manifestOf(directory);
  const files = (await readdir(join(root, directory))).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  const texts = await Promise.all(files.map((file) => readFile(join(root, directory, file), 'utf8')));
  return [`${name} ${version} (${license})`, ...texts].join('\n\n');
}

const bundled = Object.keys(Object.values(metafile.outputs)[0].inputs);
const packages = new Set(bundled.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = await Promise.all([...packages].sort().map(noticeOf));
const libraries = await Promise.all([...packages].sort().map((directory) => componentOf(directory, 'library')));
const sbom = {
  bomFormat: 'CycloneDX',
  specVersion: '1.5',
  version: 1,
  metadata: { component: await componentOf('.', 'application') },
  components: [...new Map(libraries.map((library) => [library.purl, library])).values()],
};

await mkdir(dist, { recursive: true });
await publish('reserved-ip.mjs', toASCII(outputFiles[0].text), 0o755);
await publish('THIRD-PARTY-NOTICES.txt', notices.join(`\n${'-'.repeat(80)}\n`), 0o644);
await publish('sbom.cdx.json', `${JSON.stringify(sbom, null, 2)}\n`, 0o644);
