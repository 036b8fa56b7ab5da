import { randomUUID } from 'node:crypto';
import { parse } from 'yaml';
import { Sandbox, until } from '../../sandbox/index.ts';
import { kubeconfigFor } from '../../sandbox/kube/kubeconfig.ts';
import { CLAIM, GROUP, PIP_NAME } from '../../support/manifests.js';
import { tryPrinted } from '../../support/printed-commands.js';
import { Tenant } from '../../support/tenant.js';

/** Those of the describe that is running. Some tests examine the whole cluster, so each takes away the faults that it made. */
let sandbox, azure, cluster, operator;
function withOwnCluster() {
  beforeAll(async () => {
    sandbox = await Sandbox.start();
    azure = sandbox.azure;
    cluster = await sandbox.createCluster({ name: 'blue' });
  });
  afterAll(() => sandbox?.stop());
}

const run = (args, env) =>
  sandbox.cli(['doctor', ...args, '--endpoint', azure.url], { cluster, env, allowFailure: true });
const signedOut = () => ({ AZURE_CLIENT_ID: '', PATH: sandbox.directory });

/** Leaves out the hints about unpinned addresses and AKS's outbound one, which have tests of their own. */
async function doctor(args, env) {
  const { stdout, stderr, status } = await run([...args, '-o', 'json'], env);
  expect(stderr).toBe('');
  const diagnosis = JSON.parse(stdout);
  const results = diagnosis.subjects.flatMap((subject) => subject.results);
  const problems = results.filter(
    ({ status, reason }) => status !== 'ok' && !['AddressNotPinned', 'OutboundAtRisk'].includes(reason),
  );
  await tryPrinted(cluster, problems);
  return {
    ...diagnosis,
    status,
    results,
    problems,
    found: problems.map((it) => `${it.status} ${it.link} ${it.reason}`),
  };
}
const examine = (team, target, env) => doctor([target, '-n', team.namespace], env);

const selector = { app: 'web' };
async function newTeam() {
  const team = await Tenant.create(cluster);
  await cluster.runPod({ namespace: team.namespace, name: 'app', labels: selector });
  return team;
}
const untilEvent = (team, name, text) =>
  until(async () => (await team.events(name)).some(({ message }) => message.includes(text)), { what: text });

/** Someone who may read, as far as the built-in role view goes, in one namespace. */
async function viewerOf({ api, namespace }) {
  await api.create({ kind: 'ServiceAccount', metadata: { namespace, name: 'viewer' } });
  await cluster.kubectl([
    'create',
    'rolebinding',
    'viewer',
    '-n',
    namespace,
    '--clusterrole=view',
    `--serviceaccount=${namespace}:viewer`,
  ]);
  const { stdout } = await cluster.kubectl(['create', 'token', 'viewer', '-n', namespace]);
  const context = { ...cluster.context, namespace, user: { token: stdout.trim() } };
  return { KUBECONFIG: cluster.write(`viewer-${namespace}`, kubeconfigFor([context])), ...signedOut() };
}

