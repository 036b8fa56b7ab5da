import { setImmediate as nextTurn } from 'node:timers/promises';
import { FreshLister } from '../../../src/kube/fresh-lister.ts';

describe('a fresh lister', () => {
  /** Each list waits until the test gives it its objects. */
  function listerWithLists() {
    const lists = [];
    const client = {
      async *pages(resource, { namespace }, { keep }) {
        const list = { namespace, ...Promise.withResolvers() };
        lists.push(list);
        yield { items: (await list.promise).map(keep) };
      },
    };
    return { lists, lister: new FreshLister(client, {}, { sleep: async () => {} }, { trim: (object) => object }) };
  }

  test('answers no search from a list that began before it, and all that wait from one', async () => {
    const { lister, lists } = listerWithLists();
    const first = lister.find(() => true, 'shop');
    await nextTurn();
    const later = ['old', 'new', 'none'].map((name) => lister.find((object) => object === name, 'shop'));
    lists[0].resolve(['old']);
    await nextTurn();
    lists[1].resolve(['new']);
    expect(await Promise.all([first, ...later])).toEqual([['old'], [], ['new'], []]);
    expect(lists).toHaveLength(2);
  });

  test('fails the searches of a list that fails, and no others', async () => {
    const { lister, lists } = listerWithLists();
    const outcomes = Promise.allSettled(
      ['shop', 'mail', 'shop'].map((namespace) => lister.find(() => true, namespace)),
    );
    await nextTurn();
    lists[0].reject(new Error('down'));
    await nextTurn();
    for (const list of lists.slice(1)) list.resolve([list.namespace]);
    expect((await outcomes).map(({ value, reason }) => value ?? reason.message)).toEqual(['down', ['mail'], ['shop']]);
  });
});
