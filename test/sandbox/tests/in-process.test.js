import { jest } from '@jest/globals';
import { SimulatedAzure } from '../azure/index.ts';

const STANDARD = {
  location: 'westeurope',
  sku: { name: 'Standard' },
  properties: { publicIPAllocationMethod: 'Static' },
};

let azure, web;
beforeEach(async () => {
  azure = await SimulatedAzure.start({ operationMs: Infinity });
  web = azure.createIP('ips', 'web');
});
afterEach(async () => {
  jest.restoreAllMocks();
  await azure.stop();
});

const outcome = ({ status, body }) => [status, body?.error?.code];
const read = () => azure.call('admin', 'GET', web.id);

test('an operation ends on time for a request that overtakes its timer', async () => {
  const id = azure.ipID('ips', 'new');
  const stateAfter = async (ms) => {
    jest.spyOn(performance, 'now').mockReturnValue(ms);
    return (await azure.call('admin', 'GET', id)).body.properties.provisioningState;
  };
  azure.settings.operationMs = 60_000;
  jest.spyOn(performance, 'now').mockReturnValue(0);
  await azure.call('admin', 'PUT', id, STANDARD);
  expect([await stateAfter(59_999), await stateAfter(60_000)]).toEqual(['Updating', 'Succeeded']);
});

describe('load balancers', () => {
  function putBalancer(cluster, ...ids) {
    const path = `${azure.groupID(cluster.nodeResourceGroup)}/providers/Microsoft.Network/loadBalancers/kubernetes`;
    const frontends = ids.map((id, i) => ({ name: `frontend-${i}`, properties: { publicIPAddress: { id } } }));
    return azure.call(cluster.principalID, 'PUT', path, { properties: { frontendIPConfigurations: frontends } });
  }

  test('an IP joins one frontend of one load balancer, with the right to join', async () => {
    const [blue, green] = ['blue', 'green'].map((name) => azure.createCluster({ name }));
    expect(outcome(await putBalancer(blue, web.id))).toEqual([403, 'LinkedAuthorizationFailed']);
    for (const { principalID } of [blue, green]) azure.grant(principalID, 'Network Contributor', azure.groupID('ips'));
    expect(outcome(await putBalancer(blue, web.id, web.id))).toEqual([400, 'PublicIPReferencedByMultipleIPConfigs']);
    expect((await putBalancer(blue, web.id)).status).toBe(201);
    expect(azure.ip('ips', 'web').etag).not.toBe(web.etag);
    expect(outcome(await putBalancer(green, web.id))).toEqual([400, 'PublicIPAddressInUse']);
    await putBalancer(blue);
    expect((await putBalancer(green, web.id)).status).toBe(201);
  });

  describe.each([
    ['loadBalancingRules', (frontend) => ({ frontendIPConfiguration: frontend, protocol: 'Tcp', frontendPort: 80 })],
    ['inboundNatRules', (frontend) => ({ frontendIPConfiguration: frontend })],
    ['outboundRules', (frontend) => ({ frontendIPConfigurations: [frontend] })],
  ])('with %s', (kind, ruleOn) => {
    const path = () => `${azure.groupID('ips')}/providers/Microsoft.Network/loadBalancers/web`;
    const put = (properties) => azure.call('admin', 'PUT', path(), { properties });
    const withRule = () => ({
      frontendIPConfigurations: [{ name: 'web', properties: { publicIPAddress: { id: web.id } } }],
      [kind]: [{ name: 'rule', properties: ruleOn({ id: `${path()}/frontendIPConfigurations/web` }) }],
    });

    test('a write that drops the frontend of a rule is refused, and changes nothing', async () => {
      const { body } = await put(withRule());
      const refused = await put({ ...withRule(), frontendIPConfigurations: [] });
      expect(outcome(refused)).toEqual([400, 'InvalidResourceReference']);
      expect((await azure.call('admin', 'GET', path())).body).toEqual(body);
      expect(azure.ip('ips', 'web').properties.ipConfiguration).toBeDefined();
    });

    test('an IP that is freed from outside leaves a load balancer that can be written again', async () => {
      await put(withRule());
      azure.detach(web.id);
      const { properties } = (await azure.call('admin', 'GET', path())).body;
      expect((await put(properties)).status).toBe(200);
    });
  });

  test("a cluster takes its node group's IPs with it, frees the others, and leaves its grants", async () => {
    const blue = azure.createCluster({ name: 'blue' });
    const grant = azure.grant(blue.principalID, ['Microsoft.Network/publicIPAddresses/join/action'], web.id);
    await putBalancer(blue, web.id, azure.createIP(blue.nodeResourceGroup, 'throw-away').id);
    azure.deleteCluster(blue.id);
    expect(azure.ips()).toEqual([{ ...web, etag: expect.any(String) }]);
    expect(azure.history.filter(({ id }) => id === web.id).map(({ what }) => what)).toEqual([
      'created',
      'attached',
      'detached',
    ]);
    expect(azure.assignments(web.id).map(({ id }) => id)).toEqual([grant]);
  });
});

