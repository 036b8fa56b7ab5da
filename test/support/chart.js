import { execFileSync } from 'node:child_process';
import { parseAllDocuments } from 'yaml';
import { CHART } from '../sandbox/paths.ts';

export const LEAST_VALUES = {
  image: { repository: 'example.com/reserved-ip' },
  environment: 'production',
  azure: { clientID: '00000000-0000-0000-0000-000000000000' },
  classes: { default: { resourceGroup: 'my-ips' } },
};

export function objectsIn(text) {
  return parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
}

/** What `helm template` prints for the text of a values file. */
export function template(values, binary = 'helm') {
  const args = ['template', 'reserved-ip', CHART, '--namespace=reserved-ip', '--kube-version=1.34.0', '--values=-'];
  return execFileSync(binary, args, { input: values, encoding: 'utf8', stdio: 'pipe' });
}

/** The chart's objects by kind, for these values laid over the least that it needs. */
export function render(values) {
  const objects = objectsIn(template(JSON.stringify({ ...LEAST_VALUES, ...values })));
  return Object.fromEntries(objects.map((object) => [object.kind, object]));
}

export function savedOnWindows(text) {
  return `\uFEFF${text.replaceAll('\n', '\r\n')}`;
}
