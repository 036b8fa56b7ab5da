import { once } from 'node:events';
import { parse, parseAllDocuments } from 'yaml';
import { LOOPBACK_ONLY } from '../../sandbox/index.ts';
import { PROGRAM } from '../../sandbox/paths.ts';
import { until } from '../../sandbox/until.ts';
import { sharedInstallation } from '../../support/installation.js';
import { CLAIM, GROUP, PIP_NAME } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

/** Stands for the 120 s of the real cloud provider's cache. */
const CACHE_SECONDS = 3;
const OWNER = 'reservedip-owner';
const UNTAGGED_AT = 'reservedip-untagged-at';

const shared = sharedInstallation({
  cluster: { cloudController: { cacheMs: CACHE_SECONDS * 1000 } },
  values: { resyncSeconds: 2, classes: { edge: { resourceGroup: 'edge-ips', namespaces: ['edge'] } } },
});

const cli = (...args) => shared.sandbox.cli(args, { cluster: shared.cluster });
const newTenant = () => Tenant.create(shared.cluster);
const listed = async (...args) => JSON.parse((await cli('list', '-o', 'json', ...args)).stdout).items;
const apply = (manifest) => shared.cluster.kubectl(['apply', '-f', '-'], { input: manifest });
const historyOf = ({ id }) => shared.azure.history.filter((event) => event.id === id).map(({ what }) => what);

async function refusal(...args) {
  const { status, stdout, stderr } = await shared.sandbox.cli(args, { cluster: shared.cluster, allowFailure: true });
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
  return stderr;
}

/** A locked IP whose ReservedIP is gone. */
async function retained(tenant, name) {
  await tenant.reserved(name);
  await tenant.untilReason(name, 'Protected', 'Locked');
  await tenant.remove('ReservedIP', name);
  return tenant.ip(name);
}