describe('with no operator and no CRD', () => {
  withOwnCluster();

  test('an empty cluster is healthy, and only its outbound address is mentioned', async () => {
    const { stdout, status } = await run([]);
    expect(status).toBe(0);
    expect(stdout).toMatch(
      /^1 of 1 address dies with this cluster\.\n.*AKS made the IP.*Found 1 address at risk, and no/s,
    );
    expect(stdout).not.toMatch(/kubernetes|FAULT/);
  });

  test('an address in the node group is at risk, which shows without Azure too and is no fault', async () => {
    const team = await newTeam();
    await team.expose('web', { selector });
    const [address] = await team.untilShows('web');

    const [full, blind] = await Promise.all([doctor([]), doctor([], signedOut())]);
    for (const { status, problems } of [full, blind]) {
      expect(status).toBe(0);
      expect(problems).toMatchObject([
        {
          reason: 'AddressAtRisk',
          paste: [`reserved-ip adopt service/web -n ${team.namespace}`],
          message: expect.stringContaining(address),
        },
      ]);
    }
    expect(full.notChecked).toEqual([]);
    const list = await sandbox.cli(['list', '--endpoint', azure.url], { cluster });
    expect(list.stderr).toMatch(/^2 of 2 addresses die with this cluster\.\nInstall the chart/);
    expect(blind.notChecked).toEqual(
      [/^Azure/, /Application Gateway/, /traffic leaves from/].map((what) => ({
        what: expect.stringMatching(what),
        why: expect.stringContaining('az login'),
      })),
    );
    await team.remove('Service', 'web');
  });

  test('a hand-annotated Service that lacks its grant gets the command that cures it', async () => {
    const team = await newTeam();
    azure.createGroup('by-hand');
    azure.createIP('by-hand', 'old');
    await team.expose('web', { selector, annotations: { [GROUP]: 'by-hand', [PIP_NAME]: 'old' } });
    await untilEvent(team, 'web', 'AuthorizationFailed');

    const { status, found, problems } = await examine(team, 'svc/web');
    expect([status, found]).toEqual([1, ['fault grant GrantMissing']]);
    const [, role, principal, scope] = /--role '(.+)' --assignee-object-id (\S+) .* --scope (\S+)$/.exec(
      problems[0].paste[0],
    );
    const grant = azure.grant(principal, role, scope);
    await team.annotate('Service', 'web', { retry: 'now' });
    await team.untilShows('web');
    expect(await examine(team, 'svc/web')).toMatchObject({ status: 0, found: [] });

    azure.revoke(grant);
    await team.expose('other', { selector });
    await untilEvent(team, 'other', 'LinkedAuthorizationFailed');
    expect((await examine(team, 'svc/other')).problems).toMatchObject([
      { reason: 'GrantMissing', message: expect.stringContaining('by-hand, which holds another IP') },
    ]);
    azure.grant(principal, role, scope);
    await Promise.all([team.remove('Service', 'other'), team.remove('Service', 'web')]);
  });

  test('a misspelt IP name is found in the events', async () => {
    const team = await newTeam();
    await team.expose('web', { selector, annotations: { [PIP_NAME]: 'typo' } });
    await untilEvent(team, 'web', 'typo');
    expect(await examine(team, 'service/web')).toMatchObject({
      status: 1,
      found: ['fault load-balancer IPNotFound'],
      problems: [{ paste: [`az network public-ip list -o table --subscription ${azure.subscriptionID}`] }],
    });
    await team.remove('Service', 'web');
  });

  test('a claim shows that the operator is missing', async () => {
    const team = await newTeam();
    await team.expose('web', { selector, claim: 'web' });
    await team.untilShows('web');
    const { status, found } = await examine(team, 'svc/web');
    expect([status, found[0]]).toEqual([1, 'fault operator OperatorNotInstalled']);
    await team.remove('Service', 'web');
  });

  test.each([
    [['web'], 'svc/NAME'],
    [['pod/web'], 'svc/NAME'],
    [['svc/absent'], 'There is no Service absent in namespace default'],
    [['rip/absent'], 'There is no ReservedIP absent in namespace default'],
    [['svc/web', '-A'], '-n'],
    [['-n', 'absent'], 'There is no namespace absent'],
  ])('%j is refused in a sentence', async (args, cause) => {
    const { status, stdout, stderr } = await run(args);
    expect([status, stdout]).toEqual([1, '']);
    expect(stderr).toMatch(/^error: .*\n$/);
    expect(stderr).toContain(cause);
  });
});

