import { once } from 'node:events';
import { until } from '../sandbox/until.ts';

/** A command that runs in the background, and can be sent real signals. */
export function startCommand(sandbox, args, options) {
  const child = sandbox.spawnCli(args, options);
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].on('data', (text) => (output[name] += text));
  const ended = once(child, 'close').then(([status]) => ({ status, ...output }));
  return {
    ended,
    /** Resolves once the command has heard it. */
    async interrupt(signal = 'SIGINT') {
      child.kill(signal);
      await until(() => /Stopping as soon|Interrupted/.test(output.stderr));
    },
    /** Presses Ctrl-C until the command ends. */
    async insist() {
      await until(() => !child.kill('SIGINT'));
      return ended;
    },
  };
}

/** Holds back Azure's answer to the first request that matches, once Azure has acted on it. */
export function holdAnswer(azure, when) {
  const [arrival, release] = [Promise.withResolvers(), Promise.withResolvers()];
  const remove = azure.fault({ when, then: { after: () => (arrival.resolve(), release.promise) } });
  return { reached: arrival.promise, release: () => (remove(), release.resolve()) };
}

/** Sends the signal while the matching request awaits its answer. Gives undefined if the command makes no such request. */
export async function interruptAt(when, signal, { sandbox, cluster }, args) {
  const hold = holdAnswer(sandbox.azure, when);
  const command = startCommand(sandbox, args, { cluster });
  const isReached = await Promise.race([hold.reached.then(() => true), command.ended.then(() => false)]);
  if (isReached) await command.interrupt(signal);
  hold.release();
  return isReached ? command.ended : undefined;
}

/** Spares a test the wait for the Leases of a command that it has killed. */
export async function expireLeases(...clusters) {
  for (const { api } of clusters) {
    const leases = (await api.list('Lease')).filter(({ metadata }) => metadata.name === 'reserved-ip-commands');
    for (const { metadata } of leases) await api.delete('Lease', `${metadata.namespace}/${metadata.name}`);
  }
}