describe('list', () => {
  test.concurrent('shows each unattached address, as a metric does, and none is deleted', async () => {
    const tenant = await newTenant();
    const address = await tenant.serving('web');
    const { name } = await retained(tenant, 'old');
    shared.azure.createIP('edge-ips', 'stray', { tags: { [OWNER]: 'a\u001b[2J\nb' } });

    expect((await cli('list')).stdout).toMatch(/^ADDRESS +STATE +USED-BY +OWNER +ENVIRONMENT +OWNER-STATE\n/);
    const table = (await cli('list', '-o', 'wide')).stdout;
    expect(table).toMatch(
      new RegExp(
        `${address} +protected +${tenant.key('web')} +default +${tenant.key('web')} +production +mc_\\S+ +loadBalancers/\\S+ +true +\\d+[sm] +Exists `,
        'i',
      ),
    );
    expect(table).toMatch(
      /\nstray +\S+ +protected +<none> +edge +a \[2j b +<none> +<none> +<none> +false +<unknown> +NoNamespace /,
    );

    const unused = (await listed('--unused')).map((entry) => entry.name);
    expect(unused).toEqual(expect.arrayContaining([name, 'stray']));
    expect(unused).not.toContain(tenant.ipName('web'));
    expect((await listed('-n', tenant.namespace)).map((entry) => entry.name)).toEqual([name, tenant.ipName('web')]);
    await until(async () => {
      const metrics = await shared.operator.metrics();
      for (const ip of [name, 'stray']) expect(metrics).toMatch(new RegExp(`unused\\w*\\{[^}]*"${ip}"`));
      return true;
    });
    expect(historyOf(tenant.ip('old'))).toEqual(['created']);
  });

  test.concurrent('each format has the addresses and nothing else, and is valid when there are none', async () => {
    const tenant = await newTenant();
    const address = await tenant.reserved('web', { azure: { dnsLabel: tenant.namespace, tags: { cost: '=A1' } } });
    const old = (await retained(tenant, 'old')).properties.ipAddress;
    const { fqdn } = tenant.ip('web').properties.dnsSettings;
    const as = async (format, namespace = tenant.namespace) =>
      (await cli('list', '-n', namespace, '--inbound', '-o', format)).stdout;

    expect(await as('address')).toBe(`${old}\n${address}\n`);
    expect(await as('wide')).toMatch(
      new RegExp(`${old} .* NoReservedIP .*\n.*${address} .* Exists +false +${fqdn} +cost==A1\n$`),
    );
    const [headings, , row, end] = (await as('csv')).split('\r\n');
    expect([headings, row, end]).toEqual([
      expect.stringMatching(/^name,address,fqdn,classes,owner,ownerState,.*,tags,state,evidence,usedBy,cluster$/),
      expect.stringMatching(
        `^${tenant.ipName('web')},${address},${fqdn},default,${tenant.key('web')},Exists,.*""cost"":""=A1""`,
      ),
      '',
    ]);
    expect([await as('address', 'nobody'), await as('csv', 'nobody')]).toEqual(['', `${headings}\r\n`]);
  });

  test.concurrent('a slow reader gets all of a long list', async () => {
    shared.azure.createGroup('many');
    for (let index = 0; index < 100; index++) {
      shared.azure.createIP('many', `ip-${index}`, {
        tags: Object.fromEntries([...'abcdefgh'].map((key) => [key, 'x'.repeat(256)])),
      });
    }
    const script = '"$0" "$1" list -g many -o json | { read -r first; sleep 1; echo "$first"; cat; }';
    const { stdout } = await shared.sandbox.host.run('sh', ['-c', script, process.execPath, PROGRAM], {
      env: { ...LOOPBACK_ONLY, ...shared.azure.adminEnv(), KUBECONFIG: shared.cluster.kubeconfig },
    });
    expect(JSON.parse(stdout).items).toHaveLength(100);
  });

  test.concurrent('a reader that closes the pipe early causes no stack trace', async () => {
    shared.azure.createIP('edge-ips', 'piped');
    const child = shared.sandbox.spawnCli(['list', '--unused', '-o', 'json'], { cluster: shared.cluster });
    child.stdout.destroy();
    let stderr = '';
    child.stderr.on('data', (text) => (stderr += text));
    // Other tests may have left addresses behind, of which it warns.
    expect([(await once(child, 'close'))[0], stderr]).toEqual([0, expect.not.stringMatching(/EPIPE|error|^ +at /im)]);
  });

  test.concurrent('it works with no cluster, from a group and a subscription', async () => {
    const { azure, sandbox } = shared;
    azure.createGroup('orphans');
    azure.createIP('orphans', 'left');
    const list = (...args) => sandbox.cli(['list', ...args], { env: { KUBECONFIG: undefined }, allowFailure: true });
    expect((await list('--kubeconfig', 'absent')).stderr).toContain('Cannot read absent');
    const group = ['-g', 'orphans', '--endpoint', azure.url];
    expect((await list(...group)).stderr).toContain('Give --subscription');
    const { stdout } = await list(...group, '--subscription', azure.subscriptionID, '-o', 'yaml');
    expect(parse(stdout).items).toMatchObject([{ name: 'left', locked: false }]);
  });

  test.concurrent("a tenant's look-alike ConfigMap is not believed", async () => {
    const { namespace } = await Tenant.create(shared.cluster, 'a-tenant');
    shared.azure.createIP('my-ips', 'genuine');
    await shared.cluster.api.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace, name: 'reserved-ip', labels: { 'app.kubernetes.io/name': 'reserved-ip' } },
      data: { 'config.yaml': `{azure: {endpoint: "${shared.azure.url}"}, classes: {default: {resourceGroup: fake}}}` },
    });
    expect((await listed()).map(({ name }) => name)).toContain('genuine');
  });
});

