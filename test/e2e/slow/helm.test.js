import { cp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { CHART } from '../../sandbox/paths.ts';
import { sharedInstallation } from '../../support/installation.js';
import { addressesOf, bindingOf, GROUP, IPV4, loadBalancer, PIP_NAME } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const CRD = 'reservedips.reservedip.io';

/** A copy of the chart whose CRD has one more field, as a later version's might. */
async function laterChart(directory) {
  const chart = join(directory, 'later-chart');
  await cp(CHART, chart, { recursive: true });
  const file = join(chart, 'files/crd.yaml');
  const crd = parse(await readFile(file, 'utf8'));
  specFieldsOf(crd).later = { type: 'string' };
  await writeFile(file, stringify(crd));
  return chart;
}

function specFieldsOf(crd) {
  return crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
}

describe.each([
  ['Helm 3', 'helm3'],
  ['Helm 4', 'helm'],
])('%s', (_, helm) => {
  const shared = sharedInstallation({ helm });
  const before = {};
  let tenant;
  let services;
  let historyLength;

  beforeAll(async () => {
    tenant = await Tenant.create(shared.cluster);
    for (const [name, reclaimPolicy] of Object.entries({ retained: 'Retain', disposable: 'Delete' })) {
      const address = await tenant.serving(name, { reclaimPolicy });
      before[name] = { address, binding: bindingOf(await tenant.service(name)) };
    }
    services = await shared.cluster.record('Service');
    historyLength = shared.azure.history.length;
  });

  function expectNothingMoved() {
    const versions = services.versions.filter(({ metadata }) => metadata.name in before);
    expect(versions).not.toEqual([]);
    for (const service of versions) {
      expect({ address: addressesOf(service)[0], binding: bindingOf(service) }).toEqual(before[service.metadata.name]);
    }
    expect(shared.azure.history.slice(historyLength)).toEqual([]);
  }

  async function expectStillManaged() {
    for (const [name, { address }] of Object.entries(before)) {
      expect((await tenant.reconciled(name)).status).toMatchObject({ address, summary: 'Bound' });
    }
    expectNothingMoved();
  }

  const servedFields = async () => specFieldsOf(await shared.cluster.api.get('CustomResourceDefinition', CRD));

  async function upgradeWithChangedCRD() {
    await shared.operator.upgrade({ logLevel: 'debug' }, { chart: await laterChart(shared.sandbox.directory) });
    expect(await servedFields()).toHaveProperty('later');
    await expectStillManaged();
  }

  async function rollBack() {
    const { cluster, operator } = shared;
    await operator.stop();
    await cluster.helm(['rollback', 'reserved-ip', '1', '--namespace', operator.namespace], { binary: helm });
    const { webhooks } = await cluster.api.get('MutatingWebhookConfiguration', 'reserved-ip');
    expect(webhooks[0].clientConfig.caBundle).toBeTruthy();
    expect(await servedFields()).not.toHaveProperty('later');

    await operator.start();
    expect(operator.config.logLevel).toBe('info');
    await expectStillManaged();
  }

  async function uninstallAndApplyServices() {
    await shared.operator.uninstall();
    expect(await shared.cluster.api.get('MutatingWebhookConfiguration', 'reserved-ip')).toBeUndefined();
    for (const [name, { address }] of Object.entries(before)) {
      const input = JSON.stringify(loadBalancer(tenant.namespace, name, { claim: name, labels: { changed: 'yes' } }));
      await shared.cluster.kubectl(['apply', '--filename', '-'], { input });
      const { metadata, status } = await tenant.reservation(name);
      expect([metadata.deletionTimestamp, status.address]).toEqual([undefined, address]);
    }
    expectNothingMoved();
  }

  async function installAgain() {
    shared.operator = await shared.cluster.install({ helm });
    await expectStillManaged();
  }

  /** The steps for uninstalling in docs/operate/upgrade.md. */
  async function removeForGood() {
    const { cluster, operator } = shared;
    await tenant.changeSpec('disposable', { reclaimPolicy: 'Retain' });
    await tenant.untilReason('disposable', 'Protected', 'Locked');
    const writeByHand = async ({ keepClaim }) => {
      for (const [name, { address, binding }] of Object.entries(before)) {
        const annotations = { [GROUP]: binding.group, [PIP_NAME]: binding.name, [IPV4]: address };
        const options = { claim: keepClaim ? name : undefined, annotations, loadBalancerIP: address };
        await cluster.api.replace(loadBalancer(tenant.namespace, name, options));
      }
    };
    await writeByHand({ keepClaim: true });
    await operator.uninstall();
    await writeByHand({ keepClaim: false });
    await cluster.kubectl(['delete', 'crd', CRD, '--timeout=1m']);
    expectNothingMoved();
  }

  test('keeps every address through an upgrade, a rollback, an uninstall, a second install and removal for good', async () => {
    await upgradeWithChangedCRD();
    await rollBack();
    await uninstallAndApplyServices();
    await installAgain();
    await removeForGood();
  }, 400_000);
});
