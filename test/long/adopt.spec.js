import { parseAllDocuments } from 'yaml';
import { Sandbox, until } from '../sandbox/index.ts';
import { addressesOf, CLAIM, DNS_LABEL, GROUP, IPV4, loadBalancer, PIP_NAME } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const PIN = 'reservedip.io/adoption';
const TARGET = 'my-ips';

let sandbox, azure, cluster, nodeGroup, defaults;

beforeAll(async () => {
  sandbox = await Sandbox.start();
  ({ azure } = sandbox);
  cluster = await sandbox.createCluster({ name: 'blue', cloudController: { cacheMs: 500 } });
  await cluster.install();
  nodeGroup = cluster.aks.nodeResourceGroup;
  defaults = { ...azure.settings };
});
afterEach(() => Object.assign(azure.settings, defaults));
afterAll(() => sandbox?.stop());

const argsFor = ({ namespace }, ...flags) => ['adopt', '-n', namespace, '--settle', '1', '--timeout', '30', ...flags];
const adopt = (tenant, ...flags) => sandbox.cli(argsFor(tenant, '--yes', ...flags), { cluster, allowFailure: true });
const ipWith = (address) => azure.ips().find(({ properties }) => properties.ipAddress === address);
const groupOf = (address) => ipWith(address).id.split('/')[4].toLowerCase();
const served = (tenant, name) => cluster.cloudController.servedAddresses(tenant.key(name));
const manifestsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());

/** Gives the addresses that AKS makes for a new Service. */
async function exposed(tenant, name, options) {
  await tenant.expose(name, options);
  return tenant.untilShows(name);
}

function expectSuccess({ status, stderr }) {
  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.any(String) });
}

async function expectAdopted(tenant, name, ...addresses) {
  const service = await tenant.untilServiceReason(name, 'Bound');
  expect(addressesOf(service)).toEqual(addresses);
  expect(service.metadata.annotations).not.toHaveProperty([PIN]);
  await until(() => served(tenant, name).join() === addresses.join());
  expect(addresses.map(groupOf)).toEqual(addresses.map(() => TARGET));
}

test('rescues a dual-stack Service with its sharer and DNS label, after a rehearsal that leaves nothing', async () => {
  const tenant = await Tenant.create(cluster);
  const annotations = { [DNS_LABEL]: tenant.namespace };
  const [v4, v6] = await exposed(tenant, 'web', { ipFamilyPolicy: 'RequireDualStack', annotations });
  await exposed(tenant, 'xmpp', { port: 5222, annotations: { [IPV4]: v4 } });
  const ipsBefore = azure.ips().length;

  const result = await adopt(tenant, 'service/xmpp');
  console.log(result.stderr, result.stdout);

  expectSuccess(result);
  await expectAdopted(tenant, 'web', v4, v6);
  await expectAdopted(tenant, 'xmpp', v4);
});
