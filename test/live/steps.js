// A step throws if Azure or the operator does not do what the project assumes. It may give a note for the report.
import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { sameName } from '../../src/azure/arm/ids.ts';
import { drawAgain, loseAndRecover, releaseIP, rescue } from './addresses.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/nginx', import.meta.url));
/** Azure can take an hour to apply a new role assignment. */
const GRANT_MINUTES = 70;

const secondsSince = (start) => Math.round((Date.now() - start) / 1000);
const webIP = (trial) => trial.ipID(`${trial.blue.namespace}_web`);

async function install(trial, site) {
  const { options, target } = trial;
  const values = await site.setUp();
  trial.facts.setUpAt ??= Date.now();
  const [, repository, tag = ''] = /^(.+?)(?::([\w.-]+))?$/.exec(options.image);
  await site.runOperator({ ...values, image: { repository, tag }, resyncSeconds: target.pace.resyncSeconds });
  await site.kubectl(['create', 'namespace', site.namespace]);
  await trial.until('the example to be accepted', 2, () => site.kubectl(['apply', '--filename', EXAMPLE]));
  await target.runWorkload(site);
}

async function reserve(trial) {
  const { blue, facts } = trial;
  await install(trial, blue);
  facts.address = (await blue.untilReason('web', 'Ready', 'Reserved', GRANT_MINUTES)).status.address;
  facts.readySeconds = secondsSince(facts.setUpAt);
  await blue.untilReason('web', 'Protected', 'Locked', 10);
  return `The address is ${facts.address}.`;
}

async function serve({ blue, facts }) {
  const { status } = await blue.untilBound('web', facts.address, GRANT_MINUTES);
  facts.assignment = { seconds: secondsSince(Date.parse(status.azure.grantedAt)), refusals: await refusalsOf(blue) };
  await blue.untilServing(facts.address, 10);
}

/** How often the cloud provider has told that Azure refused it the example's IP. */
async function refusalsOf(site) {
  const events = await site.get('events', '--field-selector', 'involvedObject.kind=Service,involvedObject.name=nginx');
  const refusals = (events?.items ?? []).filter(({ message }) => message?.includes('AuthorizationFailed'));
  return refusals.reduce((sum, { count }) => sum + (count ?? 1), 0);
}

/** Commands take a refusal of this request for a lack of rights, so it must work at each kind of scope. */
async function askPermissions(trial) {
  for (const scope of [`/subscriptions/${trial.subscriptionID}`, trial.groupID, webIP(trial)]) {
    const permissions = await trial.arm.list(`${scope}/providers/Microsoft.Authorization/permissions`);
    const isOwners = ({ actions, notActions }) => actions.includes('*') && notActions.length === 0;
    assert.ok(permissions.some(isOwners), `On ${scope}, Azure lists no Owner's rights: ${JSON.stringify(permissions)}`);
  }
}

async function upgradeTwice({ blue }) {
  await blue.deploy();
  await blue.deploy();
  const { webhooks } = await blue.get('mutatingwebhookconfiguration', 'reserved-ip');
  assert.ok(webhooks[0].clientConfig.caBundle, 'The upgrade removed the caBundle.');
}

async function tryToDelete(trial) {
  const { status, body } = await trial.arm.attempt('DELETE', webIP(trial));
  assert.equal(body?.error?.code, 'ScopeLocked', `Azure answered ${status} ${body?.error?.code ?? ''}.`);
}

async function update(trial) {
  const { arm, blue, facts } = trial;
  const id = webIP(trial);
  await arm.request('PATCH', id, { body: { tags: { ...(await arm.get(id)).tags, 'added-by': 'hand' } } });
  const patch = JSON.stringify({ spec: { azure: { idleTimeoutMinutes: 10 } } });
  await blue.kubectl(['patch', 'reservedip', 'web', '--type', 'merge', '--patch', patch]);
  const { tags, properties } = await trial.until('the new timeout', 10, async () => {
    const ip = await arm.get(id);
    return ip.properties.idleTimeoutInMinutes === 10 && ip.properties.provisioningState === 'Succeeded' && ip;
  });
  assert.equal(tags['added-by'], 'hand', 'The update removed a tag.');
  assert.equal(properties.ipAddress, facts.address, `The address is now ${properties.ipAddress}.`);
}

