import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConnectionDropped } from '../sandbox/azure/resource-manager.ts';
import { nameOfAzureWrite, nameOfKubernetesWrite } from './write-names.js';

const QUICK_POLLS = new URL('quick-polls.js', import.meta.url).href;
/** For how long the other rescues of a run may go on to their own points, so that one kill serves them all. */
const GATHER_MS = 700;

export function quickly({ directory }) {
  return { NODE_OPTIONS: `--import=${QUICK_POLLS}`, NODE_COMPILE_CACHE: `${directory}/compiled` };
}

/**
 * Runs the built command once. `atWrite(moment, name)` is called before and after each of its writes. A promise holds
 * the write up. True holds it up until SIGKILL: so a write is either never made, or made and never answered.
 */
export async function runCommand({ sandbox, proxy, witness }, args, atWrite) {
  const { azure } = sandbox;
  const child = sandbox.spawnCli(args, { env: { ...quickly(sandbox), KUBECONFIG: proxy.kubeconfig }, input: '' });
  const ended = Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]);
  const killedAt = [];
  let killing;

  async function reach(moment, name) {
    const verdict = !child.killed && atWrite(moment, name);
    if (verdict === true) {
      killedAt.push(`${moment} ${name}`);
      await (killing ??= sleep(GATHER_MS).then(() => child.kill('SIGKILL')));
    }
    await verdict;
    if (child.killed) throw new ConnectionDropped('The command was killed.');
  }

  // A write changes the state that it is named by, so the name from before it is kept for after it.
  const names = new Map();
  const keyOf = ({ method, path, body }) => `${method} ${path} ${body?.metadata?.name}`;
  const hooksFor = (nameOf) => ({
    before: (write) => reach('before', names.set(keyOf(write), nameOf(write)).get(keyOf(write))),
    after: (write) => reach('after', names.get(keyOf(write))),
  });
  proxy.hooks = hooksFor((write) => nameOfKubernetesWrite(write, witness));
  const unhook = azure.fault({
    when: ({ write, principalID }) => write && principalID === azure.adminPrincipalID,
    times: Infinity,
    then: hooksFor((write) => nameOfAzureWrite(write, azure, witness)),
  });
  const [[status], stdout, stderr] = await ended.finally(unhook);
  return { killedAt, status, stdout, stderr };
}
