import { DNS_LABEL, IPV4 } from '../support/manifests.js';

/** Each gives the options of its Services by name. A function is given the first Service's addresses. */
export const SHAPES = {
  label: (namespace) => ({ web: { annotations: { [DNS_LABEL]: namespace } } }),
  sharer: () => ({ web: {}, api: ([address]) => ({ port: 81, annotations: { [IPV4]: address } }) }),
  dual: () => ({ web: { ipFamilyPolicy: 'RequireDualStack' } }),
};

const UNKNOWNS = {
  attachedIPsMove: ['an attached IP is refused', 'an attached IP moves'],
  frontendFollowsMove: ['the frontend keeps the old id', 'the frontend follows'],
  locksTravel: ['the lock stays', 'the lock travels'],
};

/**
 * The ways in which Azure may answer, such that any two of the unknowns meet in each of their four combinations.
 * Whether a move fails differs between the rescues of one case.
 */
export const CASES = [
  [false, false, false],
  [true, false, true],
  [false, true, true],
  [true, true, false],
].map((bits, index) => {
  const names = Object.keys(UNKNOWNS);
  return {
    number: index + 1,
    title: names.map((name, at) => UNKNOWNS[name][Number(bits[at])]).join(', '),
    answers: Object.fromEntries(names.map((name, at) => [name, bits[at]])),
  };
});
