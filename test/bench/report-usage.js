// A command imports this first, to report its own usage as it ends, since /proc no longer has it afterwards.
// `process.resourceUsage()` would not do: Linux starts its peak at the size of the parent, which is the benchmark.
import { writeFileSync } from 'node:fs';
import { cpuSecondsOf, memoryOf } from './process-usage.js';

process.on('exit', () => {
  const usage = { cpu: cpuSecondsOf(process.pid), peak: memoryOf(process.pid).peak };
  writeFileSync(process.env.USAGE_REPORT, JSON.stringify(usage));
});
