/** Runs a printed command as the person who pastes it would. Fails unless it succeeds. */
export function paste(cluster, line) {
  return cluster.sandbox.shell(line, { cluster });
}

const tried = new Set();

/**
 * Runs each `kubectl` and `reserved-ip` command of the findings, once for each reason and kind of command, so that none
 * is a fix that is then refused. Those that would change something are dry runs, and a template is passed over.
 */
export async function tryPrinted(cluster, findings) {
  for (const { reason, fix, paste: lines = [] } of findings) {
    // A command that comes after an installation cannot run before it.
    if (fix.startsWith('Install the chart')) continue;
    for (const line of lines.filter((it) => /^(kubectl|reserved-ip) /.test(it) && !it.includes('NAMESPACE/NAME'))) {
      const kind = [reason, ...line.split(' ', 3)].join(' ');
      if (!tried.has(kind)) await paste(cluster, harmless(line));
      tried.add(kind);
    }
  }
}

function harmless(line) {
  if (/^kubectl (annotate|label|patch|scale) /.test(line)) return `${line} --dry-run=server`;
  if (line.startsWith('reserved-ip adopt')) return `${line} --dry-run`;
  // It exits 1 for the fault that it explains, and prints nothing if it cannot run.
  if (line.startsWith('reserved-ip doctor')) return `${line} | grep -q Found`;
  return `KUBE_EDITOR=true ${line.replace(' --watch', '')}`;
}