async function writesOfOperator(trial) {
  const { principalId, clientId } = (await trial.identity()).properties;
  const log = `/subscriptions/${trial.subscriptionID}/providers/Microsoft.Insights/eventtypes/management/values`;
  const span = `eventTimestamp ge '${trial.startedAt.toISOString()}' and eventTimestamp le '${new Date().toISOString()}'`;
  const events = await trial.arm.list(log, `${span} and resourceGroupName eq '${trial.options.group}'`);
  const isOperator = (caller) => sameName(caller, principalId) || sameName(caller, clientId);
  return events.filter(({ caller, status }) => isOperator(caller) && status?.value === 'Started');
}

async function stayQuiet(trial) {
  const { resyncSeconds, quietSeconds } = trial.target.pace;
  await trial.pause(resyncSeconds * 1000);
  const start = Date.now();
  await trial.pause(quietSeconds * 1000);
  // The log lags. An empty one proves nothing until it shows the writes of the earlier steps.
  const writes = await trial.until("the operator's earlier writes to show in the activity log", 20, async () => {
    const found = await writesOfOperator(trial);
    return found.length > 0 && found;
  });
  const late = writes.filter(({ eventTimestamp }) => Date.parse(eventTimestamp) > start);
  const names = late.map(({ operationName, resourceId }) => `${operationName.value} ${resourceId}`);
  assert.equal(late.length, 0, `The operator wrote: ${[...new Set(names)].join(', ')}`);
  return `No write in ${quietSeconds} s, with a resync every ${resyncSeconds} s.`;
}

async function standBy(trial) {
  await install(trial, trial.green);
  const standby = await trial.green.untilReason('web', 'Active', 'HeldByAnotherCluster', GRANT_MINUTES);
  assert.equal(standby.status.azure.takesOver, true, 'The standby would not inherit the address of its environment.');
  const { status } = await trial.green.get('service', 'nginx');
  assert.equal(status.loadBalancer?.ingress, undefined, "The standby's Service has an address.");
}

async function handOver(trial, from, to) {
  const sides = ['--namespace', from.namespace, '--from', from.context, '--to', to.context];
  const printed = await trial.cli('handover', 'web', ...sides, '--timeout', String(GRANT_MINUTES * 60), '--yes');
  await to.untilServing(trial.facts.address, 10);
  return printed;
}

async function handOverAndBack(trial) {
  const { blue, green } = trial;
  return `${await handOver(trial, blue, green)} ${await handOver(trial, green, blue)}`;
}

async function deleteBlue(trial) {
  const { arm, blue, green, facts } = trial;
  await blue.untilReason('web', 'Protected', 'Locked', 10);
  const start = Date.now();
  await arm.request('DELETE', blue.id);
  await trial.untilGone(blue.id, 40);
  trial.sites = [green];
  facts.deletionSeconds = secondsSince(start);
  await green.untilServing(facts.address, 20);
  return `${green.context} served the address ${secondsSince(start)} s after the deletion began.`;
}

async function reclaim(trial) {
  const [site] = trial.sites;
  await site.reserve('disposable', { reclaimPolicy: 'Delete' });
  const { status } = await site.untilReason('disposable', 'Ready', 'Reserved', 10);
  assert.ok(await trial.arm.get(status.azure.resourceID), 'Azure does not have the IP that the status names.');
  await site.remove('reservedip', 'disposable');
  await trial.untilGone(status.azure.resourceID, 5);
}

/** Only a look at the whole cluster reads the role assignments. Faults of the cluster's other Services are left out. */
async function resultsOfDoctor(trial) {
  const [{ context, namespace }] = trial.sites;
  const report = await trial.cli('doctor', '--context', context, '--all-namespaces', '-o', 'json').catch((error) => {
    if (!error.stdout) throw error;
    return error.stdout;
  });
  const ours = JSON.parse(report).subjects.filter((it) => it.kind === 'Cluster' || it.namespace === namespace);
  return ours.flatMap(({ results }) => results);
}