describe('rate limits', () => {
  let now;
  beforeEach(() => {
    azure.settings.rateLimits = true;
    now = Date.now();
    jest.spyOn(Date, 'now').mockImplementation(() => now);
  });

  test('each principal has a bucket that refills', async () => {
    for (let i = 0; i < 250; i++) expect((await read()).status).toBe(200);
    const throttled = await read();
    expect(outcome(throttled)).toEqual([429, 'SubscriptionRequestsThrottled']);
    expect(throttled.headers).toMatchObject({ 'retry-after': '1', 'x-ms-ratelimit-remaining-subscription-reads': '0' });
    expect((await azure.call('another', 'GET', web.id)).status).toBe(403);
    now += 1000;
    expect((await read()).headers['x-ms-ratelimit-remaining-subscription-reads']).toBe('24');
  });

  test('Microsoft.Network takes 1,000 writes in five minutes', async () => {
    const write = () => azure.call('admin', 'PATCH', web.id, { tags: {} });
    for (let i = 0; i < 1000; i++, now += 100) expect((await write()).status).toBe(200);
    expect(await write()).toMatchObject({ status: 429, headers: { 'retry-after': '200' } });
    now += 200_000;
    expect((await write()).status).toBe(200);
  });
});

describe('faults', () => {
  test('an error comes as often as asked, and is logged', async () => {
    azure.fault({ when: ({ kind }) => kind === 'ip', times: 2, then: { status: 503, code: 'Busy', retryAfter: 7 } });
    expect((await read()).headers['retry-after']).toBe('7');
    await read();
    await read();
    expect(azure.requests.map(({ status, code }) => code ?? status)).toEqual(['Busy', 'Busy', 200]);
  });

  test('a request that hangs does nothing, and ends with its fault', async () => {
    const remove = azure.fault({ when: ({ write }) => write, then: 'hang' });
    const hung = azure.call('admin', 'DELETE', web.id);
    await read();
    remove();
    await expect(hung).rejects.toMatchObject({ code: 'ECONNRESET' });
    expect(azure.ip('ips', 'web')).toEqual(web);
  });

  test.each([
    ['staleList', []],
    ['oldList', ['web']],
  ])('%s gives %j', async (then, stale) => {
    const path = `${azure.groupID('ips')}/providers/Microsoft.Network/publicIPAddresses`;
    const list = async () => (await azure.call('admin', 'GET', path)).body.value.map(({ name }) => name);
    await list();
    azure.createIP('ips', 'www');
    azure.fault({ when: ({ kind }) => kind === 'ipList', then });
    expect([await list(), await list()]).toEqual([stale, ['web', 'www']]);
  });

  test('a failed operation leaves an IP that the same PUT repairs', async () => {
    azure.fault({ when: ({ write }) => write, then: 'failedOperation' });
    const create = async () => {
      const { headers } = await azure.call('admin', 'PUT', azure.ipID('ips', 'new'), STANDARD);
      azure.finishOperations();
      const { provisioningState, ipAddress } = azure.ip('ips', 'new').properties;
      return [
        (await azure.call('admin', 'GET', headers['azure-asyncoperation'])).body.status,
        provisioningState,
        ipAddress,
      ];
    };
    expect(await create()).toEqual(['Failed', 'Failed', undefined]);
    expect(await create()).toEqual(['Succeeded', 'Succeeded', expect.any(String)]);
  });

  test('hooks run on either side of the write', async () => {
    const seen = [];
    const look = async () => seen.push(azure.ip('ips', 'web').tags);
    azure.fault({ when: ({ body }) => body?.tags?.a === '1', then: { before: look, after: look } });
    await azure.call('admin', 'PATCH', web.id, { tags: { a: '1' } });
    expect(seen).toEqual([undefined, { a: '1' }]);
  });
});
