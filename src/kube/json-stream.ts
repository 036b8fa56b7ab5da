// JSON.parse needs the whole text, and makes up to twenty times its size of it. This cuts a stream into objects first.

const [QUOTE, BACKSLASH] = Buffer.from('"\\');
const PUNCTUATION = { '"': 'quote', ',': 'comma', '{': 'open', '[': 'open', '}': 'close', ']': 'close' } as const;
/** What each byte does outside a string. */
const ROLES = Array.from(
  { length: 256 },
  (_, byte) => PUNCTUATION[String.fromCharCode(byte) as keyof typeof PUNCTUATION],
);

/** Follows the structure of JSON from chunk to chunk, and keeps none of it. It does not check the syntax. */
export class JSONScanner {
  /** The objects, arrays and commas so far: about one for each value that parsing would make. */
  values = 0;
  #depth = 0;
  #inString = false;
  #escaped = false;

  /** Gives the offsets at which an object or array that has `level` others around it starts or ends. */
  scan(chunk: Buffer, level = Infinity): number[] {
    const cuts: number[] = [];
    const { length } = chunk;
    for (let at = this.#skipString(chunk, 0); at < length; at++) {
      const role = ROLES[chunk[at]!];
      if (role === 'quote') {
        this.#inString = true;
        at = this.#skipString(chunk, at + 1) - 1;
      } else if (role === 'comma') this.values++;
      else if (role === 'open') {
        this.values++;
        if (this.#depth++ === level) cuts.push(at);
      } else if (role === 'close' && --this.#depth === level) cuts.push(at + 1);
    }
    return cuts;
  }

  #skipString(chunk: Buffer, from: number): number {
    let at = from;
    while (this.#inString && at < chunk.length) {
      const start = this.#escaped ? at + 1 : at;
      const quote = chunk.indexOf(QUOTE!, start);
      const isEscaped = followsEscape(chunk, start, quote < 0 ? chunk.length : quote);
      this.#escaped = quote < 0 && isEscaped;
      this.#inString = quote < 0 || isEscaped;
      at = quote < 0 ? chunk.length : quote + 1;
    }
    return at;
  }
}

/** Whether an odd number of backslashes comes just before `end`. */
function followsEscape(chunk: Buffer, start: number, end: number): boolean {
  let first = end;
  while (first > start && chunk[first - 1] === BACKSLASH) first--;
  return (end - first) % 2 === 1;
}

/** The text of each object at `level`, whole, and in between the pieces of text around those objects. */
async function* cut(stream: AsyncIterable<Buffer>, level: number): AsyncGenerator<{ object: string } | Buffer> {
  const scanner = new JSONScanner();
  let pieces: Buffer[] | undefined;
  for await (const chunk of stream) {
    let from = 0;
    for (const to of scanner.scan(chunk, level)) {
      const piece = chunk.subarray(from, to);
      yield pieces ? { object: Buffer.concat([...pieces, piece]).toString() } : piece;
      pieces = pieces ? undefined : [];
      from = to;
    }
    if (pieces) pieces.push(chunk.subarray(from));
    else yield chunk.subarray(from);
  }
}

/** Parses objects that follow one another, as in a watch. */
export async function* parseSequence<T>(stream: AsyncIterable<Buffer>): AsyncGenerator<T> {
  for await (const part of cut(stream, 0)) {
    if ('object' in part) yield JSON.parse(part.object) as T;
  }
}

/** Parses a Kubernetes list one item at a time, and retains only what `keep` makes of each. */
export async function parseList<T, Kept>(
  stream: AsyncIterable<Buffer>,
  keep: (item: T) => Kept | undefined,
): Promise<{ items: Kept[] }> {
  const items: Kept[] = [];
  let envelope = '';
  for await (const part of cut(stream, 2)) {
    // The envelope is ASCII, and stays valid JSON with a null for each item.
    envelope += 'object' in part ? 'null' : part.toString();
    const kept = 'object' in part ? keep(JSON.parse(part.object) as T) : undefined;
    if (kept !== undefined) items.push(kept);
  }
  return { ...(JSON.parse(envelope) as object), items };
}
