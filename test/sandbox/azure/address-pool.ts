import ipaddr from 'ipaddr.js';

export type Family = 'IPv4' | 'IPv6';

// The benchmarking range comes last, for runs that use up the documentation ranges.
const RANGES = {
  IPv4: ['203.0.113.0/24', '198.51.100.0/24', '192.0.2.0/24', '198.18.0.0/15'],
  IPv6: ['2001:db8::/96'],
};

export function inRange(address: string, cidr: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const parsed = ipaddr.parse(address);
  const range = ipaddr.parseCIDR(cidr);
  return parsed.kind() === range[0].kind() && parsed.match(range);
}

export function* addressesOf(cidr: string): Generator<string> {
  const [first, length] = ipaddr.parseCIDR(cidr);
  const bytes = Buffer.from(first.toByteArray());
  const lastWord = bytes.length - 4;
  const start = bytes.readUInt32BE(lastWord);
  for (let offset = 0; offset < 2 ** (bytes.length * 8 - length); offset++) {
    bytes.writeUInt32BE(start + offset, lastWord);
    yield ipaddr.fromByteArray([...bytes]).toString();
  }
}

function* hostsOf(family: Family): Generator<string, undefined> {
  for (const cidr of RANGES[family]) {
    for (const address of addressesOf(cidr)) if (!/(\.0|\.255|::)$/.test(address)) yield address;
  }
}

/** Avoids handing out an address twice, so that a test cannot get a lost address back by luck. */
export class AddressPool {
  readonly #unused = { IPv4: hostsOf('IPv4'), IPv6: hostsOf('IPv6') };
  readonly #prefixes: string[] = [];
  readonly #inUse = new Set<string>();
  readonly #freed = new Set<string>();

  setAside(cidr: string): void {
    this.#prefixes.push(cidr);
  }

  isInUse(address: string): boolean {
    return this.#inUse.has(address);
  }

  next(family: Family): string {
    for (;;) {
      const address = this.#unused[family].next().value;
      if (!address) throw new Error(`The simulated Azure has no ${family} address left.`);
      if (this.#isFresh(address) && !this.#prefixes.some((cidr) => inRange(address, cidr))) return address;
    }
  }

  /** As Azure does, it gives a prefix's lowest free address, so a freed one is likely to be the next. */
  lowestIn(cidr: string): string | undefined {
    return addressesOf(cidr).find((address) => !this.#inUse.has(address));
  }

  /** An address of the range that has never been used. */
  nextIn(cidr: string): string | undefined {
    return addressesOf(cidr).find((address) => this.#isFresh(address));
  }

  take(address: string): void {
    this.#freed.delete(address);
    this.#inUse.add(address);
  }

  free(address: string): void {
    this.#inUse.delete(address);
    this.#freed.add(address);
  }

  #isFresh(address: string): boolean {
    return !this.#inUse.has(address) && !this.#freed.has(address);
  }
}
