import assert from 'node:assert/strict';
import { stringify } from 'yaml';
import { until } from '../sandbox/until.ts';
import { addressesOf, conditionOf } from './manifests.js';

export const asYAML = (objects) => objects.map((object) => `---\n${stringify(object)}`).join('');

/** Runs `plan` on the objects, or with none on the live ones. Gives its data, having checked the exit code against it. */
export async function runPlan(sandbox, objects, args = [], options = {}) {
  const input = objects && asYAML(objects);
  const { stdout, stderr, status } = await sandbox.cli(['plan', '-o', 'json', ...(input ? ['-f', '-'] : []), ...args], {
    ...options,
    input,
    allowFailure: true,
  });
  assert.ok(stdout, stderr);
  const plan = JSON.parse(stdout);
  assert.equal(status, plan.ok ? 0 : 1);
  return plan;
}

/** Each row in a few words, by its key. */
export function resultsOf(rows) {
  const words = ({ result, reason, address, addresses = [address] }) => [result, reason, ...addresses].filter(Boolean);
  return Object.fromEntries(rows.map((row) => [`${row.namespace}/${row.name}`, words(row).join(' ')]));
}

export const statesOf = ({ addresses }) => Object.fromEntries(addresses.map(({ address, state }) => [address, state]));

/** Waits until the cluster is as the plan said. `before` are the addresses that there were when it was made. */
export function untilAsPlanned({ api }, plan, before) {
  const check = async () => {
    for (const row of plan.reservations) {
      assertReservation(await api.get('ReservedIP', `${row.namespace}/${row.name}`), row, before);
    }
    for (const row of plan.services) await assertService(api, row, before);
    return true;
  };
  return until(check, { what: 'the new cluster to be as planned' });
}

function assertReservation(reservation, { result, reason, address }, before) {
  const unmet = ['Ready', 'Active'].map((type) => conditionOf(reservation, type)).find((it) => it?.status !== 'True');
  const found = JSON.stringify(reservation);
  if (result === 'blocked') return assert.equal(unmet?.reason, reason, found);
  assert.ok(reservation.status.address && !unmet, found);
  assert.equal(before.includes(reservation.status.address), result === 'same', found);
  if (address) assert.equal(reservation.status.address, address);
}

async function assertService(api, { namespace, name, result, reason, reservations }, before) {
  const service = await api.get('Service', `${namespace}/${name}`);
  const shown = addressesOf(service);
  const found = JSON.stringify(service);
  if (result === 'pending') {
    assert.deepEqual([shown, conditionOf(service, 'reservedip.io/Bound')?.reason], [[], reason], found);
  } else if (result === 'reserved') {
    const reserved = await Promise.all(reservations.map((key) => api.get('ReservedIP', key)));
    assert.deepEqual(shown.toSorted(), reserved.map(({ status }) => status.address).toSorted(), found);
  } else if (result === 'unreserved') {
    assert.ok(shown.length > 0 && !shown.some((address) => before.includes(address)), found);
  }
}
