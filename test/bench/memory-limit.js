import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART } from '../sandbox/paths.ts';
import { memoryOf } from './process-usage.js';

const SAMPLE_MS = 50;

function chartLimit() {
  const { memory } = parse(readFileSync(join(CHART, 'values.yaml'), 'utf8')).resources.limits;
  if (!memory.endsWith('Mi')) throw new Error(`The chart's memory limit must be in Mi, and is ${memory}.`);
  return Number.parseInt(memory);
}

/** In MiB, like every limit here. */
export const CHART_LIMIT = chartLimit();

/** The heap that V8 gives itself in a container of this size: half of it, but at least 256 MiB. */
export function heapOptionsFor(limit) {
  const old = Math.max(256, Math.floor(limit / 2));
  const semi = old === 256 ? 1 : 2 ** Math.ceil(Math.log2(old / 128));
  return `--max-old-space-size=${old} --max-semi-space-size=${semi}`;
}

/**
 * Stands in for a cgroup, which only root could make: it kills a replica whose resident size has passed the limit.
 * It reads the kernel's high-water mark, so no peak can fall between two samples.
 */
export function enforceLimit(cluster, operator, limit, onKill) {
  const check = () => {
    if (!cluster.running) return clearInterval(timer);
    for (const replica of operator.replicas.filter(({ running }) => running)) {
      const { peak } = memoryOf(replica.pid);
      if (peak <= limit) continue;
      void replica.kill();
      onKill(new Error(`The operator was killed at ${Math.round(peak)} MiB, over its limit of ${limit} MiB.`));
    }
  };
  const timer = setInterval(check, SAMPLE_MS).unref();
}
