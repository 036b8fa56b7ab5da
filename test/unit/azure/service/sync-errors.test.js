import { currentSyncError, parseSyncError } from '../../../../src/azure/service/sync-errors.ts';
import { ArmError } from '../../../sandbox/cloud-controller/arm.ts';
import { HELD } from '../../../support/manifests.js';

const PRINCIPAL = '11111111-2222-3333-4444-555555555555';
const NETWORK = '/subscriptions/s/resourceGroups/my-ips/providers/Microsoft.Network';

const failed = (text) => `Error syncing load balancer: failed to ensure load balancer: ${text}`;
const armError = (code, message) =>
  failed(
    new ArmError(`PUT https://arm.example.com${NETWORK}`, { status: 400, body: { error: { code, message } } }).message,
  );
const mayNot = (action) =>
  `The client with object id '${PRINCIPAL}' does not have authorization to perform action 'Microsoft.Network/${action}'.`;

test.each([
  ['refused', armError('AuthorizationFailed', mayNot('publicIPAddresses/read'))],
  ['refused', failed('HTTPStatusCode: 403, RawError: {"error":{"code":"AuthorizationFailed"}}')],
  ['ipWriteRefused', armError('AuthorizationFailed', mayNot('publicIPAddresses/write'))],
  ['ipWriteRefused', armError('LinkedAuthorizationFailed', mayNot('ddosProtectionPlans/join/action'))],
  ['privateAddressTaken', armError('PrivateIPAddressIsAllocated', 'It is allocated.')],
  ['privateAddressTaken', armError('PrivateIPAddressInUse', 'It is in use.')],
  ['privateAddressOutsideSubnet', armError('PrivateIPAddressNotInSubnet', 'It is outside.')],
  ['privateAddressKeptByAzure', armError('PrivateIPAddressInReservedRange', 'It is reserved.')],
  [
    'basicLoadBalancer',
    armError('PublicIPAndLBSkuDoNotMatch', 'Basic sku load balancer k cannot use Standard sku publicIP a.'),
  ],
  [
    'skuMismatch',
    armError('PublicIPAndLBSkuDoNotMatch', 'Standard sku load balancer k cannot use Basic sku publicIP a.'),
  ],
  ['dnsLabelTaken', armError('DnsRecordInUse', 'The record is in use.')],
  ['frontendInUse', armError('InvalidResourceReference', `${NETWORK}/loadBalancers/k/frontendIPConfigurations/a1`)],
  ['other', armError('InvalidResourceReference', `${NETWORK}/loadBalancers/k/probes/a1`)],
  ['credentialRejected', failed('{"error_description": "AADSTS7000215: wrong secret."}')],
  ['held', failed(`PublicIP from annotation azure-pip-name(-IPv6)=${HELD.name} for service a/b doesn't exist`)],
  ['ipNotFound', failed("PublicIP from annotation azure-pip-name(-IPv6)=web for service a/b doesn't exist")],
])('an error is told to be %s (%#)', (cause, message) => {
  expect(parseSyncError(message).cause).toBe(cause);
});

test('a 403 on the load balancer gives the identity, and the group that it may not join', () => {
  const text = `The client with object id '${PRINCIPAL}' may not join the linked scope(s) '${NETWORK}/publicIPAddresses/web'.`;
  expect(parseSyncError(armError('LinkedAuthorizationFailed', text))).toMatchObject({
    cause: 'refused',
    principalID: PRINCIPAL,
    linkedGroup: 'my-ips',
  });
});

describe('the summary of a long error', () => {
  const summaryOf = (message) => parseSyncError(message).summary;
  const preamble = 'reconcile(shop/web): '.repeat(30);

  test("is Azure's code and first sentence, without the paths of resources", () => {
    const message = armError('RuleLimit', `${NETWORK}/loadBalancers/kubernetes has too many rules. Request id 42.`);
    expect(summaryOf(message)).toBe('RuleLimit: kubernetes has too many rules');
  });

  test('is the sign-in error, without the ids that change at each attempt', () => {
    const message = failed(`${preamble}{"error_description": "AADSTS7000222: the secret has expired. Trace ID: 1"}`);
    expect(summaryOf(message)).toBe('AADSTS7000222: the secret has expired');
  });

  test('is otherwise its end', () => {
    const summary = summaryOf(failed(`${preamble}connection refused`));
    expect(summary).toMatch(/^….*connection refused$/);
    expect(summary).toHaveLength(301);
  });
});

describe("a Service's current error", () => {
  const event = (second, resourceVersion, reason, message) => ({
    metadata: { resourceVersion },
    lastTimestamp: `2030-01-01T00:00:0${second}Z`,
    reason,
    message,
  });
  const failure = (second, version, text = 'DnsRecordInUse') => event(second, version, 'SyncLoadBalancerFailed', text);
  const success = (second, version) => event(second, version, 'EnsuredLoadBalancer');

  test.each([
    ['is none after a success', [success(2, '2'), failure(1, '1')], undefined],
    ['is none after a success in the same second', [success(1, '10'), failure(1, '9')], undefined],
    ['is a failure that was repeated after a success', [failure(3, '3'), success(2, '2')], 'dnsLabelTaken'],
    ['is never our own hold', [failure(1, '1', HELD.name)], undefined],
  ])('%s', (_, events, cause) => {
    expect(currentSyncError(events)?.cause).toBe(cause);
  });
});
