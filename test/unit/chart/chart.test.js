import { readFileSync } from 'node:fs';
import { parse, stringify } from 'yaml';
import { ENVIRONMENT_PURPOSE } from '../../../src/config/schema.ts';
import { CHART } from '../../sandbox/paths.ts';
import { LEAST_VALUES, render, savedOnWindows, template } from '../../support/chart.js';

const EXTRAS = {
  serviceMonitor: { enabled: true, labels: { release: 'monitoring' } },
  prometheusRule: { enabled: true, labels: { release: 'monitoring' } },
  networkPolicy: { enabled: true },
};

describe.each(['helm', 'helm3'])('with %s', (binary) => {
  const templateWith = (values) => template(stringify({ ...LEAST_VALUES, ...values }), binary);

  test('the chart renders the same twice', () => {
    const classes = { b: { resourceGroup: 'b' }, a: { resourceGroup: 'a' }, c: { resourceGroup: 'c' } };
    expect(templateWith({ ...EXTRAS, classes })).toBe(templateWith({ ...EXTRAS, classes }));
  });

  test('a values file saved on Windows renders as a clean one', () => {
    const text = stringify(LEAST_VALUES);
    expect(template(savedOnWindows(text), binary)).toBe(template(text, binary));
  });

  test('environment is required on Azure, and the error says what it is for', () => {
    expect(() => templateWith({ environment: undefined })).toThrow(`environment is required. ${ENVIRONMENT_PURPOSE}`);
  });

  test('image.repository is required', () => {
    expect(() => templateWith({ image: {} })).toThrow('image.repository is required');
  });

  test.each([
    ['replicaCount', { replicaCount: 3 }],
    ['enable', { serviceMonitor: { enable: true } }],
    ['locked', { classes: { default: { resourceGroup: 'my-ips', locked: false } } }],
  ])('the unknown value %s is refused by name', (key, values) => {
    expect(() => templateWith(values)).toThrow(new RegExp(`additional propert.*\\b${key}\\b`, 'i'));
  });
});

test('the chart has the version of the package, which a release tags the image with', () => {
  const { version } = JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8'));
  expect(parse(readFileSync(`${CHART}/Chart.yaml`, 'utf8'))).toMatchObject({ version, appVersion: version });
});

test('monitoring and the network policy are off until asked for', () => {
  const kinds = Object.keys(render());
  const added = Object.keys(render(EXTRAS)).filter((kind) => !kinds.includes(kind));
  expect(added.sort()).toEqual(['NetworkPolicy', 'PrometheusRule', 'ServiceMonitor']);
});

test("the ServiceMonitor finds the metrics port, and keeps each series' own namespace", () => {
  const { Service, ServiceMonitor, PrometheusRule } = render(EXTRAS);
  const [endpoint] = ServiceMonitor.spec.endpoints;
  expect(Service.metadata.labels).toMatchObject(ServiceMonitor.spec.selector.matchLabels);
  expect(Service.spec.ports.find(({ name }) => name === endpoint.port).targetPort).toBe('metrics');
  expect(endpoint.honorLabels).toBe(true);
  for (const { metadata } of [ServiceMonitor, PrometheusRule]) expect(metadata.labels.release).toBe('monitoring');
});

test('the NetworkPolicy leaves the webhook open to any caller, however the metrics are limited', () => {
  const metricsFrom = [{ namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'monitoring' } } }];
  const { NetworkPolicy, Deployment } = render({
    webhook: { port: 10250 },
    networkPolicy: { enabled: true, metricsFrom },
  });
  expect(Deployment.spec.template.metadata.labels).toMatchObject(NetworkPolicy.spec.podSelector.matchLabels);
  expect(NetworkPolicy.spec.ingress).toEqual([
    { ports: [{ port: 10250 }] },
    { ports: [{ port: 8080 }], from: metricsFrom },
  ]);
  expect(NetworkPolicy.spec.egress).toEqual([{}]);
});
