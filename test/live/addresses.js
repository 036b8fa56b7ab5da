// The steps that each get an address of their own, and release it at their end.
import assert from 'node:assert/strict';
import { groupID } from '../../src/azure/arm/ids.ts';
import { ENVIRONMENT_TAG, OWNER_TAG, SERVICES_TAG } from '../../src/azure/ip/model.ts';
import { PROGRAM } from '../sandbox/paths.ts';
import { unlock } from './clean-up.js';
import { Unsettled } from './questions.js';
import { ENVIRONMENT } from './site.js';

const NAMED = 'named';
const THROW_AWAY = 'throw-away';
const RANGED = 'ranged';

export async function releaseIP(trial, id) {
  await trial.until('the IP to be detached', 10, async () => !(await trial.arm.get(id)).properties.ipConfiguration);
  await trial.cli('release', id.split('/').at(-1), '--context', trial.sites[0].context, '--yes');
  await trial.untilGone(id, 5);
}

function untilTags(trial, id, wanted) {
  return trial.until('the tags of the IP', 10, async () => {
    const { tags } = await trial.arm.get(id);
    for (const [key, value] of Object.entries(wanted)) assert.equal(tags[key], value, `${key} is ${tags[key]}.`);
    return true;
  });
}

/** What an IP must say of itself for a cluster that has lost every object to find it again. */
const tagsOfAddress = ({ namespace }, name) => ({
  [OWNER_TAG]: `${namespace}/${name}`,
  [ENVIRONMENT_TAG]: ENVIRONMENT,
  [SERVICES_TAG]: name,
});

/** As much of a rebuild as one cluster can show: the objects go, and only the IP's tags bring the address back. */
export async function loseAndRecover(trial) {
  const { blue } = trial;
  await blue.reserve(NAMED, { serviceNames: [NAMED] });
  const { status } = await blue.untilReason(NAMED, 'Ready', 'Reserved', 10);
  const id = status.azure.resourceID;
  await blue.expose(NAMED);
  await blue.untilBound(NAMED, status.address, 10);
  await untilTags(trial, id, tagsOfAddress(blue, NAMED));

  await blue.remove('service,reservedip', NAMED);
  await blue.expose(NAMED);
  await trial.until('the Service to wait for the address that remembers it', 5, async () => {
    const { conditions, loadBalancer } = (await blue.get('service', NAMED)).status;
    assert.equal(loadBalancer?.ingress, undefined, 'It got another address.');
    return conditions.some(({ reason }) => reason === 'AddressRemembered');
  });
  const exported = await trial.until('export to find the IP', 10, async () => {
    const { items } = JSON.parse(await trial.cli('export', '--from-azure', ...blue.place, '-o', 'json'));
    return items.find(({ metadata }) => metadata.name === NAMED);
  });
  await blue.apply(exported);
  await blue.untilBound(NAMED, status.address, 10);

  await blue.remove('service,reservedip', NAMED);
  await releaseIP(trial, id);
}

/** A Service with no claim, and the IP that AKS makes for it. */
async function exposeThrowAway(trial) {
  const { arm, blue, facts } = trial;
  await blue.expose(THROW_AWAY);
  const ips = `${groupID(trial.subscriptionID, facts.blueNodeGroup)}/providers/Microsoft.Network/publicIPAddresses`;
  return trial.until('AKS to give the Service an address', 10, async () => {
    const [{ ip }] = (await blue.get('service', THROW_AWAY)).status.loadBalancer.ingress;
    return (await arm.list(ips)).find(({ properties }) => properties.ipAddress === ip);
  });
}

export async function rescue(trial) {
  const { arm, blue, facts, target } = trial;
  if (facts.blueIsLockedDown) throw new Unsettled("Blue's node resource group is locked down.");
  const { id, name, properties } = await exposeThrowAway(trial);
  const address = properties.ipAddress;
  facts.unmovedID = id;
  const args = ['adopt', `service/${THROW_AWAY}`, ...blue.place, '--allow-downtime', '-o', 'json'];
  const planned = await trial.cli(...args, '--dry-run');
  const settle = ['--settle', String(target.pace.settleSeconds)];
  const { stdout, stderr } = await trial.outputOf(process.execPath, [PROGRAM, ...args, ...settle, '--yes']);
  assert.equal(stdout.trim(), planned, 'The dry run printed another ReservedIP.');
  const [printed] = JSON.parse(stdout).items;
  assert.deepEqual([printed.spec.address, printed.spec.serviceNames], [address, [THROW_AWAY]]);

  await blue.apply(printed);
  await blue.untilBound(THROW_AWAY, address, 10);
  await blue.untilReason(THROW_AWAY, 'Protected', 'Locked', 10);
  const movedID = trial.ipID(name);
  assert.equal((await arm.get(movedID))?.properties.ipAddress, address, 'The IP is not in the scratch resource group.');
  await untilTags(trial, movedID, { ...tagsOfAddress(blue, THROW_AWAY), 'k8s-azure-service': undefined });

  await blue.remove('service,reservedip', THROW_AWAY);
  await releaseIP(trial, movedID);
  return stderr;
}

/** Makes a prefix of two addresses and a class that draws from it. Gives the address that Azure would not pick first. */
async function addPrefixClass(trial) {
  const { arm, blue, facts } = trial;
  const id = `${trial.groupID}/providers/Microsoft.Network/publicIPPrefixes/${RANGED}`;
  const properties = { prefixLength: 31, publicIPAddressVersion: 'IPv4' };
  await trial.provision(id, { location: facts.location, sku: { name: 'Standard' }, properties });
  const { classes } = await blue.setUp('--class', RANGED, '--prefix-id', id);
  await blue.runOperator({ ...blue.values, classes: { ...blue.values.classes, ...classes } });
  return (await arm.get(id)).properties.ipPrefix.replace(/(\d+)\/31$/, (_, last) => String(Number(last) + 1));
}

export async function drawAgain(trial) {
  const { arm, blue } = trial;
  const address = await addPrefixClass(trial);
  await blue.reserve(RANGED, { className: RANGED, address });
  // The operator's role on the prefix is new.
  const { status } = await blue.untilReason(RANGED, 'Protected', 'Locked', 70);
  const id = status.azure.resourceID;
  const first = (await arm.get(id)).properties;
  assert.equal(first.ipAddress, address, `The prefix gave ${first.ipAddress} in place of ${address}.`);

  // The operator puts the lock back, so each try removes it anew.
  await trial.until('the IP to be deleted', 5, async () => {
    await unlock(trial, id);
    await arm.request('DELETE', id);
    return true;
  });
  const second = await trial.until('the operator to make the IP again', 15, async () => {
    const { properties } = (await arm.get(id)) ?? {};
    if (properties?.ipAddress && properties.resourceGuid !== first.resourceGuid) return properties;
    // If Azure refuses, this puts the ReservedIP's message in the report.
    await blue.untilReason(RANGED, 'Ready', 'Reserved', 0);
    return undefined;
  });
  assert.equal(second.ipAddress, address, `The prefix now gave ${second.ipAddress} in place of ${address}.`);

  await blue.untilReason(RANGED, 'Protected', 'Locked', 10);
  await blue.remove('reservedip', RANGED);
  await releaseIP(trial, id);
}
