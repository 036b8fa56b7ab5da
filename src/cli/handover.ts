import type { AzureFlags } from '../config/overrides.ts';
import { connect } from '../handover/cluster.ts';
import { handOver } from '../handover/handover.ts';
import { openHolders } from '../providers/registry.ts';
import { systemClock as clock } from '../runtime/clock.ts';
import { clientFor } from './installation.ts';
import { printLine } from './output.ts';
import { terminalUI } from './terminal.ts';

export interface HandoverOptions extends AzureFlags {
  from?: string;
  to: string;
  force?: boolean;
  kubeconfig?: string;
  namespace?: string;
  all?: boolean;
  allNamespaces?: boolean;
  except?: string[];
  parallel: number;
  dryRun?: boolean;
  timeout: number;
  yes?: boolean;
}

export async function handover(references: string[], options: HandoverOptions): Promise<void> {
  const { from, to, force = false, kubeconfig, timeout, parallel, dryRun, except = [] } = options;
  const names = namesIn(references, options);
  const [source, target] = await Promise.all([
    from === undefined ? undefined : connect(clientFor({ kubeconfig, context: from }), options),
    connect(clientFor({ kubeconfig, context: to }), options),
  ]);
  const holders = await openHolders({ source, target, force }, clock);
  const namespace = options.allNamespaces
    ? undefined
    : (options.namespace ?? (source ?? target).kube.connection.namespace);
  const ui = terminalUI(options);
  const context = { source, target, holders, ui, clock, parallel, timeoutMs: timeout * 1000, report: printLine };
  await handOver({ namespace, names, except, dryRun }, context);
}

function namesIn(references: string[], { all, allNamespaces }: HandoverOptions): string[] {
  const wantsAll = all ?? allNamespaces;
  if (wantsAll && references.length > 0) throw new Error('Give names, or else --all or -A, but not both.');
  if (!wantsAll && references.length === 0) {
    throw new Error("Name a ReservedIP, or give --all for a namespace's, or -A for those of every namespace.");
  }
  return references.map(nameIn);
}

function nameIn(reference: string): string {
  const name = reference.replace(/^(reservedips?|rip)\//i, '');
  if (!name || name.includes('/'))
    throw new Error('Give the name of a ReservedIP, and its namespace with --namespace.');
  return name;
}