describe('import', () => {
  test.concurrent(
    'for a ReservedIP that is NotOwned, it prints a manifest that applies and keeps its settings',
    async () => {
      const tenant = await newTenant();
      const { name, properties } = shared.azure.createIP('my-ips', tenant.ipName('web'));
      const allowedServices = { matchLabels: { app: 'shop' } };
      await tenant.reserve('web', { allowedServices });
      await tenant.untilReason('web', 'Ready', 'NotOwned');
      const { stdout } = await cli('import', name, '--as', tenant.key('web'));
      expect(parse(stdout).spec).toMatchObject({ address: properties.ipAddress, allowedServices });
      await apply(stdout);
      await tenant.untilReason('web', 'Ready', 'Reserved');
    },
  );

  test.concurrent('a hand-annotated live Service moves to a ReservedIP with no detach', async () => {
    const tenant = await newTenant();
    await tenant.reserved('grant');
    const ip = shared.azure.createIP('my-ips', 'legacy', { tags: { cost: 'shop' }, dnsLabel: 'legacy' });
    const address = ip.properties.ipAddress;
    await tenant.expose('web', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: 'legacy' } });
    await tenant.untilShows('web', address);

    const { stdout } = await cli('import', address, '--as', tenant.key('web'));
    expect(parse(stdout).spec).toEqual({
      address,
      azure: { name: 'legacy', dnsLabel: 'legacy' },
      serviceNames: ['web'],
    });
    await apply(stdout);
    await tenant.annotate('Service', 'web', { [CLAIM]: 'web' });
    await tenant.untilReason('web', 'Bound', 'Bound');
    expect((await cli('import', 'LEGACY', '--as', tenant.key('web'))).stdout).toBe(stdout);
    expect(historyOf(ip)).toEqual(['created', 'attached']);
    expect(shared.azure.ip('my-ips', 'legacy')).toMatchObject({
      tags: { cost: 'shop' },
      properties: { dnsSettings: { domainNameLabel: 'legacy' } },
    });
  });

  test.concurrent.each(['k8s-azure-service', 'service'])(
    'the tag %s goes, and the cache is waited out even after a kill',
    async (tag) => {
      const tenant = await newTenant();
      const name = `made-by-aks-${tenant.namespace}`;
      const tags = { [tag]: tenant.key('web'), 'k8s-azure-cluster-name': 'kubernetes', [OWNER]: tenant.key('web') };
      const ip = shared.azure.createIP('my-ips', name, { tags });
      const tagsNow = () => shared.azure.ip('my-ips', name).tags;
      await tenant.reserve('web', { azure: { name } });
      await tenant.untilReason('web', 'Ready', 'CloudProviderOwned');

      const args = ['import', name, '--as', tenant.key('web')];
      const first = shared.sandbox.spawnCli(args, { cluster: shared.cluster });
      await until(() => Date.parse(tagsNow()[UNTAGGED_AT]) > 0);
      first.kill('SIGKILL');
      await once(first, 'exit');
      expect(Object.keys(tagsNow())).toEqual([UNTAGGED_AT]);
      const untaggedAt = Date.parse(tagsNow()[UNTAGGED_AT]);

      const settle = CACHE_SECONDS + 5;
      await cli(...args, '--settle', `${settle}`);
      // The writes before it remove the tags, and record when a list had lost them.
      const [, , owning] = shared.azure.requests.filter(({ method, path }) => method === 'PUT' && path.endsWith(name));
      expect(owning.at - untaggedAt).toBeGreaterThanOrEqual(settle * 1000);
      expect(tagsNow()).not.toHaveProperty(UNTAGGED_AT);

      await tenant.expose('web', { claim: 'web' });
      await tenant.untilReason('web', 'Bound', 'Bound');
      await tenant.remove('Service', 'web');
      expect(historyOf(ip)).toEqual(['created', 'attached', 'detached']);
    },
  );

  test.concurrent('it renames only when told to, and never gives a ReservedIP a second address', async () => {
    const tenant = await newTenant();
    const address = await tenant.serving('before', { reclaimPolicy: 'Delete' });
    await tenant.reserved('taken');
    expect(await refusal('import', address, '--as', tenant.key('taken'), '--yes')).toContain('never changes');
    expect(await refusal('import', address, '--as', tenant.key('after'))).toContain('Add --yes');
    expect(tenant.ip('before').tags[OWNER]).toBe(tenant.key('before'));

    await apply((await cli('import', address, '--as', tenant.key('after'), '--yes')).stdout);
    expect((await tenant.untilReason('after', 'Ready', 'Reserved')).status.address).toBe(address);
    await tenant.untilReason('before', 'Ready', 'NotOwned');
    await tenant.annotate('Service', 'before', { [CLAIM]: 'after' });
    await tenant.remove('ReservedIP', 'before');
    await tenant.untilReason('after', 'Bound', 'Bound');
    expect(historyOf(tenant.ip('before'))).toEqual(['created', 'attached']);
  });

  test.concurrent('it prints the manifest although the old ReservedIP is deleted meanwhile', async () => {
    const tenant = await newTenant();
    const address = await tenant.reserved('before');
    shared.azure.fault({
      when: ({ body }) => body?.tags?.[OWNER] === tenant.key('after'),
      then: { before: () => tenant.remove('ReservedIP', 'before') },
    });
    const { stdout } = await cli('import', address, '--as', tenant.key('after'), '--yes');
    expect([await tenant.reservation('before'), parse(stdout).spec.address]).toEqual([undefined, address]);
  });

  test.concurrent('an address forgets its Services when it goes to another namespace, and only then', async () => {
    const tags = { [OWNER]: 'old/web', 'reservedip-environment': 'production', 'reservedip-services': 'web,mail' };
    shared.azure.createIP('my-ips', 'remembering', { tags });
    const rememberedAs = async (owner, flag = '--yes') => {
      await cli('import', 'remembering', '--as', owner, flag);
      const { tags } = shared.azure.ip('my-ips', 'remembering');
      return [tags[OWNER], tags['reservedip-services']];
    };
    expect(await rememberedAs('new/web', '--dry-run')).toEqual(['old/web', 'web,mail']);
    expect(await rememberedAs('old/shop')).toEqual(['old/shop', 'web,mail']);
    expect(await rememberedAs('new/shop')).toEqual(['new/shop', undefined]);
  });

  test.concurrent('it prints the class and the family, and minds who may use the class', async () => {
    const tenant = await Tenant.create(shared.cluster, 'edge');
    shared.azure.createIP('edge-ips', 'six', { family: 'IPv6' });
    expect(await refusal('import', 'six', '--as', 'default/six')).toContain('classes.edge.namespaces');
    const { stdout } = await cli('import', 'six', '--as', 'edge/six', '-o', 'json');
    expect(JSON.parse(stdout).spec).toMatchObject({ className: 'edge', ipFamily: 'IPv6' });
    await apply(stdout);
    await tenant.untilReason('six', 'Ready', 'Reserved');
  });

  test.concurrent('with no cluster it prints the class that it is told, and says so if it has to guess', async () => {
    const { azure, sandbox } = shared;
    azure.createGroup('salvage');
    azure.createIP('salvage', 'left');
    const place = ['-g', 'salvage', '--subscription', azure.subscriptionID, '--endpoint', azure.url];
    const run = (...flags) =>
      sandbox.cli(['import', 'left', '--as', 'shop/left', '--environment', 'production', ...place, ...flags], {
        env: { KUBECONFIG: undefined },
      });
    expect(parse((await run('--class', 'edge')).stdout).spec.className).toBe('edge');
    expect((await run()).stderr).toContain('is not called default, add --class');
    await expect(run('--class', 'No Name')).rejects.toThrow('--class');
  });

  test.concurrent('an IP in a node group is explained, and left alone', async () => {
    const tenant = await newTenant();
    await tenant.expose('plain');
    const [address] = await tenant.untilShows('plain');
    const group = shared.cluster.aks.nodeResourceGroup;
    const before = structuredClone(shared.azure.ips(group));
    for (const flags of [[], ['-g', group]]) {
      const stderr = await refusal('import', address, '--as', tenant.key('web'), ...flags);
      expect(stderr).toMatch(new RegExp(`deleted with its cluster.*adopt service/plain -n ${tenant.namespace}`, 's'));
    }
    expect(shared.azure.ips(group)).toEqual(before);
  });

  test.concurrent('it takes a resource id, warns of a missing namespace, and can be appended to a file', async () => {
    const ips = ['by-id', 'by-id-too'].map((name) => shared.azure.createIP('my-ips', name));
    const first = await cli('import', ips[0].id.toUpperCase(), '--as', 'default/by-id');
    const second = await cli('import', ips[1].id, '--as', 'mistyped/by-id');
    expect(first.stderr).not.toContain('no namespace');
    expect(second.stderr).toContain('There is no namespace mistyped in blue');
    const documents = parseAllDocuments(first.stdout.trimEnd() + second.stdout);
    expect(documents.map((it) => it.toJS().spec.address)).toEqual(ips.map((ip) => ip.properties.ipAddress));

    const withID = (id) => refusal('import', id, '--as', 'default/a');
    expect(await withID(ips[0].id.replace(shared.azure.subscriptionID, 'other'))).toContain(
      'in the subscription other',
    );
    expect(await withID(shared.cluster.aks.id)).toContain('is not the name, address or resource id of a public IP');
  });

  test.concurrent('what it cannot import gets its cause', async () => {
    const { azure } = shared;
    azure.createIP('my-ips', 'basic', { sku: 'Basic' });
    azure.createGroup('unmanaged');
    azure.createIP('unmanaged', 'outside');
    for (const group of ['my-ips', 'edge-ips']) azure.createIP(group, 'twin');
    expect(await refusal('import', 'basic', '--as', 'default/a')).toContain('az network public-ip update');
    expect(await refusal('import', 'outside', '--as', 'default/a')).toContain('It is in unmanaged');
    expect(await refusal('import', 'twin', '--as', 'default/a')).toContain('each have an IP twin');
    expect(await refusal('import', 'absent', '--as', 'default/a')).toContain('There is no IP absent');
    expect(await refusal('import', 'basic', '--as', 'web')).toContain('NAMESPACE/NAME');
  });
});

