// Every link between the manual's pages, and every page that another file names, must lead somewhere.
import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const read = (file) => readFileSync(join(ROOT, file), 'utf8');
const proseOf = (page) => read(page).replace(/^ *```.*?^ *```$/gms, '');

const PAGES = globSync(['*.md', 'docs/**/*.md'], { cwd: ROOT });
const OTHERS = globSync('{charts,examples,scripts,src,test,.github}/**/*.{js,ts,tf,txt,yaml}', { cwd: ROOT });

/** As GitHub makes them. */
function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

/** Each relative link, as a path from the root with its anchor. */
function linksIn(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(#[^)]*)?\)/g)].map(
    ([, file, anchor = '']) => (file ? join(dirname(page), file) : page) + anchor,
  );
}

function isBroken(link) {
  const [file, anchor] = link.split('#');
  return !existsSync(join(ROOT, file)) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
}

test.each(PAGES)('the links of %s lead to a file and a heading', (page) => {
  expect(linksIn(page).filter(isBroken)).toEqual([]);
});

test('the README links to every page', () => {
  const linked = linksIn('README.md');
  expect(PAGES.filter((page) => page.startsWith('docs/') && !linked.includes(page))).toEqual([]);
});

test('each page that a message, a comment or an example names exists', () => {
  const named = OTHERS.flatMap((file) => read(file).match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  expect(named).not.toEqual([]);
  expect(named.filter(isBroken)).toEqual([]);
});

test("the manual's commands name the package's version", () => {
  const named = PAGES.flatMap((page) => read(page).match(/(?<=(reserved-ip[:-]|IMAGE:))\d+\.\d+\.\d+/g) ?? []);
  expect(new Set(named)).toEqual(new Set([JSON.parse(read('package.json')).version]));
});
