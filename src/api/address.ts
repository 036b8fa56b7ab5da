import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

export type Family = 'IPv4' | 'IPv6';

export function familyOf(address: string): Family {
  return address.includes(':') ? 'IPv6' : 'IPv4';
}

/** One spelling for each address. Text that is no address comes back as it is. */
export function canonicalAddress(text: string): string {
  return isIP(text) === 6 ? ipaddr.parse(text).toString() : text;
}

export function sameAddress(a: string | undefined, b: string | undefined): boolean {
  if (a === undefined || b === undefined) return false;
  return a === b || (familyOf(a) === 'IPv6' && canonicalAddress(a) === canonicalAddress(b));
}

/** Both ends are inside it. */
export interface AddressRange {
  family: Family;
  first: bigint;
  last: bigint;
}

/** Reads a CIDR or `first-last`. Undefined for any other text, a bare address included. */
export function parseRange(text: string): AddressRange | undefined {
  if (isIP(text)) return rangeOf(text);
  const [first = '', last = '', ...excess] = text.includes('-')
    ? text.split('-').map((end) => end.trim())
    : endsOf(text);
  if (excess.length > 0 || !isIP(first) || isIP(first) !== isIP(last)) return undefined;
  const range = { family: familyOf(first), first: numberOf(first), last: numberOf(last) };
  return range.first <= range.last ? range : undefined;
}

export function rangeOf(address: string): AddressRange {
  const number = numberOf(address);
  return { family: familyOf(address), first: number, last: number };
}

export function overlap(a: AddressRange, b: AddressRange): boolean {
  return a.family === b.family && a.first <= b.last && b.first <= a.last;
}

/** Text that is no range contains nothing, and text that is no address is in none. */
export function inRanges(address: string, ranges: string[]): boolean {
  if (!isIP(address)) return false;
  const wanted = rangeOf(address);
  return ranges.map(parseRange).some((range) => !!range && overlap(range, wanted));
}

function endsOf(cidr: string): string[] {
  if (!isIP(cidr.split('/')[0]!) || !ipaddr.isValidCIDR(cidr)) return [];
  const family = ipaddr[familyOf(cidr)];
  return [family.networkAddressFromCIDR(cidr).toString(), family.broadcastAddressFromCIDR(cidr).toString()];
}

function numberOf(address: string): bigint {
  return BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex')}`);
}
