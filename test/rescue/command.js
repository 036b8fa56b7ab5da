import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { ConnectionDropped } from '../sandbox/azure/resource-manager.ts';
import { nameOfAzureWrite, nameOfKubernetesWrite } from './write-names.js';

const QUICK_POLLS = new URL('quick-polls.js', import.meta.url).href;

/**
 * Runs the built command once. `atWrite(moment, name)` is called before and after each of its writes. A promise
 * holds the write up, and true sends SIGKILL: so a write is either never made, or made and never answered.
 */
export async function runCommand({ sandbox, proxy, witness }, args, atWrite) {
  const { azure } = sandbox;
  const env = {
    KUBECONFIG: proxy.kubeconfig,
    NODE_OPTIONS: `--import=${QUICK_POLLS}`,
    NODE_COMPILE_CACHE: `${sandbox.directory}/compiled`,
  };
  const child = sandbox.spawnCli(args, { env, input: '' });
  const ended = Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]);
  let killedAt;

  async function reach(moment, name) {
    const verdict = !killedAt && atWrite(moment, name);
    if (verdict === true) {
      killedAt = { moment, name };
      child.kill('SIGKILL');
    }
    await verdict;
    if (killedAt) throw new ConnectionDropped('The command was killed.');
  }

  // A write changes the state that it is named by, so the name from before it is kept for after it.
  const names = new Map();
  const keyOf = ({ method, path }) => `${method} ${path}`;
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