async function diagnose(trial) {
  const blueIsGone = !trial.sites.includes(trial.blue);
  // The list of assignments lags, and so does that of clusters.
  await trial.until('a clean report from doctor', 10, async () => {
    const results = await resultsOfDoctor(trial);
    const faults = results.filter(({ status }) => status === 'fault').map(({ message }) => message);
    if (faults.length > 0) throw new Error(faults.join(' '));
    if (results.some(({ reason }) => reason === 'LeftoverGrant') === blueIsGone) return true;
    throw new Error(
      blueIsGone
        ? "It misses blue's leftover role assignment."
        : 'It calls a role assignment that is in use left over.',
    );
  });
}

async function account(trial) {
  const { facts, sites, subscriptionID, target } = trial;
  const fromAzure = ['--all-clusters', '--subscription', subscriptionID, '--endpoint', target.endpoint];
  for (const flags of [sites[0].place, fromAzure]) {
    await trial.until(`list ${flags[0]} to call the address protected`, 10, async () => {
      const { items } = JSON.parse(await trial.cli('list', ...flags, '-o', 'json'));
      const { state, evidence } = items.find(({ address }) => address === facts.address) ?? { state: 'not listed' };
      assert.equal(state, 'protected', `It is ${state}. ${evidence ?? ''}`);
      return true;
    });
  }
}

async function release(trial) {
  for (const site of trial.sites.toReversed()) await site.kubectl(['delete', '--filename', EXAMPLE, '--timeout=10m']);
  await releaseIP(trial, webIP(trial));
}

/** After a failure of a step that is `needed`, the later ones are not run. `option` must be set for a step to run. */
// prettier-ignore
export const STEPS = [
  { run: reserve, needed: true, does: 'Run setup with --least-privilege, install the chart on blue, and reserve an address', confirms: 'the image, the roles, the condition, sign-in and discovery' },
  { run: serve, needed: true, does: 'Wait until nginx answers on the address', confirms: 'read and join are enough for the cluster, and a locked IP attaches' },
  { run: askPermissions, does: "Ask for your own permissions on the subscription, the resource group and the IP", confirms: 'commands can tell which rights are missing before they write' },
  { run: upgradeTwice, does: 'Run the same helm upgrade twice', confirms: 'AKS leaves the webhook alone' },
  { run: tryToDelete, does: 'Try to delete the IP', confirms: 'the lock' },
  { run: update, does: 'Add a tag by hand, then change the idle timeout', confirms: 'an update keeps what it does not set' },
  { run: stayQuiet, does: 'Wait, then read the activity log', confirms: 'nothing that Azure returns looks like drift' },
  { run: loseAndRecover, does: 'Name a Service in a ReservedIP, delete both, and get the address back with export --from-azure', confirms: "the webhook and the policy see a named Service, and the IP's tags keep its environment and its Services" },
  { run: drawAgain, does: 'Reserve a chosen address of a new prefix, delete its IP, and wait for the operator to draw it again', confirms: "a prefix gives a freed address back, and the operator's role on it is enough" },
  { run: rescue, does: "Adopt a throw-away Service, and release its address. Each move FREEZES BLUE'S NODE RESOURCE GROUP, for four hours at worst", confirms: 'an IP that AKS made moves out of the node resource group, and keeps its address' },
  { run: standBy, needed: true, option: 'green', does: 'Install on green, and apply the same files', confirms: 'a second cluster stands by' },
  { run: handOverAndBack, needed: true, option: 'green', does: 'Hand the address over to green, and back', confirms: 'a change of type detaches' },
  { run: deleteBlue, needed: true, option: 'deleteBlue', does: 'DELETE THE CLUSTER blue, and wait for green to serve the address', confirms: 'a lock elsewhere does not block it, and the standby takes over unaided' },
  { run: reclaim, does: 'Reserve an address with reclaimPolicy: Delete, and delete it', confirms: "the rights on the resource group are enough to delete" },
  { run: diagnose, does: 'Run doctor', confirms: "it finds no fault, and reads the role assignments" },
  { run: account, does: 'Run list, with the cluster and with Azure alone', confirms: 'both call the address protected' },
  { run: release, does: 'Delete the example, and release its address', confirms: 'the lock and the IP go' },
];
