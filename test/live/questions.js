// What Azure's documents leave open. The operator is meant to be safe either way, so no answer is a failure.
import { bodyOf } from './arm.js';
import { probeMove } from './move-probe.js';

const WRONG_ETAG = 'W/"00000000-0000-0000-0000-000000000000"';

/** Thrown when this run cannot answer a question, or take a step. */
export class Unsettled extends Error {}

async function requireGroup(trial) {
  if (!(await trial.arm.get(trial.groupID))) throw new Unsettled('The scratch group was never made.');
}

/** Sends a request whose precondition is false, to an IP that is made for it. */
async function honours(trial, method, headers) {
  await requireGroup(trial);
  const id = trial.ipID(`spare-for-${method.toLowerCase()}`);
  const body = {
    location: trial.facts.location,
    sku: { name: 'Standard' },
    properties: { publicIPAllocationMethod: 'Static' },
  };
  await trial.provision(id, body);
  const answer = await trial.arm.attempt(method, id, { headers, body: method === 'PUT' ? body : undefined });
  if (answer.status === 412) return 'Yes: it answered 412.';
  bodyOf(answer, `${method} ${id}`);
  return `No: it answered ${answer.status}.`;
}

function clusterDeletion({ facts }) {
  if (facts.deletionSeconds === undefined) throw new Unsettled('Blue was not deleted. Its step says why.');
  return `Yes: the deletion took ${facts.deletionSeconds} s.`;
}

function roleDelay({ facts: { newRoles, readySeconds } }) {
  if (readySeconds === undefined) throw new Unsettled('No address was reserved.');
  const age = newRoles.length > 0 ? `This run defines ${newRoles.length} of the roles` : 'The roles existed already';
  return `At most ${readySeconds} s after setup. ${age}.`;
}

function assignmentDelay({ facts: { assignment } }) {
  if (!assignment) throw new Unsettled('No address was served.');
  return `At most ${assignment.seconds} s, which is when the load balancer had the IP. Refusals until then: ${assignment.refusals}.`;
}

function caBundleOnAutomatic({ facts }) {
  if (!facts.blueIsAutomatic) throw new Unsettled('Blue is not an Automatic cluster.');
  if (!facts.address) throw new Unsettled('The first step failed, and says why.');
  return 'Yes: the API server trusted the webhook.';
}

/** One move answers all the questions about moves. */
const fromMove = (answer) => async (trial) => {
  await requireGroup(trial);
  return answer(await (trial.facts.move ??= probeMove(trial)));
};

function attachedMove({ refusedAttached, failure }) {
  const refusal = refusedAttached ?? failure;
  return refusal ? `No. ${refusal}` : 'Yes: it moved while on a load balancer.';
}

function validationPredicts({ failure }) {
  return failure ? `No: it passed, and the move failed. ${failure}` : 'This time, yes: both passed.';
}

const ifMoved = (answer) =>
  fromMove((move) => {
    if (move.failure) throw new Unsettled('The move failed.');
    return answer(move);
  });

function frontendFollows({ refusedAttached, frontendFollowed }) {
  if (refusedAttached) throw new Unsettled('The IP had to be detached first.');
  return frontendFollowed ? 'Yes: it names the new id.' : 'No: it does not name the new id.';
}

const lockTravels = ({ lockTravelled }) => (lockTravelled ? 'Yes: it is on the new id.' : 'No: the new id has none.');

const notAsked = (why) => () => {
  throw new Unsettled(why);
};

// prettier-ignore
export const QUESTIONS = [
  { asks: 'Does Azure honour If-None-Match when an IP is created?', answer: (trial) => honours(trial, 'PUT', { 'if-none-match': '*' }) },
  { asks: 'Does Azure honour If-Match when an IP is deleted?', answer: (trial) => honours(trial, 'DELETE', { 'if-match': WRONG_ETAG }) },
  { asks: 'Can a cluster be deleted while a locked IP is attached to it?', answer: clusterDeletion },
  { asks: "How long do the operator's custom roles take to work?", answer: roleDelay },
  { asks: "How long does a new role assignment take to work for a running cluster's identity?", answer: assignmentDelay },
  { asks: 'Does AKS Automatic let the operator patch caBundle?', answer: caBundleOnAutomatic },
  { asks: 'Can an attached IP move to another group?', answer: fromMove(attachedMove) },
  { asks: 'Does validation predict a move?', answer: fromMove(validationPredicts) },
  { asks: "Does an IP's lock move with it?", answer: ifMoved(lockTravels) },
  { asks: "Does a frontend follow its IP's new id?", answer: ifMoved(frontendFollows) },
  { asks: 'How long does moving an IP take?', answer: ifMoved(({ seconds }) => `${seconds} s.`) },
  { asks: 'When does Microsoft.Authorization throttle?', answer: notAsked("Provoking it would hinder the subscription's other users.") },
];
