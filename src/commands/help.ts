// How help is laid out: what is required comes first, and the connection options are described once, by the program.
import { type Command, Help, type HelpConfiguration, type Option } from 'commander';
import { CONNECTION, REQUIRED } from './shared/flags.ts';

export function isRequired({ helpGroupHeading }: Option): boolean {
  return helpGroupHeading === REQUIRED;
}

export function ownOptionsOf({ options }: Command): Option[] {
  const own = options.filter(({ hidden, helpGroupHeading }) => !hidden && helpGroupHeading !== CONNECTION);
  return own.toSorted((a, b) => Number(isRequired(b)) - Number(isRequired(a)));
}

/** For the program, those of all its commands. */
export function connectionOptionsOf(command: Command): Option[] {
  const options = [command, ...command.commands].flatMap(({ options }) => options);
  const shared = options.filter(({ helpGroupHeading }) => helpGroupHeading === CONNECTION);
  return [...new Map(shared.map((option) => [option.long, option])).values()];
}

/** What follows the command's name. */
export function synopsisOf(command: Command): string {
  const required = command.options.filter(isRequired).map(({ flags }) => flags.replace(/, --\S+/, ''));
  return [...required, command.usage()].join(' ');
}

export const HELP: HelpConfiguration = {
  subcommandTerm: (command) => command.name(),
  commandUsage: (command) => [command.parent?.name(), command.name(), synopsisOf(command)].join(' ').trim(),
  visibleCommands: ({ commands }) => commands.filter((command) => command.helpGroup()),
  visibleOptions: (command) => (command.parent ? ownOptionsOf(command) : []),
  padWidth(command, help) {
    const terms = command.parent ? [] : connectionOptionsOf(command).map(({ flags }) => flags.length);
    return Math.max(Help.prototype.padWidth.call(help, command, help), ...terms);
  },
  // Groups come in the order of the visible items, and not in that of their definition.
  groupItems: (_, visible, groupOf) => Map.groupBy(visible, groupOf),
  formatHelp: (command, help) => `${Help.prototype.formatHelp.call(help, command, help)}\n${endingOf(command, help)}\n`,
};

function endingOf(command: Command, help: Help): string {
  if (command.parent) {
    const names = connectionOptionsOf(command).map(({ long }) => long);
    return `${CONNECTION}\n  ${names.join(', ')} (see ${command.parent.name()} --help)`;
  }
  const width = help.padWidth(command, help);
  const describe = (option: Option): string =>
    help.formatItem(option.flags, width, help.optionDescription(option), help);
  return [
    'Connection options, which follow the command:',
    ...connectionOptionsOf(command).map(describe),
    '',
    'Add --help to a command for its options and examples.',
    'For the version, give --version.',
  ].join('\n');
}
