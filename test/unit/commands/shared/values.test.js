import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { configFromValues, readValues } from '../../../../src/commands/shared/values.ts';
import { scratchFolders } from '../../../support/folders.js';

const folderWith = scratchFolders();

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

  test.each(['flux/operator/release.yaml', 'argocd/applications/operator.yaml'])('are taken from %s', async (path) => {
    const file = fileURLToPath(new URL(`../../../../examples/gitops/${path}`, import.meta.url));
    expect(await readValues([file])).toEqual(configFrom(printed('default', 'my-ips')));
  });

  const release = (name, spec) => ({ kind: 'HelmRelease', metadata: { name }, spec });
  const application = (...sources) => ({ kind: 'Application', spec: { sources } });
  const values = printed('default', 'a');

  test("are taken from the text of the Application's source that is the chart", () => {
    const other = { chart: 'traefik', helm: { values: 'replicas: 9' } };
    const ours = { chart: 'reserved-ip', helm: { values: stringify(values) } };
    expect(configFrom(application(other, ours))).toEqual(configFrom(values));
  });

  test.each([
    [release('traefik', { values }), '0.yaml has no HelmRelease or Application of the chart reserved-ip'],
    [release('reserved-ip', { valuesFrom: [{}], values }), '0.yaml:5:3: these values were not read'],
    [application({ chart: 'reserved-ip', helm: { valueFiles: ['a'] } }), '0.yaml:6:9: these values were not read'],
  ])('a release that does not show them all is refused: %#', (object, message) => {
    expect(() => configFrom(object)).toThrow(message);
  });

  test('a further file makes up for valuesFrom', () => {
    expect(configFrom(values, release('reserved-ip', { valuesFrom: [{}] }))).toEqual(configFrom(values));
  });
});
