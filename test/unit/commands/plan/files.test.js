import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { keyOf } from '../../../../src/api/object.ts';
import { configFromValues, readValues } from '../../../../src/commands/plan/files.ts';
import { parseManifests, readManifests } from '../../../../src/commands/plan/manifests.ts';
import { loadBalancer, reservedIP } from '../../../support/manifests.js';

const HEAD = 'apiVersion: reservedip.io/v1alpha1\nkind: ReservedIP\n';
const WEB = `${HEAD}metadata:\n  name: web\n`;
const SERVICE = stringify(loadBalancer('shop', 'nginx', { claim: 'web' }));

const parse = (text) => {
  const { reservations, services, gateways } = parseManifests([{ name: 'in.yaml', text }], 'shop');
  return { reservations, services, gateways };
};

const scratch = mkdtempSync(join(tmpdir(), 'manifests-'));
afterAll(() => rmSync(scratch, { recursive: true }));

function folderWith(files) {
  const folder = mkdtempSync(join(scratch, 'folder-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

const reservationsAt = async (...paths) => (await readManifests(paths, 'shop')).reservations.map(keyOf);

describe('manifests', () => {
  const items = [reservedIP(undefined, 'web'), loadBalancer('shop', 'nginx', { claim: 'web' })];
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
  ])('%s change nothing', (_, text) => {
    expect(parse(text)).toEqual(parse(plain));
  });

  test('a file saved on Windows reads the same', async () => {
    const folder = folderWith({ 'a.yaml': `\uFEFF${plain.replaceAll('\n', '\r\n')}` });
    expect(await readManifests([folder], 'shop')).toMatchObject(parse(plain));
  });

  test('dates and colons stay text, as they do for kubectl', () => {
    const text = `${WEB}  labels: { since: 2024-01-01 }\nspec:\n  ipFamily: IPv6\n  address: 2001:0:0:0:0:0:0:1\n`;
    const [{ metadata, spec }] = parse(text).reservations;
    expect([metadata.labels.since, spec.address]).toEqual(['2024-01-01', '2001:0:0:0:0:0:0:1']);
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
    ['replicas: 2\n', 'in.yaml:1:1: not a Kubernetes object'],
    ['# nothing\n', 'holds no Kubernetes objects'],
  ])('a bad manifest is refused with its place: %#', (text, message) => {
    expect(() => parse(text)).toThrow(message);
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
    });
    expect(await reservationsAt(folder)).toEqual(['shop/a', 'shop/c', 'shop/b']);
  });

  test('a file that its kustomization does not list is not counted', async () => {
    const files = { 'a.yaml': WEB, 'b.yaml': WEB.replace('web', 'b'), 'kustomization.yaml': 'resources: [a.yaml]' };
    expect(await reservationsAt(folderWith(files))).toEqual(['shop/web']);
  });

  test.each([
    [{ 'kustomization.yaml': 'namespace: b\nresources: [a.yaml]', 'a.yaml': WEB }, 'kubectl kustomize'],
    [{ 'Chart.yaml': 'name: a', 'templates/a.yaml': WEB }, 'helm template'],
    [{ 'a.yaml': Buffer.from(`\uFEFF${WEB}`, 'utf16le') }, 'a.yaml is not UTF-8 text'],
  ])('a folder that would be misread is refused with the fix: %#', async (files, message) => {
    await expect(reservationsAt(folderWith(files))).rejects.toThrow(message);
  });

  test('a path that does not exist is named', async () => {
    await expect(reservationsAt(join(scratch, 'absent'))).rejects.toThrow('absent: there is no such file or folder');
  });
});

describe('values', () => {
  const configFrom = (...layers) =>
    configFromValues(layers.map((values, index) => ({ name: `${index}.yaml`, text: stringify(values) })));
  const printed = (name, resourceGroup) => ({
    environment: 'production',
    azure: { clientID: '00000000-0000-0000-0000-000000000000' },
    classes: { [name]: { resourceGroup } },
  });

  test('maps are merged, lists are replaced, and null removes a key', () => {
    const { classes } = configFrom(
      { classes: { default: { resourceGroup: 'a', namespaces: ['x', 'y'] }, old: { resourceGroup: 'b' } } },
      printed('edge', 'c'),
      { classes: { default: { namespaces: ['z'] }, old: null } },
    );
    expect(Object.keys(classes)).toEqual(['default', 'edge']);
    expect(classes.default).toMatchObject({ resourceGroup: 'a', namespaces: ['z'] });
  });

  test.each([
    ['azure', printed('default', 'my-ips')],
    ['metallb', { provider: 'metallb', classes: { default: { addresses: ['192.0.2.0/24'] } } }],
  ])("a full copy of the chart's values serves for %s", async (provider, values) => {
    const defaults = fileURLToPath(new URL('../../../../charts/reserved-ip/values.yaml', import.meta.url));
    const own = join(folderWith({ 'values.yaml': stringify(values) }), 'values.yaml');
    expect(await readValues([defaults, own])).toMatchObject({ provider, classes: values.classes });
  });

  test('values for Azure need an environment, as the chart does', () => {
    expect(() => configFrom(printed('default', 'a'), { environment: null })).toThrow('environment: is required');
  });

  test('a misspelt key is refused, as Helm would refuse it', () => {
    expect(() => configFrom({ ...printed('default', 'a'), enviroment: 'b' })).toThrow(/0\.yaml[^]*enviroment: unknown/);
  });
});
