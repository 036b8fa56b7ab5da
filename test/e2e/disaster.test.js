// The steps of docs/tasks/disaster.md. Each ReservedIP that is applied here was printed by a command.
import { parseAllDocuments } from 'yaml';
import { Sandbox, until } from '../sandbox/index.ts';
import { doctorOn, withoutAzureLogin } from '../support/doctor.js';
import { paste } from '../support/printed-commands.js';
import { Tenant } from '../support/tenant.js';

const classes = { default: { resourceGroup: 'my-ips' }, partners: { resourceGroup: 'partner-ips' } };
/** The repository has the ReservedIP of the first, and lacks the others. */
const SPECS = { kept: {}, early: {}, late: { className: 'partners' }, labelled: { azure: { dnsLabel: 'shop' } } };
const NAMES = Object.keys(SPECS);

let sandbox;
beforeAll(async () => void (sandbox = await Sandbox.start()));
afterAll(() => sandbox?.stop());

const objectsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());

test('with the cluster gone and three ReservedIPs missing, what the commands print brings every address back', async () => {
  const { azure } = sandbox;
  const old = await sandbox.createCluster({ name: 'old' });
  await old.install({ values: { classes } });
  const before = await Tenant.create(old, 'shop');
  const addresses = {};
  for (const name of NAMES) {
    addresses[name] = await before.reserved(name, { ...SPECS[name], serviceNames: [`${name}-app`] });
    await before.expose(`${name}-app`);
  }
  await until(() => azure.ips().filter(({ tags }) => tags?.['reservedip-services']).length === NAMES.length);
  await old.delete();

  const said = [];
  const withoutCluster = async (...args) => {
    const result = await sandbox.cli([...args, '--endpoint', azure.url], { env: { KUBECONFIG: undefined } });
    said.push(result.stdout, result.stderr);
    return result;
  };
  const subscription = ['--subscription', azure.subscriptionID];

  // With no cluster, list finds what was left behind, and its commands print them all.
  const { stderr } = await withoutCluster('list', '--all-clusters', ...subscription);
  const printed = [];
  for (const [, words] of stderr.matchAll(/^ +reserved-ip (export .*)/gm)) {
    printed.push(...objectsIn((await withoutCluster(...words.split(' '))).stdout));
  }
  expect(Object.fromEntries(printed.map(({ metadata, spec }) => [metadata.name, spec.address]))).toEqual(addresses);

  const values = sandbox.host.write('values.yaml', JSON.stringify({ environment: 'production', classes }));
  const { stdout } = await withoutCluster('export', '--from-azure', '--values', values, ...subscription);
  expect(Object.fromEntries(objectsIn(stdout).map(({ metadata, spec }) => [metadata.name, spec]))).toMatchObject(
    Object.fromEntries(
      NAMES.map((name) => [name, { ...SPECS[name], address: addresses[name], serviceNames: [`${name}-app`] }]),
    ),
  );
  await expect(
    withoutCluster('export', '--from-azure', '--values', values, '--environment', 'prod', ...subscription),
  ).rejects.toThrow('They name production');

  // Nobody has done that, and the cluster is rebuilt from the repository. One Service comes before the chart.
  const cluster = await sandbox.createCluster({ name: 'new' });
  const shop = await Tenant.create(cluster, 'shop');
  await shop.expose('early-app');
  await shop.untilShows('early-app');
  await cluster.install({ values: { classes } });
  await shop.reserved('kept', { serviceNames: ['kept-app'], allowedServices: {} });
  for (const name of ['kept', 'late', 'labelled']) await shop.expose(`${name}-app`);
  for (const name of ['early', 'late', 'labelled']) await shop.untilServiceReason(`${name}-app`, 'AddressRemembered');

  const [whole, held, stray, blind] = await Promise.all([
    sandbox.cli(['doctor'], { cluster, allowFailure: true }),
    doctorOn(cluster, ['svc/late-app', '-n', 'shop']),
    doctorOn(cluster, ['svc/early-app', '-n', 'shop']),
    doctorOn(cluster, ['svc/late-app', '-n', 'shop'], withoutAzureLogin(sandbox)),
  ]);
  said.push(whole.stdout, held.stdout, stray.stdout, blind.stdout);
  const [command] = /reserved-ip .*/.exec(whole.stdout);
  for (const { problems } of [held, stray]) {
    expect(problems[0]).toMatchObject({ reason: 'AddressRemembered', paste: [command] });
  }
  expect(blind.problems[0]).toMatchObject({
    reason: 'AddressRemembered',
    message: expect.stringContaining(addresses.late),
  });

  await paste(cluster, `${command} | kubectl apply -f -`);
  for (const name of NAMES) await shop.untilShows(`${name}-app`, addresses[name]);
  expect((await shop.reservation('kept')).spec.allowedServices).toEqual({});
  expect(said.join('\n')).not.toMatch(/reserved-ip (release|adopt)|\brelease\b/i);
});
