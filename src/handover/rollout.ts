import { resumable } from '../steps/interruption.ts';
import { sideBySide } from '../steps/side-by-side.ts';
import type { HandoverContext } from './context.ts';
import { stateOf } from './messages.ts';
import type { Move, MoveResult } from './move.ts';
import type { Plan } from './plan.ts';

/** With no result, there was nothing to do. */
export type Report = (plan: Plan, result?: MoveResult) => void;

/**
 * Carries out the moves of a set. A cloud controller takes one Service at a time, so parking all at once would
 * end no sooner, and keep the last address down throughout. Only a few are down at a time, and none more after a failure.
 */
export class Rollout {
  readonly #moves: Move[];
  readonly #context: HandoverContext;
  readonly #report: Report;
  readonly #results: MoveResult[] = [];
  readonly #tidyings: Promise<void>[] = [];

  constructor(moves: Move[], context: HandoverContext, report: Report) {
    this.#moves = moves;
    this.#context = context;
    this.#report = report;
  }

  run(): Promise<MoveResult[]> {
    const { ui, parallel } = this.#context;
    const down = this.#moves.filter(({ stage }) => stage === 'parked');
    const others = this.#moves.filter(({ stage }) => stage !== 'parked');
    const state = (): string => stateOf(this.#moves, this.#context);
    return resumable(ui, state, async () => {
      try {
        // What an earlier run left down cannot wait for its turn.
        await this.#carryOut(down);
        await this.#carryOut(others, parallel);
      } finally {
        await Promise.allSettled(this.#tidyings);
      }
      await Promise.all(this.#tidyings);
      return this.#results;
    });
  }

  async #carryOut(moves: Move[], width?: number): Promise<void> {
    if (moves.length === 0) return;
    const { target, ui } = this.#context;
    ui.say(`Making ${target.context} the holder`);
    await sideBySide(moves, (move) => move.moveHolder());
    ui.say(`Moving the address${moves.length > 1 ? 'es' : ''} to ${target.context}`);
    const progress = this.#moves.length > 1 ? ui.progress('the addresses to move') : undefined;
    const showProgress = (): void => progress?.update(`${this.#results.length} of ${this.#moves.length} are done.`);
    showProgress();
    await sideBySide(moves, (move) => this.#moveAddress(move).then(showProgress), width).finally(() => progress?.end());
  }

  async #moveAddress(move: Move): Promise<void> {
    const result = await move.moveAddress();
    this.#results.push(result);
    this.#report(move.plan, result);
    // It can wait a minute for an Ingress, which must not hold up the next address. `run` hears of a failure.
    const tidying = move.tidy();
    tidying.catch(() => {});
    this.#tidyings.push(tidying);
  }
}
