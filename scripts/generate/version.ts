// package.json has the version. These files repeat it, each in the places that its pattern finds.
import { readFileSync } from 'node:fs';
import { VERSION } from '../../src/api/names.ts';

const PLACES: Record<string, RegExp> = {
  'package-lock.json': /(?<="name": "reserved-ip",\s+"version": ")[^"]+/g,
  'charts/reserved-ip/Chart.yaml': /(?<=^(?:version|appVersion): ).+/gm,
  'examples/gitops/argocd/applications/operator.yaml': /(?<=targetRevision: )\d.+/g,
  'examples/gitops/flux/operator/release.yaml': /(?<=\btag: )\d.+/g,
};

export function versionedFiles(): Record<string, string> {
  const files = Object.entries(PLACES).map(([name, place]) => {
    const text = readFileSync(new URL(`../../${name}`, import.meta.url), 'utf8');
    if (!text.match(place)) throw new Error(`${name} no longer has the version where ${place} looks for it.`);
    return [name, text.replace(place, VERSION)] as const;
  });
  return Object.fromEntries(files);
}
