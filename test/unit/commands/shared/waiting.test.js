import { Interrupted, pause, resumable, uninterruptible, waitFor } from '../../../../src/commands/shared/steps.ts';
import { KubeError } from '../../../../src/kube/client.ts';
import { recordingUI } from '../../../support/user-interface.js';

function virtualTime() {
  let time = 0;
  return {
    clock: { monotonic: () => time, sleep: async (ms) => void (time += ms) },
    timeoutMs: 1000,
    ui: recordingUI(),
  };
}

test('a wait outlasts passing faults, and ends when nothing is in the way', async () => {
  const answers = [new KubeError(409, 'conflict'), 'not yet', new KubeError(503, 'away'), undefined];
  await waitFor('it', virtualTime(), async () => {
    const answer = answers.shift();
    if (answer instanceof Error) throw answer;
    return answer;
  });
  expect(answers).toEqual([]);
});

test('a wait stops at once at a lasting fault', async () => {
  const options = virtualTime();
  await expect(waitFor('it', options, () => Promise.reject(new KubeError(403, 'no')))).rejects.toThrow(/^no$/);
  expect(options.clock.monotonic()).toBe(0);
});

test('a time-out names what was awaited, what was in the way and how to go on', async () => {
  const steps = () => waitFor('the detach', virtualTime(), async () => 'It is attached.');
  await expect(resumable(recordingUI(), 'Run it again.', steps)).rejects.toThrow(
    'Waited 1 s for the detach. It is attached.\nRun it again.',
  );
});

test('an interruption ends a wait after the attempt that is under way, but not a wait that makes things safe', async () => {
  const options = virtualTime();
  const attempts = [];
  const waiting = waitFor('it', options, async () => {
    options.ui.interrupt(new Interrupted());
    attempts.push('finished');
    return 'not yet';
  });
  await expect(waiting).rejects.toThrow(Interrupted);
  expect(attempts).toEqual(['finished']);

  await pause('the cache', 2000, uninterruptible(options));
  expect([...new Set(options.ui.lines)]).toEqual(['not yet', '2 s to go.', '1 s to go.']);
});

test('no change begins after an interruption', async () => {
  const ui = recordingUI();
  ui.interrupt(new Interrupted());
  await expect(resumable(ui, 'Run it again.', () => Promise.reject(new Error('ran')))).rejects.toThrow(
    /^Interrupted.$/,
  );
});
