import { RECONCILE_AT } from '../api/names.ts';
import type { KubeObject } from '../api/object.ts';
import { printable } from './finding.ts';

/** A command for a person to paste, in which every word stays one word whatever it holds. */
export function command(...words: string[]): string {
  return words.map(quoted).join(' ');
}

function quoted(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  if (printable(word) === word) return `'${word.replaceAll("'", `'\\''`)}'`;
  // What cannot be shown is spelt in bytes, so that the command still names the same thing.
  const bytesOf = (text: string): string => Buffer.from(text).toString('hex').replace(/../g, '\\x$&');
  return `$'${word.replace(/[^\w ./-]+/g, bytesOf)}'`;
}

/** A kubectl command about one object: `kubectlOn('get', 'service', web)`. */
export function kubectlOn(verb: string, kind: string, { metadata }: KubeObject, ...rest: string[]): string {
  return command('kubectl', verb, kind, metadata.name, '-n', metadata.namespace ?? 'default', ...rest);
}

/** `key` is the `namespace/name` of a Service. */
export function adoptCommand(key: string): string {
  const [namespace = '', name = ''] = key.split('/');
  return command('reserved-ip', 'adopt', `service/${name}`, '-n', namespace);
}

export function reconcileNowCommand(reservation: KubeObject): string {
  return `${kubectlOn('annotate', 'reservedip', reservation, '--overwrite')} ${RECONCILE_AT}="$(date +%s)"`;
}
