import { adoptServices } from '../adopt/adopt.ts';
import { editFor } from '../adopt/edits.ts';
import { manifestOf } from '../api/manifest.ts';
import { readInstalledConfig } from '../config/installed.ts';
import { withAzureFlags } from '../config/overrides.ts';
import { printable } from '../findings/finding.ts';
import type { Adopted } from '../provider-api/adoption.ts';
import { planAdoption } from '../providers/registry.ts';
import { systemClock as clock } from '../runtime/clock.ts';
import { clientFor, type InstallationOptions } from './installation.ts';
import { printManifests, type Format } from './output.ts';
import { complain, say, terminalUI } from './terminal.ts';

export interface AdoptOptions extends InstallationOptions {
  namespace?: string;
  allNamespaces?: boolean;
  class?: string;
  dryRun?: boolean;
  yes?: boolean;
  allowDowntime?: boolean;
  skipRehearsal?: boolean;
  settle: number;
  timeout: number;
  output: Format;
}

export async function adopt(references: string[], options: AdoptOptions): Promise<void> {
  const names = references.map(nameIn);
  if (names.length > 0 && options.allNamespaces) throw new Error('Give either names with --namespace, or -A.');
  const kube = clientFor(options);
  const installed = await readInstalledConfig(kube);
  const config = installed && withAzureFlags(installed, options);
  if (!config) {
    throw new Error(
      `The chart is not installed in the context ${kube.connection.context}. Run reserved-ip setup and install it first, or choose another with --context.`,
    );
  }
  const context = { kube, clock, ui: terminalUI(options) };
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? kube.connection.namespace);
  const { adopted, failures } = await adoptServices(
    {
      selection: { namespace, names },
      className: options.class,
      dryRun: !!options.dryRun,
      allowDowntime: !!options.allowDowntime,
      skipRehearsal: !!options.skipRehearsal,
      settleMs: options.settle * 1000,
      timeoutMs: options.timeout * 1000,
    },
    { ...context, plan: (request) => planAdoption(config, request, context) },
  );
  print(adopted, options);
  for (const failure of failures) complain(failure);
  if (failures.length > 0) process.exitCode = 1;
}

function nameIn(reference: string): string {
  const name = reference.replace(/^(services?|svc)\//i, '');
  if (name.includes('/')) throw new Error('Give service/NAME, and its namespace with --namespace.');
  return name;
}

/** In YAML the edits are comments, so that stdout can be applied or appended as it is. */
function print(adopted: Adopted[], { output, dryRun }: AdoptOptions): void {
  printManifests(
    adopted.flatMap(({ reservations }) => reservations.map(manifestOf)),
    output,
  );
  if (adopted.length === 0) return;
  const edits = adopted.flatMap(({ claims }) => claims.flatMap(editFor));
  if (output === 'json') say(edits.join('\n'));
  else console.log(['', ...edits.map((line) => `# ${printable(line)}`)].join('\n'));
  if (dryRun) return;
  say(
    `\nCommit the ReservedIPs and the edits${output === 'yaml' ? ' in the comments after them' : ''}: a rebuilt cluster needs both. Then check with: reserved-ip plan -f FOLDER`,
  );
}
