import { reasons } from '../../../src/api/reasons.ts';
import { EventRecorder } from '../../../src/kube/events.ts';
import { RESERVED_IPS } from '../../../src/kube/resources.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { reservedIP } from '../../support/manifests.js';

test('an Event that could not be written is sent again, and one that was written is not', async () => {
  const sent = [];
  const create = async (_, { reason }) => {
    if (sent.push(reason) === 1) throw new Error('The API server is down.');
  };
  const recorder = new EventRecorder({ create }, systemClock);
  for (let times = 0; times < 3; times++) {
    await recorder.record(RESERVED_IPS, reservedIP('shop', 'web'), reasons.Reserved('It is reserved.'));
  }
  expect(sent).toEqual(['Reserved', 'Reserved']);
});
