// Moves a spare IP by hand, locked and on a spare load balancer, to see what `adopt` is built not to depend on.
import { groupID, ipID, sameName } from '../../src/azure/arm/ids.ts';
import { bodyOf } from './arm.js';

const NAME = 'spare-for-move';
const LOCK = 'providers/Microsoft.Authorization/locks/spare';
/** Azure allows a move four hours. */
const MOVE_MINUTES = 250;

/** The group that the spare IP starts in. */
export const sourceGroupOf = ({ options }) => `${options.group}-moves`;
export const sourceGroupID = (trial) => groupID(trial.subscriptionID, sourceGroupOf(trial));

function wordsOf({ code, message, details = [] }) {
  return [`${code}: ${message}`, ...details.map(wordsOf)].join(' ');
}

/** Gives Azure's words if it refuses, at once or at the end of the operation. */
async function refusalOf(trial, action, id) {
  const body = { resources: [id], targetResourceGroup: trial.groupID };
  let answer = await trial.arm.attempt('POST', `${sourceGroupID(trial)}/${action}`, { body });
  if (answer.status === 202) {
    const { location } = answer.headers;
    answer = await trial.until(`${action} to end`, MOVE_MINUTES, async () => {
      const polled = await trial.arm.follow(location);
      return polled.status !== 202 && polled.status !== 429 && polled;
    });
  }
  if (answer.status === 400 || answer.status === 409) return wordsOf(answer.body.error);
  bodyOf(answer, `POST ${action}`);
  return undefined;
}

async function makeSpares(trial, id, balancerID) {
  const { arm, facts } = trial;
  const standard = { location: facts.location, sku: { name: 'Standard' } };
  await arm.request('PUT', sourceGroupID(trial), { body: { location: facts.location } });
  await trial.provision(id, { ...standard, properties: { publicIPAllocationMethod: 'Static' } });
  const frontendIPConfigurations = [{ name: NAME, properties: { publicIPAddress: { id } } }];
  await trial.provision(balancerID, { ...standard, properties: { frontendIPConfigurations } });
  await arm.request('PUT', `${id}/${LOCK}`, { body: { properties: { level: 'CanNotDelete' } } });
}

/** If Azure will not validate the move while the IP is attached, the load balancer goes first. */
export async function probeMove(trial) {
  const { arm } = trial;
  const id = ipID(trial.subscriptionID, { group: sourceGroupOf(trial), name: NAME });
  const balancerID = `${sourceGroupID(trial)}/providers/Microsoft.Network/loadBalancers/${NAME}`;
  await makeSpares(trial, id, balancerID);

  const refusedAttached = await refusalOf(trial, 'validateMoveResources', id);
  if (refusedAttached) {
    await arm.request('DELETE', balancerID);
    await trial.untilGone(balancerID, 10);
    const refused = await refusalOf(trial, 'validateMoveResources', id);
    if (refused) throw new Error(`Azure will not move a locked IP, even detached. ${refused}`);
  }

  const start = Date.now();
  const failure = await refusalOf(trial, 'moveResources', id);
  const movedID = trial.ipID(NAME);
  const [frontend] = (await arm.get(balancerID))?.properties.frontendIPConfigurations ?? [];
  return {
    refusedAttached,
    failure,
    seconds: Math.round((Date.now() - start) / 1000),
    lockTravelled: Boolean(await arm.get(`${movedID}/${LOCK}`)),
    frontendFollowed: sameName(frontend?.properties.publicIPAddress.id, movedID),
  };
}
