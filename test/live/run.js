// `npm run test:live`. Confirms on a real subscription what the other tests assume of Azure.
import { Command, InvalidArgumentError, Option } from 'commander';
import { subscriptionIn } from '../../src/azure/arm/ids.ts';
import { complain, say, terminalUI } from '../../src/commands/shared/terminal.ts';
import { Sandbox } from '../sandbox/index.ts';
import { realAzure } from './azure.js';
import { runChecklist } from './checklist.js';
import { hasPassed, reportOf } from './report.js';
import { simulatedAzure } from './sandbox.js';

const NEEDED_FOR_AZURE = ['blue', 'group', 'image'];
const CLUSTER =
  /^(.+)=(\/subscriptions\/[^/]+\/resourceGroups\/[^/]+\/providers\/Microsoft\.ContainerService\/managedClusters\/[\w-]+)$/i;

function parseCluster(text) {
  const [, context, id] = CLUSTER.exec(text) ?? [];
  if (!id) throw new InvalidArgumentError('Give a kubeconfig context, "=", and what `az aks show --query id` prints.');
  return { context, id };
}

function parseGroup(name) {
  if (!/^[\w-]{1,80}$/.test(name)) throw new InvalidArgumentError('Use up to 80 letters, digits, "-" and "_".');
  return name;
}

/** npm and the terminal each pass one Ctrl-C on, so a repeat must not end the clean-up. */
function interruption() {
  const controller = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => controller.abort());
  return controller.signal;
}

async function inSandbox() {
  const sandbox = await Sandbox.start();
  try {
    const { target, options } = await simulatedAzure(sandbox);
    return await runChecklist(target, options, terminalUI({ yes: true }));
  } finally {
    await sandbox.stop();
  }
}

function onAzure(options) {
  const missing = NEEDED_FOR_AZURE.filter((name) => !options[name]).map((name) => `--${name}`);
  if (missing.length > 0) {
    say(program.helpInformation());
    throw new Error(`Give --sandbox, or for a real subscription ${missing.join(', ')}.`);
  }
  const target = realAzure({ subscriptionID: subscriptionIn(options.blue.id), endpoint: options.endpoint });
  return runChecklist(target, options, { ...terminalUI(options), interruption });
}

const program = new Command('npm run test:live --')
  .description('Run the Azure checklist. It shows its plan and asks first, and cleans up after itself.')
  .addOption(
    new Option('--sandbox', 'run against simulated Azure').conflicts([...NEEDED_FOR_AZURE, 'green', 'endpoint']),
  )
  .option('--blue <context=id>', 'an AKS cluster with workload identity and without reserved-ip', parseCluster)
  .option(
    '--green <context=id>',
    'optional: another in the same subscription and region, for the steps that need two',
    parseCluster,
  )
  .option('--group <name>', 'a resource group to create, and to delete at the end', parseGroup)
  .option('--image <repository[:tag]>', "this checkout's image, which each cluster can pull")
  .option('--delete-blue', 'also delete the cluster blue, to see green take over')
  .option('--endpoint <url>', "another Resource Manager URL than the public cloud's")
  .option('-y, --yes', 'do not ask before acting')
  .parse();

try {
  const options = program.opts();
  const result = await (options.sandbox ? inSandbox() : onAzure(options));
  console.log(reportOf(result));
  process.exitCode = hasPassed(result) ? 0 : 1;
} catch (error) {
  complain(error.message);
  process.exitCode = 1;
}
