import { fstatSync, readdirSync, statSync } from 'node:fs';
import { command } from '../../api/finding.ts';
import { PROGRAM, VERSION } from '../../api/names.ts';

interface Installation {
  clusterName: string;
  namespace: string;
  outputFile?: string;
  /** The cluster was set up before, so it may have the chart, with classes that this run did not print. */
  isRepeat: boolean;
}

/** How to get from the printed values to a running operator. */
export function nextStep({ clusterName, namespace, outputFile, isRepeat }: Installation): string {
  const file = outputFile ?? fileBehindStdout();
  const install = command(
    ...['helm', 'install', PROGRAM, `charts/${PROGRAM}`, '--namespace', namespace, '--create-namespace'],
    ...['--values', file ?? 'values.yaml'],
  );
  return [
    '',
    `Next, ${file ? '' : 'save the values as values.yaml, '}build the image and install the chart. Run this in the checkout, with kubectl's context set to ${clusterName}:`,
    '  ACR=myregistry # a container registry that the cluster pulls from',
    `  az acr build --registry "$ACR" --image ${PROGRAM}:${VERSION} .`,
    `  ${install} \\`,
    `    --set image.repository="$(az acr show --name "$ACR" --query loginServer -o tsv)/${PROGRAM}" --wait`,
    ...(isRepeat ? ['If the chart is installed already, add these values to those that it has, and upgrade it.'] : []),
  ].join('\n');
}

/** The file of the current folder that `> FILE` has named. */
function fileBehindStdout(): string | undefined {
  const stdout = fstatSync(process.stdout.fd, { bigint: true });
  if (!stdout.isFile()) return undefined;
  const files = readdirSync('.', { withFileTypes: true }).filter((entry) => entry.isFile());
  return files.find(({ name }) => {
    const stats = statSync(name, { bigint: true, throwIfNoEntry: false });
    return stats?.dev === stdout.dev && stats.ino === stdout.ino;
  })?.name;
}
