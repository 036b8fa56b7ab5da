import { Readable } from 'node:stream';
import * as fc from 'fast-check';
import { JSONScanner, parseList, parseSequence } from '../../../src/kube/json-stream.ts';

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
