import { MAX_MESSAGE_LENGTH, RECONCILE_AT } from './names.ts';
import type { KubeObject } from './object.ts';

/**
 * - `good`: nothing is wrong.
 * - `retry`: a transient error, which says nothing about the address.
 * - `wait`: ends without help.
 * - `forbidden`: a refusal that ends by itself if the right is new and still spreading, and otherwise needs a person.
 * - `stalled`: lasts until someone acts.
 */
export type Severity = 'good' | 'retry' | 'wait' | 'forbidden' | 'stalled';

/** What a person can do about a finding. With a command, `fix` leads up to it and ends in a colon. */
export interface Remedy {
  fix?: string;
  /** Ready to paste into a shell. */
  command?: string;
}

/** One statement about a reservation or a Service. It becomes a condition, an event or a warning. */
export interface Finding extends Remedy {
  reason: string;
  severity: Severity;
  cause: string;
  /** The cause, the fix and the command as one text. */
  message: string;
}

export interface ReasonEntry {
  severity: Severity;
  meaning: string;
  fix?: string;
}

export type Reason = ((cause: string, remedy?: Remedy) => Finding) & ReasonEntry & { reason: string };

/** Gives a constructor for each reason. The manual's table of reasons is made from the same entries. */
export function defineReasons<Name extends string>(entries: Record<Name, ReasonEntry>): Record<Name, Reason> {
  const reasons = Object.entries<ReasonEntry>(entries).map(([reason, entry]) => {
    const make = (cause: string, remedy?: Remedy): Finding =>
      findingFrom({ reason, severity: entry.severity, cause, ...remedy });
    return [reason, Object.assign(make, entry, { reason })];
  });
  return Object.fromEntries(reasons) as Record<Name, Reason>;
}

/** A message that is too long loses the end of its cause, and keeps the remedy. */
export function findingFrom({ reason, severity, cause, fix, command }: Omit<Finding, 'message'>): Finding {
  const remedy = { ...(fix && { fix: printable(fix) }), ...(command && { command: printable(command) }) };
  const ending = endingOf(remedy);
  const room = Math.max(MAX_MESSAGE_LENGTH - ending.length, MAX_MESSAGE_LENGTH / 2);
  const shortened = printable(cause).slice(0, room).toWellFormed();
  return { reason, severity, cause: shortened, ...remedy, message: shortened + ending };
}

/** The same finding, told on another object: `about('Service web', finding)`. */
export function about(subject: string, finding: Omit<Finding, 'message'>): Finding {
  return findingFrom({ ...finding, cause: `${subject}: ${finding.cause}` });
}

/** A condition stores the whole message and the remedy, which leaves the cause. */
export function causeOf({ message, ...remedy }: Remedy & { message: string }): string {
  return message.slice(0, message.length - endingOf(remedy).length);
}

function endingOf({ fix, command }: Remedy): string {
  return [fix, command].map((part) => (part ? ` ${part}` : '')).join('');
}

/** Messages quote text from users, which must not move a terminal's cursor, start a new line, or read as other text. */
export function printable(text: string): string {
  return escapeInvisible(text.replace(/\p{Cc}+/gu, ' '));
}

/** Work that could not be done, for a known reason. */
export class Failure extends Error {
  readonly finding: Finding;
  readonly retryAfterMs: number | undefined;

  constructor(finding: Finding, retryAfterMs?: number) {
    super(finding.message);
    this.finding = finding;
    this.retryAfterMs = retryAfterMs;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Characters that show nothing of themselves, and may reorder, hide or break the text around them: controls beyond
 * those that JSON and YAML escape anyway, direction marks, other format characters, and line and paragraph separators.
 */
const INVISIBLE = /[\x7f-\x9f\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

export function hasInvisible(text: string): boolean {
  return text.search(INVISIBLE) >= 0;
}

/** Writes each as `\u202e` or `\U000e0001`, which is also how a double-quoted YAML string has it. */
export function escapeInvisible(text: string): string {
  return text.replace(INVISIBLE, (character) => {
    const code = character.codePointAt(0)!;
    return code > 0xffff ? `\\U${code.toString(16).padStart(8, '0')}` : escapeCodeUnit(character);
  });
}

/** JSON text that parses to the same value, and is safe to show. */
export function escapeInvisibleInJSON(json: string): string {
  return json.replace(INVISIBLE, (character) => character.split('').map(escapeCodeUnit).join(''));
}

function escapeCodeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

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
  return command('reserved-ip', 'adopt', ...(name ? [`service/${name}`] : []), '-n', namespace);
}

export function reconcileNowCommand(reservation: KubeObject): string {
  return `${kubectlOn('annotate', 'reservedip', reservation, '--overwrite')} ${RECONCILE_AT}="$(date +%s)"`;
}
