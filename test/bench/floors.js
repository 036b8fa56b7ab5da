/** Resource Manager's documented token buckets, for one principal in one subscription. */
export const BUCKETS = { reads: { size: 250, perSecond: 25 }, writes: { size: 200, perSecond: 10 } };

export const WRITES_IN_A_BURST = BUCKETS.writes.size;
export const OPERATION_MS = 1000;
/** How long the slower of the buckets takes to fill from empty. */
export const REFILL_MS = Math.max(...Object.values(BUCKETS).map(({ size, perSecond }) => (size / perSecond) * 1000));

/** The least time in which full buckets let this many requests through. */
export function floorSeconds(kind, count) {
  const { size, perSecond } = BUCKETS[kind];
  return Math.max(0, count - size) / perSecond;
}

/** The least time for writes of which the last starts an operation. */
export function operationsFloorSeconds(count) {
  return floorSeconds('writes', count) + OPERATION_MS / 1000;
}
