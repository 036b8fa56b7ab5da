import Sequencer from '@jest/test-sequencer';

/** By how long their files take. Without the times of an earlier run Jest goes by size, and the fault test is small. */
const PROJECTS = ['faults', 'slow', 'live', 'e2e', 'sandbox', 'unit'];

const rankOf = ({ context }) => PROJECTS.indexOf(context.config.displayName.name);

/** Starts the long files first, so that a run does not end with one worker busy and the others idle. */
export default class LongestFirst extends Sequencer {
  sort(tests) {
    return super.sort(tests).toSorted((a, b) => rankOf(a) - rankOf(b));
  }
}
