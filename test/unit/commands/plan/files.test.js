import { execSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { keyOf } from '../../../../src/api/object.ts';
import { parseManifests, readManifests } from '../../../../src/commands/plan/manifests.ts';
import { scratchFolders } from '../../../support/folders.js';
import { loadBalancer, reservedIP } from '../../../support/manifests.js';

const HEAD = 'apiVersion: reservedip.io/v1alpha1\nkind: ReservedIP\n';
const WEB = `${HEAD}metadata:\n  name: web\n`;
const CONFIG_MAP = 'apiVersion: v1\nkind: ConfigMap\n';
const SERVICE = stringify(loadBalancer('shop', 'nginx', { claim: 'web' }));

const parse = (text) => {
  const { reservations, services } = parseManifests([{ name: 'in.yaml', text }], 'shop');
  return { reservations, services };
};

const folderWith = scratchFolders();

const reservationsAt = async (...paths) => (await readManifests(paths, 'shop')).reservations.map(keyOf);

describe('manifests', () => {
  const items = [reservedIP(undefined, 'web'), loadBalancer('shop', 'nginx', { claim: 'web' })];
  const nestedAliases = Array.from(
    { length: 30 },
    (_, n) => `a${n}: &a${n} [${Array(9).fill(n ? `*a${n - 1}` : 0)}]\n`,
  ).join('');
  const plain = `${WEB}---\n${SERVICE}`;

  test('an object gets the defaults of the CRD, and the given namespace unless it has its own', () => {
    const { reservations } = parse(`${WEB}---\n${WEB}  namespace: other\n`);
    expect(reservations.map(keyOf)).toEqual(['shop/web', 'other/web']);
    expect(reservations[0].spec).toEqual({ className: 'default', ipFamily: 'IPv4', reclaimPolicy: 'Retain' });
  });

  test.each([
    ['comments and empty documents', `# a\n---\n---\n# Source: b\n${WEB}...\n---\nnull\n---\n${SERVICE}---\n`],
    ['the nulls that charts render', `${WEB}  namespace:\n  labels:\nspec:\n  address:\n---\n${SERVICE}`],
    ['a List', stringify({ apiVersion: 'v1', kind: 'List', items })],
    ['JSON with tabs', JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, null, '\t')],
    ['what kubectl get adds', `${WEB}  uid: a\n  generation: 2\nstatus: { address: 192.0.2.1 }\n---\n${SERVICE}`],
    ['the same object twice', `${plain}---\n${WEB}`],
    ["another group's Service", `${plain}---\napiVersion: serving.knative.dev/v1\nkind: Service\nspec: 1\n`],
    ['a label that a chart repeats', `${plain}---\napiVersion: v1\nkind: Pod\nmetadata:\n  labels: { a: b, a: b }\n`],
    ['an anchor that is used 500 times', `${plain}---\n${CONFIG_MAP}a: &a { b: c }\nd: [${Array(500).fill('*a')}]\n`],
    ['a variable that bears on no address', `${plain}---\n${CONFIG_MAP}data: { a: '\${B}' }\n`],
  ])('%s change nothing', (_, text) => {
    expect(parse(text)).toEqual(parse(plain));
  });

  test.each(['utf8', 'utf16le'])('a file saved on Windows as %s reads the same', async (encoding) => {
    const folder = folderWith({ 'a.yaml': Buffer.from(`\uFEFF${plain.replaceAll('\n', '\r\n')}`, encoding) });
    expect(await readManifests([folder], 'shop')).toMatchObject(parse(plain));
  });

  test('dates, colons and names like exponents stay text, as they do for kubectl', () => {
    const text = `${WEB}  labels: { since: 2024-01-01, zone: e2 }\nspec:\n  ipFamily: IPv6\n  address: 2001:0:0:0:0:0:0:1\n`;
    const [{ metadata, spec }] = parse(text).reservations;
    expect([metadata.labels, spec.address]).toEqual([{ since: '2024-01-01', zone: 'e2' }, '2001:0:0:0:0:0:0:1']);
  });

  test.each([
    [`${WEB}spec:\n  adress: 192.0.2.1\n`, 'in.yaml:6:3: spec.adress: unknown field'],
    [`${WEB}  namepsace: shop\n`, 'in.yaml:5:3: metadata.namepsace: unknown field'],
    [`${WEB}address: 192.0.2.1\n`, 'in.yaml:5:1: address: unknown field'],
    [`${WEB}spec:\n  address: 192.0.2.0/24\n`, 'in.yaml:6:3: spec.address: must be one IP address'],
    [`${WEB}spec:\n  azure:\n    zones: ['1', 2]\n`, 'in.yaml:7:18: spec.azure.zones[1]: must be one of "1", "2", "3"'],
    [`${WEB}  labels: { live: no }\n`, 'in.yaml:5:13: metadata.labels.live: must be text; put it in quotes'],
    [`${HEAD}metadata: {}\n`, 'in.yaml:3:1: metadata.name: is required'],
    [`${SERVICE}---\n${WEB}\tspec: {}\n`, 'in.yaml:18:1: not valid YAML'],
    [WEB + SERVICE, 'in.yaml:5:1: not valid YAML'],
    [`${WEB}spec: *missing\n`, 'in.yaml:1:1: not valid YAML'],
    [WEB.replace('v1alpha1', 'v1'), 'in.yaml:1:1: apiVersion: must be reservedip.io/v1alpha1'],
    [WEB.replace('reservedip.io', 'reserved-ip.io'), 'apiVersion: must be reservedip.io/v1alpha1'],
    [WEB.replace('ReservedIP', 'ReservedIp'), 'in.yaml:2:1: kind: must be ReservedIP'],
    [WEB.replace('kind', 'knid'), 'in.yaml:1:1: kind: is required'],
    [SERVICE.replace('v1', 'apps/v1'), 'apiVersion: must be v1'],
    [SERVICE.replace('LoadBalancer', 'Loadbalancer'), 'in.yaml:9:3: spec.type: must be one of'],
    [stringify({ apiVersion: 'v1', kind: 'List', items: [reservedIP('a', 'B')] }), 'in.yaml:8:7: metadata.name'],
    [
      `${WEB}---\n${WEB}spec: { className: b }\n`,
      'in.yaml:6:1: ReservedIP shop/web differs from the one at in.yaml:1:1',
    ],
    [`${WEB}---\n${CONFIG_MAP}a: &a { b: *a }\n`, 'in.yaml:8:12: not valid YAML: *a is inside its own anchor'],
    [CONFIG_MAP + nestedAliases, 'in.yaml:1:1: not valid YAML: Excessive alias count'],
    [
      `${WEB}spec: { outbound: true, outbound: false }\n`,
      'in.yaml:5:25: not valid YAML: the key outbound is given twice',
    ],
    [JSON.stringify(reservedIP('a', 'B'), null, 2), 'in.yaml:6:5: metadata.name'],
    [stringify(loadBalancer('a', 'b', { ports: [{ port: 1 }, { port: 2 }] })), 'spec.ports: each needs a name'],
    [`${WEB}spec: { address: '\${DNS}' }\n`, /in.yaml:5:9: spec.address: \$\{DNS\} is not substituted.* flux build/],
    [SERVICE.replace(': web', ': ${CLAIM:=web}'), 'reservedip.io/name: ${CLAIM:=web} is not substituted'],
    ['replicas: 2\n', 'in.yaml:1:1: not a Kubernetes object'],
    ['# nothing\n', 'holds no Kubernetes objects'],
  ])('a bad manifest is refused with its place: %#', (text, message) => {
    expect(() => parse(text)).toThrow(message);
  });

  test('the command that is given for a variable fills it in', () => {
    const text = `${WEB}spec: { address: '\${DNS:=192.0.2.9}' }\n`;
    let message;
    try {
      parse(text);
    } catch (error) {
      ({ message } = error);
    }
    const line = /sed .*/.exec(message)[0].replace('VALUE', '192.0.2.1');
    expect(parse(execSync(line, { input: text, encoding: 'utf8' })).reservations[0].spec.address).toBe('192.0.2.1');
  });

  test('every fault of the files is shown at once', async () => {
    const folder = folderWith({ 'a.yaml': `${WEB}x: 1\n`, 'b.yaml': `${WEB}  namespace: b\ny1: 1\n` });
    await expect(reservationsAt(folder)).rejects.toThrow(/a\.yaml:5:1: x[^]*b\.yaml:6:1: y1/);
  });

  test('a folder is read with those below it, less hidden ones and files that are no manifests', async () => {
    const named = (name) => WEB.replace('web', name);
    const folder = folderWith({
      'a.yaml': named('a'),
      'deep/er/b.yml': named('b'),
      'c.json': JSON.stringify(reservedIP('shop', 'c')),
      '.github/d.yaml': named('d'),
      'README.md': '# {',
      'values.yaml': 'replicas: 2',
      'drone.yaml': 'kind: pipeline',
      'grafana.yaml': 'apiVersion: 1',
      'renovate.json': '{ // a comment\n "a": [ }',
    });
    symlinkSync('..', join(folder, 'deep/up'));
    expect(await reservationsAt(folder)).toEqual(['shop/a', 'shop/c', 'shop/b']);
  });

  test('a file that its kustomization does not list is not counted', async () => {
    const files = { 'a.yaml': WEB, 'b.yaml': WEB.replace('web', 'b'), 'kustomization.yaml': 'resources: [a.yaml]' };
    expect(await reservationsAt(folderWith(files))).toEqual(['shop/web']);
  });

  test('a base, or a file from outside its folder, counts only as the overlay renders it', async () => {
    const folder = folderWith({
      'apps/web.yaml': WEB,
      'base/kustomization.yaml': 'resources: [mail.yaml]',
      'base/mail.yaml': WEB.replace('web', 'mail'),
      'clusters/one/kustomization.yaml': 'namespace: edge\nresources: [../../apps/web.yaml, ../../base]',
    });
    expect(await reservationsAt(folder)).toEqual(['edge/mail', 'edge/web']);
  });

  test('what would have to be fetched or rendered is named, with the flag that would have it read', async () => {
    const pointer = (apiVersion, kind, spec) => stringify({ apiVersion, kind, metadata: { name: 'a' }, spec });
    const folder = folderWith({
      'a/Chart.yaml': 'name: a',
      'a/templates/a.yaml': WEB,
      'b/kustomization.yaml': 'resources: [../c]',
      'c/kustomization.yaml': 'resources: [http://127.0.0.1:1/a.yaml]',
      'c2/kustomization.yaml': 'configMapGenerator: [{ name: a, files: [b=http://127.0.0.1:1/b] }]',
      'd.yaml': pointer('kustomize.toolkit.fluxcd.io/v1', 'Kustomization', { path: '../examples' }),
      'e.yaml': pointer('argoproj.io/v1alpha1', 'Application', { source: { path: 'in/another/repository' } }),
      'f.yaml': pointer('helm.toolkit.fluxcd.io/v2', 'HelmRelease', {}),
      'g.yaml': pointer('kustomize.toolkit.fluxcd.io/v1', 'Kustomization', { path: '.', targetNamespace: 'g' }),
    });
    const { reservations, unread } = await readManifests([folder], 'shop');
    expect(reservations).toEqual([]);
    expect(unread.map(({ kind, flag }) => [kind, flag])).toEqual([
      ['chart', `-f <(helm template RELEASE ${folder}/a -n NAMESPACE)`],
      ['kustomization', `-f <(kubectl kustomize --load-restrictor LoadRestrictionsNone ${folder}/b)`],
      ['kustomization', `-f <(kubectl kustomize --load-restrictor LoadRestrictionsNone ${folder}/c2)`],
      ['Flux Kustomization', '-f ./examples'],
      ['Application', null],
      ['HelmRelease', null],
      ['Flux Kustomization', '-f <(flux build kustomization a -n flux-system --path .)'],
    ]);
  });

  test.each([
    [{ 'k/kustomization.yaml': 'resources:\n- ../k' }, 'k/kustomization.yaml:2:3: resources[0]: ../k leads back'],
    [{ 'a/kustomization.yaml': 'bases: [../b]', 'b/kustomization.yaml': 'resources: [../a]' }, '../a leads back'],
    [{ 'kustomization.yaml': 'resources: [absent.yaml]' }, /Cannot render the kustomization in .*absent\.yaml/],
    [{ 'a.yaml': Buffer.from(`${WEB}# café`, 'latin1') }, 'a.yaml is not UTF-8 text'],
    [{ 'a.yaml': SERVICE.replace('apiVersion', 'apiversion') }, 'a.yaml:1:1: apiVersion: is required'],
  ])('a folder that would be misread is refused: %#', async (files, message) => {
    await expect(reservationsAt(folderWith(files))).rejects.toThrow(message);
  });

  test('a path that does not exist is named', async () => {
    await expect(reservationsAt(join(folderWith({}), 'absent'))).rejects.toThrow(
      'absent: there is no such file or folder',
    );
  });
});