describe('release', () => {
  test.concurrent('it deletes an address only once nothing has it and a person agrees', async () => {
    const tenant = await newTenant();
    const address = await tenant.serving('web');
    expect(await refusal('release', address, '--yes')).toMatch(/is in use by .*loadBalancers/);
    await tenant.remove('Service', 'web');
    expect(await refusal('release', address, '--yes')).toContain(`still has the ReservedIP ${tenant.key('web')}`);
    await tenant.remove('ReservedIP', 'web');
    expect(await refusal('release', address)).toMatch(/cannot give the address back.*Add --yes/s);
    expect(shared.azure.locks(tenant.ip('web').id)).toHaveLength(1);

    await cli('release', address, '--yes');
    expect(tenant.ip('web')).toBeUndefined();
  });

  test.concurrent('in bulk it takes only what this cluster holds and no ReservedIP has', async () => {
    const tenant = await newTenant();
    const [a, b] = await Promise.all([retained(tenant, 'a'), retained(tenant, 'b'), tenant.reserved('wanted')]);
    const create = (name, holder, since) => {
      const tags = {
        [OWNER]: tenant.key(name),
        'reservedip-holder': holder,
        ...(since && { 'reservedip-since': since }),
      };
      return shared.azure.createIP('my-ips', tenant.ipName(name), { tags });
    };
    const ofGoneCluster = create('production', 'mc_deleted');
    create('namesake', shared.cluster.aks.nodeResourceGroup, '2020-01-01T00:00:00Z');
    create('rescued', shared.cluster.aks.nodeResourceGroup);
    const remaining = () => ['a', 'b', 'wanted', 'production', 'namesake', 'rescued'].filter((name) => tenant.ip(name));

    expect(await refusal('release', '--all', '--yes')).toContain('--all needs -n');
    expect(await refusal('release', '--unused', '-n', '', '--yes')).toContain('must not be empty');
    expect(await refusal('release', a.name, ofGoneCluster.name, '--yes')).toMatch(
      /Nothing was released.*was left behind/s,
    );
    const { stderr } = await cli('release', '-n', tenant.namespace, '--unused', '--dry-run');
    expect(stderr.match(/- Delete \S+/g)).toEqual([a, b].map(({ name }) => `- Delete ${name}`));
    await cli('release', a.name, '--dry-run');
    expect(remaining()).toHaveLength(6);

    await cli('release', '-n', tenant.namespace, '--all', '--yes');
    expect(remaining()).toEqual(['wanted', 'production', 'namesake', 'rescued']);
  });

  test.concurrent(
    'it keeps an address that a ReservedIP names, or that a parked Service is to come back to',
    async () => {
      const tenant = await newTenant();
      const [named, byName, byTarget] = ['named', 'by-name', 'by-target'].map((name) =>
        shared.azure.createIP('my-ips', tenant.ipName(name)),
      );
      const park = (name, annotations) =>
        tenant.expose(name, { type: 'NodePort', annotations: { 'reservedip.io/handover': '{}', ...annotations } });
      await tenant.reserve('other', { azure: { name: named.name } });
      await park('a', { [PIP_NAME]: byName.name });
      await park('b', { 'reservedip.io/dns-pin': `${tenant.key('b')} ${byTarget.properties.ipAddress}` });

      expect(await refusal('release', named.name, '--yes')).toContain(
        `still has the ReservedIP ${tenant.key('other')}`,
      );
      expect(await refusal('release', byName.name, '--yes')).toContain(
        `${tenant.key('a')} is a NodePort for the moment`,
      );
      expect(await refusal('release', byTarget.name, '--yes')).toContain(`${tenant.key('b')} is a NodePort`);
    },
  );

  test.concurrent(
    'in a set, one that fails holds up no other, and one that someone else deletes is no failure',
    async () => {
      const tenant = await newTenant();
      const names = [...'abcdefghijkl'];
      const [stuck, ...others] = await Promise.all(names.map((name) => retained(tenant, name)));
      // The last one's turn comes only after another's deletion.
      shared.azure.fault({
        when: ({ method, path }) => method === 'DELETE' && path.includes(tenant.namespace),
        then: { before: () => shared.azure.destroyIP('my-ips', others.at(-1).name) },
      });
      shared.azure.fault({
        when: ({ method, path }) => method === 'DELETE' && path.endsWith(stuck.name),
        then: { status: 403, code: 'DenyAssignmentAuthorizationFailed' },
      });
      const stderr = await refusal('release', '-n', tenant.namespace, '--all', '--yes');
      expect(stderr).toContain(`Released 11 of 12, and not: ${stuck.properties.ipAddress}\n`);
      expect(names.filter((name) => tenant.ip(name))).toEqual(['a']);
    },
  );

  test.concurrent('in a set, one that a Service asks for after the checks is kept', async () => {
    const tenant = await newTenant();
    const names = [...'abcdefghijk'];
    const last = (await Promise.all(names.map((name) => retained(tenant, name)))).at(-1);
    const annotations = { 'reservedip.io/handover': '{}', [PIP_NAME]: last.name };
    let parking;
    // The last one's turn comes only after another's deletion.
    const removeFault = shared.azure.fault({
      when: ({ method, path }) => method === 'DELETE' && path.includes(tenant.namespace),
      times: Infinity,
      then: { before: () => (parking ??= tenant.expose('late', { type: 'NodePort', annotations })) },
    });
    const stderr = await refusal('release', '-n', tenant.namespace, '--all', '--yes').finally(removeFault);
    expect(stderr).toContain(`${tenant.key('late')} is a NodePort for the moment`);
    expect(names.filter((name) => tenant.ip(name))).toEqual(['k']);
  });

  test.concurrent("another live cluster's address stays until that cluster is gone", async () => {
    const other = shared.azure.createCluster({ name: 'other' });
    shared.azure.createIP('my-ips', 'theirs', { tags: { 'reservedip-holder': other.nodeResourceGroup } });
    expect(await refusal('release', 'theirs', '--yes')).toContain("that cluster's --context");
    shared.azure.deleteCluster(other.id);
    await cli('release', 'theirs', '--yes');
    expect(shared.azure.ip('my-ips', 'theirs')).toBeUndefined();
  });

  test.concurrent("a failed deletion puts the lock back, and someone else's lock is never removed", async () => {
    const { azure } = shared;
    const { id, name } = await retained(await newTenant(), 'web');
    azure.fault({
      when: ({ method, path }) => method === 'DELETE' && path.endsWith(name),
      then: { status: 500, code: 'InternalServerError' },
    });
    expect(await refusal('release', name, '--yes')).toContain('was not deleted');
    expect(azure.locks(id)).toHaveLength(1);

    const lock = { properties: { level: 'CanNotDelete' } };
    await azure.call('admin', 'PUT', `${id}/providers/Microsoft.Authorization/locks/audit`, lock);
    expect(await refusal('release', name, '--yes')).toMatch(
      /Someone else's lock, audit.*az lock delete --ids \S+\/Microsoft\.Network\/publicIPAddresses\/\S+\/audit --subscription/,
    );
    expect(azure.locks(id)).toHaveLength(2);
  });

  test('a large set needs no more lists than a small one', async () => {
    const { azure, cluster } = shared;
    const tags = (name) => ({
      [OWNER]: `bulk/${name}`,
      'reservedip-holder': cluster.aks.nodeResourceGroup,
      'reservedip-since': new Date().toISOString(),
    });
    const ips = Array.from({ length: 45 }, (_, index) =>
      azure.createIP('my-ips', `bulk_${index}`, { tags: tags(index) }),
    );
    const listsFor = async (some) => {
      const since = azure.requests.length;
      const { stderr } = await cli('release', ...some.map(({ properties }) => properties.ipAddress), '--dry-run');
      expect(stderr.match(/- Delete /g)).toHaveLength(some.length);
      const own = azure.requests.slice(since).filter(({ principalID }) => principalID === azure.adminPrincipalID);
      return own.filter(({ kind }) => kind.endsWith('List')).length;
    };
    const small = await listsFor(ips.slice(0, 2));
    expect(small).toBeGreaterThan(0);
    expect(await listsFor(ips)).toBe(small);
  });
});
