// How things must stand once a run has got to its end. Each check throws until they do.
import assert from 'node:assert/strict';
import { groupNameOf, isWithin, sameID } from '../sandbox/azure/resource-ids.ts';
import { addressesOf, conditionOf } from '../support/manifests.js';
import { GROUP } from './site.js';

const RECORDS = ['reservedip.io/adoption', 'reservedip.io/handover'];
const RESCUE_TAGS = ['reservedip-rescue', 'reservedip-untagged-at'];

export async function assertServing({ team, addresses }) {
  const { cloudController } = team.cluster;
  for (const [name, own] of addresses) {
    const key = team.key(name);
    const state = {
      shown: addressesOf(await team.service(name)).toSorted(),
      served: cloudController.servedAddresses(key).toSorted(),
      lastSyncError: cloudController.attempts.findLast(({ service }) => service === key)?.error,
    };
    assert.deepEqual(state, { shown: own.toSorted(), served: own.toSorted(), lastSyncError: undefined });
  }
}

export async function assertAdopted({ site: { azure, witness }, team, allAddresses }) {
  const reservations = await team.api.list('ReservedIP', team.namespace);
  assert.deepEqual(reservations.map(({ status }) => status.address).toSorted(), allAddresses.toSorted());
  for (const reservation of reservations) {
    const { id, tags } = witness.ipWith(reservation.status.address);
    assert.equal(groupNameOf(id), GROUP);
    assert.equal(tags['reservedip-owner'], team.key(reservation.metadata.name));
    assert.equal(azure.locks(id).length, 1, `${id} has no lock.`);
    assert.equal(conditionOf(reservation, 'Bound')?.reason, 'Bound', JSON.stringify(reservation.status));
  }
}

export async function assertNothingLeft({ site: { azure, witness }, team, addresses, allAddresses }) {
  const nodeGroupID = azure.groupID(team.cluster.aks.nodeResourceGroup);
  const isAccountedFor = ({ tags, properties }) => witness.labelOf(properties.ipAddress) || tags?.['aks-managed-type'];
  const isStray = ({ id }) =>
    isWithin(id, nodeGroupID) || !azure.ips().some((ip) => sameID(id.split('/providers/Microsoft.Auth')[0], ip.id));
  const services = await team.api.list('Service', team.namespace);
  const reservations = await team.api.list('ReservedIP', team.namespace);
  const left = [
    ...azure.ips().flatMap((ip) => (isAccountedFor(ip) ? [] : ip.id)),
    ...azure.locks().flatMap((lock) => (isStray(lock) ? lock.id : [])),
    ...allAddresses.flatMap((address) => RESCUE_TAGS.filter((tag) => witness.ipWith(address).tags?.[tag])),
    ...services.flatMap(({ metadata: { name } }) => (addresses.has(name) ? [] : `Service ${name}`)),
    ...services.flatMap(({ metadata }) => RECORDS.filter((record) => metadata.annotations?.[record])),
    ...reservations.flatMap(({ metadata, status }) => (allAddresses.includes(status.address) ? [] : metadata.name)),
  ];
  assert.deepEqual(left, []);
}
