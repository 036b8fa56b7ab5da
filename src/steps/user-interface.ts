/** How a command talks to the person who runs it. None of it reaches stdout. */
export interface UserInterface {
  say(message: string): void;
  warn(message: string): void;
  /** Shows what is about to happen, and throws unless the person agrees. */
  confirm(steps: string[], question: string): Promise<void>;
  /** Shows that the command is waiting for `what`, if that takes long, until the result is ended. */
  progress(what: string): Progress;
  /** Aborted, with an `Interrupted`, once the person has asked the command to stop. */
  readonly signal: AbortSignal;
  /**
   * Keeps an interruption from ending the process, until the result is called. If the person
   * insists, the process ends all the same, and `state` gives its last words.
   */
  defer(state: () => string): () => void;
}

export interface Progress {
  /** What is still in the way, or how far the work has come. */
  update(detail: string): void;
  end(): void;
}

export function listOf(heading: string, items: string[]): string {
  return [heading, ...items.map((item) => `  - ${item.replaceAll('\n', '\n    ')}`)].join('\n');
}

export function dryRunOf(steps: string[]): string {
  return listOf('Dry run. Without --dry-run, this would:', steps);
}
