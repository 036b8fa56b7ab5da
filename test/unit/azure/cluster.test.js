import { readHolderState } from '../../../src/azure/cluster.ts';

test.each(['..', 'a/../b', 'a?b', 'a b'])(
  'the holder tag %j is never looked up, and never counts as gone',
  async (holder) => {
    const arm = { getGroup: async () => undefined };
    expect(await readHolderState(arm, holder)).toBe('alive');
    expect(await readHolderState(arm, 'mc_deleted')).toBe('gone');
  },
);
