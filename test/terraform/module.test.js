// `npm run test:terraform`. Real OpenTofu applies examples/terraform to the simulated Azure.
// It takes minutes, because azurerm waits on purpose after it makes a group, a role or an assignment.
import { cp } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { Sandbox } from '../sandbox/index.ts';
import { Tenant } from '../support/tenant.js';
import { providerFor, tofuEnv } from './tofu.js';

const MODULE = fileURLToPath(new URL('../../examples/terraform', import.meta.url));
const NO_CHANGES = 0;
const CHANGES = 2;
const TIMEOUT_MS = 900_000;

let sandbox;
beforeEach(async () => (sandbox = await Sandbox.start()));
afterEach(() => sandbox?.stop());

/** A root module that calls ours, as a user's would. */
async function rootModule() {
  const { azure, host } = sandbox;
  const env = tofuEnv(sandbox);
  const write = (inputs) => {
    const root = {
      provider: { azurerm: providerFor(azure) },
      module: {
        ips: {
          source: './ips',
          resource_group_name: 'my-ips',
          location: azure.location,
          environment: 'production',
          ...inputs,
        },
      },
      output: { module: { value: '${module.ips}' } },
    };
    return host.write('root/main.tf.json', JSON.stringify(root));
  };
  const directory = dirname(write({ oidc_issuer_urls: {} }));
  await cp(MODULE, join(directory, 'ips'), { recursive: true });
  const tofu = (args, options) => host.run('tofu', [`-chdir=${directory}`, ...args, '-no-color'], { env, ...options });
  await tofu(['init']);
  return {
    async apply(inputs) {
      write(inputs);
      await tofu(['apply', '-auto-approve']);
      const outputs = JSON.parse((await tofu(['output', '-json'])).stdout).module.value;
      return { ...outputs, values: parse(outputs.helm_values) };
    },
    plan: (...flags) => tofu(['plan', '-detailed-exitcode', ...flags], { allowFailure: true }),
  };
}

/** Runs `setup`, which must find nothing to write, and gives the values that it prints. */
async function valuesOfIdleSetup(cluster, ...flags) {
  const { azure } = sandbox;
  const before = azure.requests.length;
  const target = ['--cluster', cluster.id, '--resource-group', 'my-ips', '--endpoint', azure.url];
  const { stdout } = await sandbox.cli(['setup', ...target, '--environment', 'production', ...flags]);
  const isSetups = ({ write, principalID }) => write && principalID === azure.adminPrincipalID;
  expect(azure.requests.slice(before).filter(isSetups)).toEqual([]);
  const values = parse(stdout);
  delete values.azure.endpoint;
  return values;
}

test('the module is formatted', async () => {
  const { stdout } = await sandbox.host.run('tofu', ['fmt', '-diff', '-write=false', MODULE]);
  expect(stdout).toBe('');
});

test(
  "with the module's rights alone, addresses come back in a new cluster, and Terraform sees no drift",
  async () => {
    const { azure } = sandbox;
    const root = await rootModule();
    const served = [];
    let identityID;
    // Blue has an identity of its own. Green has the one that the module made while blue ran.
    for (const name of ['blue', 'green']) {
      const cluster = await sandbox.createCluster({ name, identityID });
      const { values, addresses, address_ids, cluster_identity_id } = await root.apply({
        oidc_issuer_urls: { [name]: cluster.issuerURL },
        addresses: { 'shop/declared': {}, 'shop/egress': {} },
        cluster_identity_name: 'production-cluster',
        cluster_principal_ids: identityID ? {} : { [name]: cluster.aks.principalID },
      });
      identityID = cluster_identity_id;
      expect(await valuesOfIdleSetup(cluster.aks)).toEqual(values);

      azure.setOutbound(cluster.aks.id, { ips: [address_ids['shop/egress']] });
      const tenant = await Tenant.create(cluster, 'shop');
      // With no operator yet, only the module's grant lets the load balancer change.
      await tenant.expose('early');
      await tenant.untilShows('early');

      await cluster.install({ values, setup: false });
      expect(await tenant.reserved('egress', { outbound: true })).toBe(addresses['shop/egress']);
      await tenant.untilReason('egress', 'Bound', 'Bound');
      served.push(await tenant.serving('web'));
      expect(await tenant.serving('declared')).toBe(addresses['shop/declared']);
      await tenant.untilReason('declared', 'Protected', 'Locked');
      expect(tenant.ip('declared').tags).toMatchObject({
        'reservedip-holder': cluster.aks.nodeResourceGroup.toLowerCase(),
        'reservedip-environment': 'production',
      });
      expect(await root.plan()).toMatchObject({ status: NO_CHANGES });
      await cluster.delete();
      // No grant that is made from here on ever works.
      azure.settings.propagationMs = Infinity;
    }
    const { ipAddress } = azure.ip('my-ips', 'shop_web').properties;
    expect(served).toEqual([ipAddress, ipAddress]);

    azure.changeIP('my-ips', 'shop_declared', ({ tags }) => (tags.team = 'not ours'));
    expect(await root.plan()).toMatchObject({ status: CHANGES });
    expect((await root.plan('-destroy')).stderr).toContain('prevent_destroy');
  },
  TIMEOUT_MS,
);

test(
  'least privilege, a prefix, a DDoS plan, a class and a namespace come out as setup makes them, and serve an address',
  async () => {
    const root = await rootModule();
    const cluster = await sandbox.createCluster({ name: 'blue' });
    const prefixID = sandbox.azure.createPrefix('prefixes', 'partners', '198.51.100.0/28');
    const planID = sandbox.azure.createDdosPlan('security', 'shield');
    const { values, addresses } = await root.apply({
      addresses: { 'shop/declared': {} },
      oidc_issuer_urls: { blue: cluster.issuerURL },
      least_privilege: true,
      prefix: { id: prefixID },
      ddos_plan: { id: planID },
      class: 'partners',
      namespace: 'platform',
    });
    expect(addresses['shop/declared']).toMatch(/^198\.51\.100\./);
    const flags = ['--least-privilege', '--prefix-id', prefixID, '--class', 'partners', '--namespace', 'platform'];
    expect(await valuesOfIdleSetup(cluster.aks, ...flags, '--ddos-plan-id', planID)).toEqual(values);

    await cluster.install({ values, namespace: 'platform', setup: false });
    const tenant = await Tenant.create(cluster);
    expect(await tenant.serving('web', { className: 'partners' })).toMatch(/^198\.51\.100\./);
    expect(tenant.ip('web').properties.ddosSettings.ddosProtectionPlan).toEqual({ id: planID });
  },
  TIMEOUT_MS,
);
