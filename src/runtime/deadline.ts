/** `AbortSignal.timeout` would keep each finished request in memory until its time was up, and then wake to abort it. */
export async function withDeadline<T>(
  deadlineMs: number,
  request: (signal: AbortSignal, restart: () => void) => Promise<T>,
): Promise<T> {
  const overdue = new AbortController();
  const timer = setTimeout(() => overdue.abort(), deadlineMs);
  try {
    return await request(overdue.signal, () => timer.refresh());
  } finally {
    clearTimeout(timer);
  }
}
