import { AzureError } from '../../../../src/azure/arm/errors.ts';

const GROUP = '/subscriptions/s/resourceGroups/my-ips';
const IP = `${GROUP}/providers/Microsoft.Network/publicIPAddresses/web`;

const findingOf = (status, code, { method = 'PUT', path = IP, detail = 'Azure says so.' } = {}) =>
  new AzureError({ method, path, status, code, detail }).finding;

test.each([
  [429, 'SubscriptionRequestsThrottled', 'retry', 'Throttled'],
  [429, 'RetryableError', 'retry', 'AzureBusy'],
  [409, 'AnotherOperationInProgress', 'retry', 'AzureBusy'],
  [400, 'ReferencedResourceNotProvisioned', 'retry', 'AzureBusy'],
  [409, 'CanceledAndSupersededDueToAnotherOperation', 'retry', 'AzureBusy'],
  [412, 'PreconditionFailed', 'retry', 'AzureBusy'],
  [409, 'ResourcesBeingMoved', 'retry', 'GroupFrozen'],
  [400, 'PublicIPAddressCannotBeDeleted', 'retry', 'AzureBusy'],
  [504, 'GatewayTimeout', 'retry', 'AzureUnavailable'],
  [502, 'HTTP502', 'retry', 'AzureUnavailable'],
  [407, 'HTTP407', 'retry', 'AzureUnavailable'],
  [403, 'HTTP403', 'retry', 'AzureUnavailable'],
  [404, 'HTTP404', 'retry', 'AzureUnavailable'],
  [400, 'PrincipalNotFound', 'forbidden', 'PrincipalNotReplicated'],
  [403, 'AuthorizationFailed', 'forbidden', 'MissingIPRight'],
  [403, 'LinkedAuthorizationFailed', 'forbidden', 'MissingLinkedRight'],
  [401, 'InvalidAuthenticationTokenAudience', 'forbidden', 'CredentialRejected'],
  [403, 'DenyAssignmentAuthorizationFailed', 'stalled', 'DenyAssignment'],
  [403, 'RequestDisallowedByPolicy', 'stalled', 'PolicyDenied'],
  [400, 'DnsRecordInUse', 'stalled', 'DNSLabelTaken'],
  [400, 'dnsrecordisreserved', 'stalled', 'DNSLabelTaken'],
  [400, 'InvalidDomainNameLabel', 'stalled', 'DNSLabelTaken'],
  [400, 'PublicIPCountLimitReached', 'stalled', 'QuotaExceeded'],
  [400, 'StandardSkuPublicIPCountLimitReached', 'stalled', 'QuotaExceeded'],
  [400, 'IPv4BasicSkuPublicIpCountLimitReached', 'stalled', 'QuotaExceeded'],
  [400, 'LocationNotSupportAvailabilityZones', 'stalled', 'ZonesUnavailable'],
  [400, 'ResourceAvailabilityZonesCannotBeModified', 'stalled', 'ZonesUnavailable'],
  [409, 'ScopeLocked', 'stalled', 'ScopeLocked'],
  [404, 'ResourceGroupNotFound', 'stalled', 'GroupNotFound'],
  [409, 'ResourceGroupBeingDeleted', 'stalled', 'GroupBeingDeleted'],
  [400, 'RoleAssignmentLimitExceeded', 'stalled', 'GrantLimitReached'],
  [400, 'InvalidPrincipalId', 'stalled', 'PrincipalUnknown'],
  [400, 'UnmatchedPrincipalType', 'stalled', 'PrincipalUnknown'],
  [400, 'RoleAssignmentUpdateNotPermitted', 'stalled', 'AzureRefused'],
  [409, 'InvalidResourceGroupLocation', 'stalled', 'AzureRefused'],
  [400, 'PublicIPReferencedByMultipleIPConfigs', 'stalled', 'AzureRefused'],
])('%i %s is sorted as %s, %s', (status, code, severity, reason) => {
  expect(findingOf(status, code)).toMatchObject({ severity, reason });
});

test.each([
  ['PUT', `${IP}/providers/Microsoft.Authorization/locks/x`, 'MissingLockRight', 'Microsoft.Authorization/locks/write'],
  ['GET', `${GROUP}/providers/Microsoft.Authorization/roleAssignments`, 'MissingGrantRight', 'roleAssignments/read'],
  ['DELETE', IP, 'MissingIPRight', 'publicIPAddresses/delete'],
  ['GET', GROUP, 'MissingGroupRight', 'resourceGroups/read'],
  [
    'GET',
    `${GROUP}/providers/Microsoft.ContainerService/managedClusters/c`,
    'MissingClusterRight',
    'managedClusters/read',
  ],
])('a 403 on %s %s names the right and the scope', (method, path, reason, action) => {
  expect(findingOf(403, 'AuthorizationFailed', { method, path })).toMatchObject({
    reason,
    message: expect.stringContaining(`${action} on ${GROUP};`),
  });
});

test("Azure's own words are cut short and stay on one line, and the next step survives", () => {
  const { message } = findingOf(400, 'DnsRecordInUse', { detail: `a\n\u001b[2Jb${'c'.repeat(5000)}` });
  expect(message).toMatch(/^Azure refused \(DnsRecordInUse\): a \[2Jbc+ If the IP .* Otherwise choose another\.$/);
  expect(message.length).toBeLessThanOrEqual(1024);
});
