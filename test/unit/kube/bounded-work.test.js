import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as fc from 'fast-check';
import { JSONScanner, parseList, parseSequence } from '../../../src/kube/json-stream.ts';
import { FreshLister } from '../../../src/kube/fresh-lister.ts';
import { Semaphore } from '../../../src/runtime/semaphore.ts';

describe('JSON in chunks', () => {
  const awkward = fc.string({ unit: fc.constantFrom(...'"\\{}[],住😀x\n') });
  const objects = fc.array(fc.record({ text: awkward, list: fc.array(fc.record({ text: awkward })) }));
  const chunkSize = fc.integer({ min: 1, max: 40 });
  function chunksOf(text, size) {
    const bytes = Buffer.from(text);
    return Readable.from(
      Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size)),
    );
  }
  const same = (actual, expected) => expect(JSON.stringify(actual)).toBe(JSON.stringify(expected));

  test('a list is the same wherever it is cut, with the items that were kept', () =>
    fc.assert(
      fc.asyncProperty(objects, chunkSize, async (items, size) => {
        const list = { kind: 'List', items, metadata: { continue: 'next' } };
        const keep = ({ text }) => text || undefined;
        const parsed = await parseList(chunksOf(JSON.stringify(list), size), keep);
        same(parsed, { ...list, items: items.map(keep).filter(Boolean) });
      }),
    ));

  test('so is a watch', () =>
    fc.assert(
      fc.asyncProperty(objects, chunkSize, async (events, size) => {
        const text = events.map((event) => `${JSON.stringify(event)}\n`).join('');
        same(await Array.fromAsync(parseSequence(chunksOf(text, size))), events);
      }),
    ));

  test.each(['{"items":[{"a":1},{"a"', '{"items":[{"a":1}', ''])('a list that ends early is an error: %s', (text) =>
    expect(parseList(chunksOf(text, 5), (item) => item)).rejects.toThrow('JSON'),
  );

  test('values are counted outside text only', () => {
    const scanner = new JSONScanner();
    scanner.scan(Buffer.from(JSON.stringify([{}, '\\",[{,', 1])));
    expect(scanner.values).toBe(4);
  });
});

test('a semaphore starts work in order as it fits, the too heavy alone, and goes on after a failure', async () => {
  const semaphore = new Semaphore(3);
  const started = [];
  const jobs = [2, 1, 5, 1].map((weight, index) => {
    const job = Promise.withResolvers();
    semaphore.run(() => started.push(index) && job.promise, weight).catch(() => {});
    return job;
  });
  const startedAfter = async (step) => {
    step();
    await nextTurn();
    return started.join('');
  };
  expect(await startedAfter(() => {})).toBe('01');
  expect(await startedAfter(jobs[0].resolve)).toBe('01');
  expect(await startedAfter(jobs[1].reject)).toBe('012');
  expect(await startedAfter(jobs[2].resolve)).toBe('0123');
});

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
