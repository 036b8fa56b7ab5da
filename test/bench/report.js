/** A line of the table. Without `met` it has no target, and is there to explain the others. */
export function row(measure, result, target = '', met = undefined) {
  return { measure, target, result, met };
}

export const seconds = (value) => `${value.toFixed(1)} s`;
export const mebibytes = (value) => `${Math.round(value)} MiB`;
export const countWhere = (items, matches) => items.filter(matches).length;

export function floorRow(measure, run, floor) {
  const throttled = countWhere(run.requests, ({ status }) => status === 429);
  const ratio = floor > 0 ? `${(run.seconds / floor).toFixed(2)} × the floor of ${seconds(floor)}` : 'the floor is 0';
  const result = `${seconds(run.seconds)}, ${ratio}; 429s: ${throttled}`;
  return row(measure, result, '1.1 × the floor, no 429', run.seconds <= 1.1 * floor && throttled === 0);
}

export function memoryRow(measure, { peak, now, private: own }, limit) {
  const result = `peak ${mebibytes(peak)}; settled ${mebibytes(now)}, of which ${mebibytes(own)} is not file-backed`;
  return row(measure, result, mebibytes(limit), peak <= limit);
}

export function peakRow(measure, { peak }, limit) {
  return row(measure, `peak ${mebibytes(peak)}`, `under ${mebibytes(limit)}`, peak < limit);
}

/** Requests that name one IP or its lock are the address's. The rest are made once for the class. */
export function costRow(measure, requests, count, limit) {
  const own = countWhere(requests, ({ path }) => /\/publicIPAddresses\//i.test(path));
  const result = `${(own / count).toFixed(2)} (${own} for ${count}), and ${requests.length - own} for the whole class`;
  return row(measure, result, String(limit), own <= limit * count);
}

/** As Markdown. */
export function tableOf(rows) {
  const verdictOf = (met) => ({ true: 'met', false: 'MISSED' })[met] ?? '';
  const lines = [
    ['Measure', 'Target', 'Result', 'Verdict'],
    ...rows.map(({ measure, target, result, met }) => [measure, target, result, verdictOf(met)]),
  ];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  const rule = widths.map((width) => '-'.repeat(width));
  return lines
    .toSpliced(1, 0, rule)
    .map((line) => `| ${line.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`)
    .join('\n');
}

export function percentilesOf(times) {
  const sorted = times.toSorted((a, b) => a - b);
  const [p50, p99, max] = [0.5, 0.99, 1].map((share) => sorted[Math.ceil(share * sorted.length) - 1]);
  return { p50, p99, max };
}
