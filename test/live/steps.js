// A step throws if Azure or the operator does not do what the project assumes. It may give a note for the report.
import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { groupID, sameName } from '../../src/azure/arm/ids.ts';
import { PROGRAM } from '../sandbox/paths.ts';
import { Unsettled } from './questions.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/nginx', import.meta.url));
const THROW_AWAY = 'throw-away';
/** Azure can take an hour to honour a new grant. */
const GRANT_MINUTES = 70;

const secondsSince = (start) => Math.round((Date.now() - start) / 1000);
const webIP = (trial) => trial.ipID(`${trial.blue.namespace}_web`);

async function install(trial, site) {
  const { options, target } = trial;
  const where = ['--cluster', site.id, '--resource-group', options.group, '--namespace', site.operatorNamespace];
  const printed = await trial.cli(
    'setup',
    ...where,
    '--least-privilege',
    '--environment',
    'live-test',
    '--endpoint',
    target.endpoint,
    '-o',
    'json',
  );
  trial.facts.setUpAt ??= Date.now();
  const [, repository, tag = ''] = /^(.+?)(?::([\w.-]+))?$/.exec(options.image);
  const values = {
    ...JSON.parse(printed),
    image: { repository, tag },
    resyncSeconds: target.pace.resyncSeconds,
  };
  site.touched = true;
  await target.runOperator(site, (base) => site.deploy({ ...base, ...values }));
  const rollout = ['rollout', 'status', 'deployment/reserved-ip', '--namespace', site.operatorNamespace];
  await site.kubectl([...rollout, '--timeout=10m']);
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
  await blue.untilServing(facts.address, GRANT_MINUTES);
  facts.servedSeconds = secondsSince(facts.setUpAt);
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

/** A Service with no claim, and the IP that AKS makes for it. */
async function exposeThrowAway(trial) {
  const { arm, blue, facts } = trial;
  await blue.kubectl(['create', 'service', 'loadbalancer', THROW_AWAY, '--tcp=80']);
  const ips = `${groupID(trial.subscriptionID, facts.blueNodeGroup)}/providers/Microsoft.Network/publicIPAddresses`;
  return trial.until('AKS to give the Service an address', 10, async () => {
    const [{ ip }] = (await blue.get('service', THROW_AWAY)).status.loadBalancer.ingress;
    return (await arm.list(ips)).find(({ properties }) => properties.ipAddress === ip);
  });
}

async function rescue(trial) {
  const { arm, blue, facts, target } = trial;
  if (facts.blueIsLockedDown) throw new Unsettled("Blue's node group is locked down.");
  const { id, name, properties } = await exposeThrowAway(trial);
  facts.unmovedID = id;
  const place = ['--context', blue.context, '--namespace', blue.namespace];
  const flags = ['--allow-downtime', '--settle', String(target.pace.settleSeconds), '--yes'];
  const args = [PROGRAM, 'adopt', `service/${THROW_AWAY}`, ...place, ...flags];
  const said = await trial.run(process.execPath, args, { stream: 'stderr' });

  const { status } = await blue.untilReason(THROW_AWAY, 'Bound', 'Bound', 10);
  assert.equal(status.address, properties.ipAddress, `The address is now ${status.address}.`);
  const movedID = trial.ipID(name);
  assert.equal((await arm.get(movedID))?.properties.ipAddress, status.address, 'The IP is not in the scratch group.');

  await blue.kubectl(['delete', 'service,reservedip', THROW_AWAY, '--timeout=10m']);
  await releaseIP(trial, movedID);
  return said;
}

async function standBy(trial) {
  await install(trial, trial.green);
  await trial.green.untilReason('web', 'Active', 'HeldByAnotherCluster', GRANT_MINUTES);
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
  const metadata = { name: 'disposable' };
  const manifest = {
    apiVersion: 'reservedip.io/v1alpha1',
    kind: 'ReservedIP',
    metadata,
    spec: { reclaimPolicy: 'Delete' },
  };
  await site.kubectl(['apply', '--filename', '-'], { input: JSON.stringify(manifest) });
  const { status } = await site.untilReason(metadata.name, 'Ready', 'Reserved', 10);
  assert.ok(await trial.arm.get(status.azure.resourceID), 'Azure does not have the IP that the status names.');
  await site.kubectl(['delete', 'reservedip', metadata.name, '--timeout=10m']);
  await trial.untilGone(status.azure.resourceID, 5);
}

/** Only a look at the whole cluster reads the grants. Faults of the cluster's other Services are left out. */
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
    throw new Error(blueIsGone ? "It misses blue's leftover grant." : 'It calls a grant that is in use left over.');
  });
}

async function releaseIP(trial, id) {
  await trial.until('the IP to be detached', 10, async () => !(await trial.arm.get(id)).properties.ipConfiguration);
  await trial.cli('release', id.split('/').at(-1), '--context', trial.sites[0].context, '--yes');
  await trial.untilGone(id, 5);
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
  { run: upgradeTwice, does: 'Run the same helm upgrade twice', confirms: 'AKS leaves the webhook alone' },
  { run: tryToDelete, does: 'Try to delete the IP', confirms: 'the lock' },
  { run: update, does: 'Add a tag by hand, then change the idle timeout', confirms: 'an update keeps what it does not set' },
  { run: stayQuiet, does: 'Wait, then read the activity log', confirms: 'nothing that Azure returns looks like drift' },
  { run: rescue, does: "Adopt a throw-away Service, and release its address. Each move FREEZES BLUE'S NODE GROUP, for four hours at worst", confirms: 'an IP that AKS made moves out of the node group, and keeps its address' },
  { run: standBy, needed: true, does: 'Install on green, and apply the same files', confirms: 'a second cluster stands by' },
  { run: handOverAndBack, needed: true, does: 'Hand the address over to green, and back', confirms: 'a change of type detaches' },
  { run: deleteBlue, needed: true, option: 'deleteBlue', does: 'DELETE THE CLUSTER blue, and wait for green to serve the address', confirms: 'a lock elsewhere does not block it, and the standby takes over unaided' },
  { run: reclaim, does: 'Reserve an address with reclaimPolicy: Delete, and delete it', confirms: "the group's rights are enough to delete" },
  { run: diagnose, does: 'Run doctor', confirms: "it finds no fault, and reads the group's grants" },
  { run: release, does: 'Delete the example, and release its address', confirms: 'the lock and the IP go' },
];
