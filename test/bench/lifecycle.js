// Each path of the operator that a reservation takes in its life, for one and for many at once.
import { conditionOf } from '../support/manifests.js';
import { row, seconds } from './report.js';
import { GROUP, having, ipNameOf, namesOf, PROVIDERS, qualified, Rig, withSandbox } from './rig.js';

const isGone = (reservation) => !reservation;
const isUnclaimed = (reservation) => conditionOf(reservation, 'Bound')?.reason === 'Unclaimed';

function changeSpecs(rig, names, spec, isApplied) {
  const isObserved = ({ metadata, status }) => metadata.generation === status.observedGeneration;
  return rig.timed(
    names,
    (reservation) => isObserved(reservation) && !conditionOf(reservation, 'Reconciling') && isApplied(reservation),
    (name) => rig.api.patch('ReservedIP', qualified(name), { spec }),
  );
}

function retag(rig, names) {
  const isTagged = ({ metadata }) => rig.azure.ip(GROUP, ipNameOf(metadata.name)).tags.team === 'shop';
  return changeSpecs(rig, names, { azure: { tags: { team: 'shop' } } }, isTagged);
}

function deleteServices(rig, names) {
  return rig.timed(names, isUnclaimed, async (name) => {
    if (!rig.metallb) rig.azure.detach(rig.azure.ipID(GROUP, ipNameOf(name)));
    await rig.api.delete('Service', qualified(name));
  });
}

function deleteReservations(rig, names) {
  return rig.timed(names, isGone, (name) => rig.api.delete('ReservedIP', qualified(name)));
}

/** Gives the standby, and the time from the deletion of the first cluster until the standby has every address. */
async function takeOver(blue, names) {
  const green = await Rig.start(blue.cluster.sandbox, { name: 'green' });
  await green.reserve(names, ['Ready']);
  await green.untilBucketsAreFull();
  await blue.close();
  return [green, await green.timed(names, having(['Active']), () => {})];
}

function timeLife(provider, count) {
  return withSandbox({}, async (sandbox) => {
    let rig = await Rig.start(sandbox, PROVIDERS[provider]);
    const names = namesOf('address', count);
    const runs = new Map();
    const time = async (path, run) => {
      await (rig.metallb || count === 1 ? rig.untilIdle() : rig.untilBucketsAreFull());
      runs.set(path, await run());
    };
    rig.stopLoadBalancer();
    await time('Reserving', () => rig.reserve(names, rig.whenReserved));
    await time('Binding a Service', () => rig.serve(names));
    if (!rig.metallb) await time('Changing a tag', () => retag(rig, names));
    await time('Deleting the Service', () => deleteServices(rig, names));
    await deleteReservations(rig, names);
    await time('Applying a deleted ReservedIP again', () => rig.reserve(names, rig.whenReserved));
    if (!rig.metallb) {
      const [green, run] = await takeOver(rig, names);
      runs.set('Taking over from a deleted cluster', run);
      rig = green;
    }
    await time('Changing to reclaimPolicy: Delete', () =>
      changeSpecs(rig, names, { reclaimPolicy: 'Delete' }, having(['Ready'])),
    );
    await time('Deleting the address', () => deleteReservations(rig, names));
    await rig.close();
    return runs;
  });
}

export async function measureLifecycle(provider, count) {
  const [one, many] = [await timeLife(provider, 1), await timeLife(provider, count)];
  return [...many].map(([path, run]) => {
    const cost = provider === 'Azure' ? `, with ${(run.requests.length / count).toFixed(1)} ARM requests each` : '';
    return row(
      `${path}, on ${provider}`,
      `${seconds(one.get(path).seconds)} for one, ${seconds(run.seconds)} for ${count}${cost}`,
    );
  });
}