describe('with the operator', () => {
  withOwnCluster();

  let home, address;
  beforeAll(async () => {
    operator = await cluster.install({ values: { replicas: 1 } });
    home = await newTeam();
    address = await home.serving('web', {}, { selector });
  });

  test('a healthy cluster reads as healthy, and nothing is written', async () => {
    const services = async () => (await cluster.api.list('Service')).map(({ metadata }) => metadata.uid);
    const [stored, writes, requests] = [await services(), cluster.writesBy('admin').length, azure.requests.length];
    expect(await doctor(['-A'])).toMatchObject({ status: 0, healthy: true, found: [], notChecked: [] });

    expect(azure.requests.slice(requests).filter(({ write }) => write)).toEqual([]);
    // The audit log counts the dry run as a create.
    expect(cluster.writesBy('admin').slice(writes)).toMatchObject([{ verb: 'create', resource: 'services' }]);
    expect(await services()).toEqual(stored);
  });

  test('one Service shows every link, as text and as YAML', async () => {
    const args = ['svc/web', '-n', home.namespace];
    const [text, yaml] = await Promise.all([run(args), run([...args, '-o', 'yaml'])]);
    const links = ['claim', 'reservation', 'grant', 'binding', 'load-balancer', 'attachment', 'endpoints'];
    expect(parse(yaml.stdout).subjects[1]).toMatchObject({
      addresses: [address],
      results: links.map((link) => ({ link, status: 'ok' })),
    });
    expect([...text.stdout.matchAll(/^ {2}ok +(\S+)/gm)].map(([, link]) => link)).toEqual([
      'operator',
      'webhook',
      ...links,
    ]);
  });

  test('a broken claim hides the links that depend on it, but not the endpoints', async () => {
    const team = await newTeam();
    await team.expose('web', { selector: { app: 'typo' }, claim: 'absent' });
    const { status, found, problems } = await examine(team, 'svc/web');
    expect([status, found]).toEqual([1, ['fault claim ReservationNotFound', 'fault endpoints SelectorMatchesNoPod']]);
    expect(problems[0].fix).toContain(CLAIM);
    expect((await examine(home, 'svc/web')).status).toBe(0);
    await team.remove('Service', 'web');
  });

  test('a ReservedIP is examined with its Services, and its fault is told once', async () => {
    const team = await newTeam();
    await team.reserve('web', { className: 'absent' });
    await team.expose('web', { selector, claim: 'web' });
    await team.untilServiceReason('web', 'ClassNotFound');
    const { stdout, status } = await run(['rip/web', '-n', team.namespace]);
    expect(status).toBe(1);
    expect(stdout).toMatch(
      /^ReservedIP .*FAULT +reservation +ClassNotFound\n.*^Service .*ClassNotFound, as above.*Found 1 fault\./ms,
    );
    await Promise.all([team.remove('Service', 'web'), team.remove('ReservedIP', 'web')]);
  });

  test("the chart's admission policy is missed", async () => {
    const { stdout } = await cluster.kubectl(['get', 'validatingadmissionpolicybinding', 'reserved-ip', '-o', 'json']);
    await cluster.kubectl(['delete', '-f', '-'], { input: stdout });
    const { status, found } = await examine(home, 'svc/web');
    await cluster.kubectl(['create', '-f', '-'], { input: stdout });
    expect([status, found]).toEqual([1, ['fault webhook AdmissionPolicyMissing']]);
  });

  test('an HTTP appProtocol gives a hint, whose command ends it', async () => {
    const team = await newTeam();
    await team.serving('web', {}, { selector, ports: [{ port: 80, appProtocol: 'http' }] });
    const { status, found, problems } = await examine(team, 'svc/web');
    expect([status, found]).toEqual([0, ['hint traffic HTTPProbeOnRoot']]);
    expect(JSON.stringify((await team.service('web')).metadata.annotations)).not.toContain('probe');

    await cluster.kubectl(problems[0].paste[0].split(' ').slice(1));
    expect((await examine(team, 'svc/web')).found).toEqual([]);
  });

  test('a grant that does not work yet is the broken link', async () => {
    const team = await newTeam();
    const removeFault = azure.fault({
      when: ({ principalID, kind, write }) =>
        principalID === cluster.aks.principalID && kind === 'loadBalancer' && write,
      times: Infinity,
      then: { status: 403, code: 'LinkedAuthorizationFailed' },
    });
    await team.reserved('web');
    await team.expose('web', { selector, claim: 'web' });
    await team.untilServiceReason('web', 'GrantPropagating');
    expect(await examine(team, 'svc/web')).toMatchObject({ status: 1, found: ['fault grant GrantPropagating'] });

    removeFault();
    await team.annotate('Service', 'web', { retry: 'now' });
    await team.untilReason('web', 'Bound', 'Bound');
  });

  test('of all grants, only those of a deleted cluster are called leftovers', async () => {
    const grantTo = async ({ principalID, nodeResourceGroup }, note = 'Made by reserved-ip') => {
      const id = `${azure.groupID('my-ips')}/providers/Microsoft.Authorization/roleAssignments/${randomUUID()}`;
      const [{ properties: ours }] = azure
        .assignments(azure.groupID('my-ips'))
        .filter((it) => it.properties.principalId === cluster.aks.principalID);
      const description = `${note} for the cluster with the node resource group ${nodeResourceGroup}`;
      const properties = {
        roleDefinitionId: ours.roleDefinitionId,
        principalId: principalID,
        principalType: 'ServicePrincipal',
        description,
      };
      expect((await azure.call('admin', 'PUT', `${id}?api-version=2022-04-01`, { properties })).status).toBe(201);
      return id;
    };
    const [dead, foreign, live] = ['dead', 'foreign', 'live'].map((name) => azure.createCluster({ name }));
    const reusing = azure.createCluster({ name: 'reusing', identity: 'user' });
    const rebuilt = azure.createCluster({ name: 'rebuilt' });
    const leftovers = [await grantTo(dead), await grantTo(rebuilt)];
    await grantTo(foreign, 'Made by hand');
    await grantTo(live);
    await grantTo({ ...reusing, nodeResourceGroup: 'MC_its_predecessor' });
    for (const { id } of [dead, foreign, rebuilt]) azure.deleteCluster(id);
    azure.createCluster({ name: 'rebuilt' });

    const { status, found, problems } = await doctor([]);
    for (const id of leftovers) azure.revoke(id);
    expect([status, found]).toEqual([0, ['hint provider LeftoverGrant']]);
    expect(problems[0].paste.toSorted()).toEqual(leftovers.map((id) => `az role assignment delete --ids ${id}`).sort());
  });

  test('someone who may only view one namespace gets its faults, and a list of what was not checked', async () => {
    const team = await newTeam();
    await team.serving('web', {}, { selector });
    const viewer = await viewerOf(team);
    const healthy = await until(async () => {
      const diagnosis = await doctor([], viewer);
      return diagnosis.subjects.some(({ kind }) => kind === 'ReservedIP') && diagnosis;
    });
    expect([healthy.status, healthy.found]).toEqual([0, []]);
    const skipped = healthy.notChecked.map(({ what }) => what).join();
    for (const what of ['other namespaces', 'Nodes', 'Lease', 'dry run', 'Azure']) expect(skipped).toContain(what);

    await team.expose('second', { selector, claim: 'web' });
    expect(await doctor(['svc/second'], viewer)).toMatchObject({ status: 1, found: ['fault binding PortConflict'] });
    expect((await run(['-A'], viewer)).stderr).toContain('forbidden');
    await team.remove('Service', 'second');
  });

  describe('once it has stopped', () => {
    let outdated;
    beforeAll(async () => {
      outdated = await newTeam();
      await outdated.reserved('spare');
      await outdated.serving('web', { reclaimPolicy: 'Delete' }, { selector });
      await operator.stop();
    });
    afterAll(async () => {
      await operator.start();
      await outdated.remove('Service', 'web');
      for (const name of ['spare', 'web']) await outdated.remove('ReservedIP', name);
    });

    test('both it and its webhook are faults, except for a Service that needs neither', async () => {
      expect(await examine(home, 'svc/web')).toMatchObject({
        status: 1,
        found: ['fault operator OperatorNotRunning', 'fault webhook WebhookNotAnswering'],
      });
      await home.expose('inner', { selector, type: 'ClusterIP' });
      await until(async () => (await examine(home, 'svc/inner')).status === 0, { what: 'the Service to be healthy' });
    });

    test('Azure is believed over a status that is out of date', async () => {
      azure.destroyIP('my-ips', outdated.ipName('spare'));
      expect((await examine(outdated, 'rip/spare')).found).toContain('fault reservation AddressLost');
      azure.detach(outdated.ip('web').id);
      expect((await examine(outdated, 'svc/web')).found).toContain('fault attachment AttachmentUnconfirmed');
    });

    describe('a webhook', () => {
      let saved;
      beforeAll(async () => void (saved = await cluster.api.get('MutatingWebhookConfiguration', 'reserved-ip')));
      afterAll(async () => {
        await cluster.api.create({ ...saved, metadata: { ...saved.metadata, resourceVersion: undefined } });
        await until(async () => (await doctor([])).found.includes('fault webhook WebhookNotAnswering'));
      });

      test('with no caBundle, or with no configuration, is named as such', async () => {
        const patch = '[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]';
        await cluster.kubectl(['patch', 'mutatingwebhookconfiguration', 'reserved-ip', '--type=json', '-p', patch]);
        expect((await doctor([])).found).toContain('fault webhook WebhookNotTrusted');
        await cluster.api.delete('MutatingWebhookConfiguration', 'reserved-ip');
        expect((await doctor([])).found).toContain('fault webhook WebhookMissing');
      });
    });
  });
});
