// Writes every file that is derived from the source. With --check it writes nothing, and fails if one is stale.
import { readFile, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { crdYaml } from './generate/crd.ts';
import { matchConditions } from './generate/match-conditions.ts';
import { serviceAnnotationsPage } from './generate/service-annotations.ts';
import { reasonsPage, referencePage } from './generate/reference.ts';
import { valuesSchema } from './generate/values-schema.ts';
import { versionedFiles } from './generate/version.ts';

const files: Record<string, string> = {
  'crds/reservedips.yaml': crdYaml(),
  'charts/reserved-ip/files/crd.yaml': crdYaml(),
  'charts/reserved-ip/files/match-conditions.json': JSON.stringify(matchConditions(), null, 2),
  'charts/reserved-ip/values.schema.json': JSON.stringify(valuesSchema(), null, 2),
  'docs/reference.md': referencePage(),
  'docs/reasons.md': reasonsPage(),
  'docs/service-annotations.md': serviceAnnotationsPage(),
  ...versionedFiles(),
};

for (const [name, draft] of Object.entries(files)) {
  const filepath = fileURLToPath(new URL(`../${name}`, import.meta.url));
  const text = await format(draft, { ...(await resolveConfig(filepath)), filepath });
  if (!process.argv.includes('--check')) {
    await writeFile(filepath, text);
  } else if (text !== (await readFile(filepath, 'utf8'))) {
    console.error(`${name} differs from its source. Run: npm run generate`);
    process.exitCode = 1;
  }
}
