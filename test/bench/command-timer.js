import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { OPERATION_MS } from './floors.js';
import { countWhere, mebibytes, row, seconds } from './report.js';

/** These read the whole cluster, often in a pipeline's small runner. */
const WITH_TARGET = ['doctor', 'list', 'export', 'plan'];
const MOST_CPU_SECONDS = 6;
const MOST_MEBIBYTES = 200;

/** For what is not timed. */
export const HURRIED_AZURE = { operationMs: 0, rateLimits: false, latencyMs: 0 };
/** The delay is assumed, not recorded. Without one, requests that are made one after another would cost nothing. */
const DISTANT_AZURE = { operationMs: OPERATION_MS, rateLimits: true, latencyMs: 100 };

/** Runs commands as a person does, far from Azure, and keeps what each took under its label. */
export class CommandTimer {
  runs = new Map();
  #sandbox;
  #cluster;

  constructor(sandbox, cluster) {
    this.#sandbox = sandbox;
    this.#cluster = cluster;
  }

  /** The command prints the `proofs` only if it has done its job. Its exit code may be a verdict on the cluster. */
  async time(label, args, ...proofs) {
    const { azure, host } = this.#sandbox;
    const report = host.write('usage.json', '');
    const env = { NODE_OPTIONS: `--import ${import.meta.resolve('./report-usage.js')}`, USAGE_REPORT: report };
    const options = { cluster: this.#cluster, env, allowFailure: true };
    Object.assign(azure.settings, DISTANT_AZURE);
    const [since, startedAt] = [azure.requests.length, performance.now()];
    const { stdout, stderr } = await this.#sandbox.cli(args, options);
    const elapsed = (performance.now() - startedAt) / 1000;
    Object.assign(azure.settings, HURRIED_AZURE);
    for (const proof of proofs)
      assert.ok((stdout + stderr).includes(proof), `${label} did not print ${proof}\n${stderr}`);

    const requests = countWhere(azure.requests.slice(since), (it) => it.principalID === azure.adminPrincipalID);
    this.runs.set(label, { command: args[0], elapsed, requests, ...JSON.parse(readFileSync(report, 'utf8')) });
  }
}

/** One row for each command of the large input, with the time of the same command on the small one. */
export function commandRows(place, small, large) {
  return [...large.runs].map(([label, { command, elapsed, cpu, peak, requests }]) => {
    const times = `${seconds(small.runs.get(label).elapsed)} on the small input, ${seconds(elapsed)} on the large`;
    const target = [
      `${MOST_CPU_SECONDS} s of CPU and ${mebibytes(MOST_MEBIBYTES)}`,
      cpu < MOST_CPU_SECONDS && peak < MOST_MEBIBYTES,
    ];
    return row(
      `${label}, ${place}`,
      `${times}, with ${seconds(cpu)} of CPU, a peak of ${mebibytes(peak)} and ${requests} ARM requests`,
      ...(WITH_TARGET.includes(command) ? target : []),
    );
  });
}
