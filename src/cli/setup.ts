import { setUp, type SetupRequest } from '../providers/azure/setup/setup.ts';
import { systemClock as clock } from '../runtime/clock.ts';
import { printValues, type Format } from './output.ts';
import { terminalUI, say } from './terminal.ts';

export interface SetupOptions extends SetupRequest {
  output: Format;
}

export async function setup(options: SetupOptions): Promise<void> {
  const values = await setUp(options, terminalUI(), clock);
  if (!values) return;
  say(`Next, install the chart in the namespace ${options.namespace} with the printed values.`);
  printValues(values, options.output);
}
