import { basename } from 'node:path';
import { Command, type Option } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { messageOf } from '../api/finding.ts';
import { PROGRAM, VERSION } from '../api/names.ts';
import { HELP } from './help.ts';
import { refuseDroppedFlags, REQUIRED } from './shared/flags.ts';
import { printTo } from './shared/output.ts';
import { Interrupted } from './shared/steps.ts';
import { complain, INTERRUPTED_EXIT_CODE, interruptions, say, warn } from './shared/terminal.ts';
import { type Flags, USAGE, type Usage } from './usage.ts';

export async function runProgram(argv: string[]): Promise<void> {
  const isPlugin = basename(argv[1] ?? '').startsWith('kubectl-');
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') return;
    complain(`Cannot write the output: ${error.message}`);
    process.exitCode = 1;
  });
  // A terminal that has closed must not end a command that is making things safe.
  process.stderr.on('error', () => {});
  const program = buildProgram(isPlugin ? 'kubectl reservedip' : PROGRAM).hook('preAction', (_, command) => {
    // The operator has its own way with signals and with failures in the background.
    if (command.name() === 'run') return;
    const { outputFile } = command.opts<{ outputFile?: string }>();
    if (outputFile !== undefined) printTo(outputFile);
    interruptions.listen();
    // The Azure SDK renews tokens in the background and handles no failure of that. It must not end a handover.
    process.on('unhandledRejection', (error) => warn(`Work in the background failed: ${messageOf(error)}`));
  });
  try {
    await program.parseAsync(argv);
  } catch (error) {
    (wasInterrupted(error) ? say : complain)(messageOf(error));
    await exit(1);
  }
  if (interruptions.signal.aborted) await exit(INTERRUPTED_EXIT_CODE);
}

function wasInterrupted(error: unknown): boolean {
  return error instanceof Interrupted || (error instanceof Error && wasInterrupted(error.cause));
}

/** Exiting drops whatever a slow pipe has not taken yet, so that goes first. */
async function exit(code: number): Promise<never> {
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
  process.exit(interruptions.signal.aborted ? INTERRUPTED_EXIT_CODE : code);
}

/** Each command is imported when it runs, so that the operator loads none of the others' libraries. */
export function buildProgram(name: string = PROGRAM): Command {
  const program = new Command(name)
    .description(manifest.description)
    .version(VERSION)
    .configureHelp(HELP)
    .configureOutput({ outputError: (text) => say(text.trimEnd()) })
    .showHelpAfterError('Add --help for the options and examples.');

  define(program, 'doctor').action(async (target: string | undefined, flags: Flags<'doctor'>) =>
    (await import('./doctor/doctor.ts')).doctor(target, flags),
  );
  define(program, 'setup').action(async (flags: Flags<'setup'>) => (await import('./setup/setup.ts')).setup(flags));
  define(program, 'adopt').action(async (services: string[], flags: Flags<'adopt'>) =>
    (await import('./adopt/adopt.ts')).adopt(services, flags),
  );
  define(program, 'list').action(async (flags: Flags<'list'>) => (await import('./list/list.ts')).list(flags));
  define(program, 'plan').action(async (flags: Flags<'plan'>) => (await import('./plan/plan.ts')).plan(flags));
  define(program, 'export').action(async (flags: Flags<'export'>) =>
    (await import('./export/export.ts')).exportReservations(flags),
  );
  define(program, 'reserve').action(async (owner: string, flags: Flags<'reserve'>) =>
    (await import('./reserve/reserve.ts')).reserve(owner, flags),
  );
  define(program, 'import').action(async (ip: string, flags: Flags<'import'>) =>
    (await import('./import/import.ts')).runImport(ip, flags),
  );
  define(program, 'handover').action(async (names: string[], flags: Flags<'handover'>) =>
    (await import('./handover/handover.ts')).handover(names, flags),
  );
  define(program, 'release').action(async (ips: string[], flags: Flags<'release'>) =>
    (await import('./release/release.ts')).release(ips, flags),
  );
  define(program, 'run').action(async (flags: Flags<'run'>) => (await import('../operator/operator.ts')).run(flags));
  return program;
}

function define(program: Command, name: keyof typeof USAGE): Command {
  const { heading, summary, details, argument, options, examples }: Usage = USAGE[name];
  const command = program.command(name, { hidden: !heading }).summary(summary);
  if (heading) command.helpGroup(heading);
  command.description(details ? `${summary}.\n\n${details}` : `${summary}.`);
  if (argument) command.argument(...argument);
  for (const option of options as Option[]) command.addOption(option.mandatory ? option.helpGroup(REQUIRED) : option);
  refuseDroppedFlags(command);
  const lines = Object.entries(examples).map(([purpose, words]) => `  # ${purpose}\n  ${program.name()} ${words}`);
  return command.addHelpText('after', `\nExamples:\n${lines.join('\n\n')}`);
}
