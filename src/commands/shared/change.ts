// The one way in which a command changes anything: check, show, ask, check again, apply. A dry run is the first two.
// A check only reads, and throws if the change must not be made.
import { isDeepStrictEqual } from 'node:util';
import { listOf, resumable, type UserInterface } from './steps.ts';

/** Something that has been checked, and not done yet. */
export interface Change {
  /** For a person to agree to. None if there is nothing to do. */
  steps: string[];
  /** Absent if the change takes nothing from anyone, and is made without asking. */
  question?: string;
  /** What a second check must find the same, if that is not simply the steps. */
  terms?: string[];
  /** Safe to interrupt, and to run again. */
  apply(): Promise<void>;
  /** How things stand if `apply` is cut short, and how to go on. */
  unfinished(): string;
}

/** On its second run, a check is given the change that was agreed to. */
export type Check<C extends Change> = (ui: UserInterface, agreed?: C) => Promise<C>;

/** Gives the change that it has applied, or for a dry run would have. */
export async function runChange<C extends Change>(
  ui: UserInterface,
  { dryRun }: { dryRun?: boolean },
  check: Check<C>,
): Promise<C> {
  const checkingUI = withoutRepeats(ui);
  let change = await check(checkingUI);
  if (change.steps.length === 0) return change;
  if (dryRun) {
    ui.say(listOf('Dry run. Without --dry-run, this would:', change.steps));
    return change;
  }
  if (change.question) {
    await ui.confirm(change.steps, change.question);
    // The question may have stood open for a long time.
    const agreed = change;
    change = await check(checkingUI, agreed);
    if (!isDeepStrictEqual(change.terms ?? change.steps, agreed.terms ?? agreed.steps)) {
      const stopped = 'Things changed since you were asked, so nothing was done. Run it again.';
      throw new Error(change.steps.length > 0 ? listOf(`${stopped} It would now:`, change.steps) : stopped);
    }
  }
  await resumable(
    ui,
    () => change.unfinished(),
    () => change.apply(),
  );
  return change;
}

/** The checks of many addresses, and the second check, would say much again. */
export function withoutRepeats(ui: UserInterface): UserInterface {
  const told = new Set<string>();
  const once = (how: 'say' | 'warn') => (message: string) => {
    if (!told.has(message)) ui[how](message);
    told.add(message);
  };
  return { ...ui, say: once('say'), warn: once('warn') };
}
