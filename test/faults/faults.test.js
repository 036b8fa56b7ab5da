import { testOnSimulatedController } from '../support/cloud-controller.js';
import { ADMIN_STEPS } from './admin-steps.js';
import { OUTAGE_STEPS, TRAP_STEPS } from './fault-steps.js';
import { TRAPS } from './traps.js';
import { Trial } from './trial.js';
import { USER_STEPS } from './user-steps.js';

const SEED = 1;
const EXTRA_STEPS = 30;
/** It takes three minutes on two cores, and a slower machine must have the time to take every kind of step. */
const DEADLINE_MS = 20 * 60_000;
const BOUND = ['Service Bound, by its annotation', 'Service Bound, by name'];

testOnSimulatedController('a round must settle sooner than its backoff of up to five minutes')(
  'production, its standby and staging keep the promises through every kind of user step and fault',
  async () => {
    const giveUpAt = Date.now() + DEADLINE_MS * 0.7;
    const { tallies } = await Trial.run(SEED, async (trial) => {
      const isNew = ({ name }) => !trial.tallies.done.has(name);
      const stepUntil = async (isOver, choices) => {
        while (!isOver() && Date.now() < giveUpAt) await trial.step(choices());
      };
      const goOn = async () => {
        for (let left = EXTRA_STEPS; left > 0; left--) await trial.step(USER_STEPS);
      };

      for (const step of TRAP_STEPS) await trial.step([step]);
      // Ordinary steps go on, but those that have yet to have an effect come more often.
      const favouringNew = (steps = USER_STEPS) => steps.map((step) => (isNew(step) ? { ...step, weight: 100 } : step));
      await stepUntil(() => trial.traps.waiting.size === 0 && !USER_STEPS.some(isNew), favouringNew);
      await stepUntil(
        () => !ADMIN_STEPS.some(isNew),
        () => favouringNew([...USER_STEPS, ...ADMIN_STEPS.filter(isNew)]),
      );
      await goOn();
      for (const step of OUTAGE_STEPS) await trial.step([step]);
      await trial.endRound();
      // By chance a round can end with no Service bound in one of the two ways, and its quiet checks then prove too little.
      while (BOUND.some((it) => !trial.tallies.settled.has(it)) && Date.now() < giveUpAt) {
        await goOn();
        await trial.endRound();
      }
    });

    const missing = (kinds, tally) => kinds.map(({ name }) => name).filter((name) => !tally.has(name));
    expect(missing([...USER_STEPS, ...ADMIN_STEPS, ...OUTAGE_STEPS], tallies.done)).toEqual([]);
    expect(missing(TRAPS, tallies.sprung)).toEqual([]);
    expect([...tallies.settled.keys()]).toEqual(expect.arrayContaining(BOUND));
  },
  DEADLINE_MS,
);
