import { DNS_LABEL, IPV4 } from '../support/manifests.js';

/** Each gives the options of its Services by name. A function is given the first Service's addresses. */
export const SHAPES = {
  'a DNS label': (namespace) => ({ web: { annotations: { [DNS_LABEL]: namespace } } }),
  'a sharer': () => ({ web: {}, api: ([address]) => ({ port: 81, annotations: { [IPV4]: address } }) }),
  'dual stack': () => ({ web: { ipFamilyPolicy: 'RequireDualStack' } }),
  'two addresses': () => ({ web: {}, api: {} }),
};

const UNKNOWNS = {
  attachedIPsMove: ['an attached IP is refused', 'an attached IP moves'],
  frontendFollowsMove: ['the frontend keeps the old id', 'the frontend follows'],
  locksTravel: ['the lock stays', 'the lock travels'],
  moveFails: ['the move succeeds', 'the move fails'],
};

/**
 * The 16 ways in which Azure may answer. The shapes go round so that each meets every pair of answers on
 * attachment and the frontend, and every pair on the lock and on failure.
 */
export const CASES = Array.from({ length: 16 }, (_, index) => {
  const names = Object.keys(UNKNOWNS);
  const answers = Object.fromEntries(names.map((name, bit) => [name, Boolean((index >> bit) & 1)]));
  const shape = Object.keys(SHAPES)[(index + (index >> 2)) % 4];
  const title = `${names.map((name) => UNKNOWNS[name][Number(answers[name])]).join(', ')}; with ${shape}`;
  return { number: index + 1, title, answers, shape, leavesRestoring: answers.locksTravel };
});
