import { Command } from 'commander';
import { refuseDroppedFlags } from '../../../../src/commands/shared/flags.ts';
import { USAGE } from '../../../../src/commands/usage.ts';

/** The flags that a command would run with. */
function flagsOf(name, ...args) {
  const command = new Command(name).exitOverride().configureOutput({ outputError: () => {} });
  for (const option of USAGE[name].options) command.addOption(option);
  refuseDroppedFlags(command);
  command.parseOptions(args);
  return command.opts();
}

const withValues = Object.entries(USAGE).flatMap(([name, { options }]) =>
  options.filter(({ required }) => required).map((option) => [name, option.long, option]),
);

function valuesFor({ flags, argChoices }) {
  if (argChoices) return argChoices.slice(0, 2);
  if (flags.includes('<address>')) return ['192.0.2.1', '192.0.2.2'];
  return flags.includes('=') ? ['a=101', 'b=202'] : ['101', '202'];
}

test.each(withValues)('%s %s, given twice, is honoured or refused', (name, flag, option) => {
  const [first, second] = valuesFor(option);
  let outcome;
  try {
    outcome = JSON.stringify(flagsOf(name, flag, first, flag, second)[option.attributeName()]);
  } catch (error) {
    outcome = error.message;
  }
  for (const value of [first, second]) expect(outcome).toContain(value.split('=').at(-1));
});

test('a flag that takes one value names both, but the same value may be repeated', () => {
  expect(() => flagsOf('list', '-n', 'a', '--namespace=b')).toThrow('--namespace a and --namespace b were both given');
  expect(flagsOf('list', '-n', 'a', '-n', 'a', '-g', 'a', '-g', 'b')).toMatchObject({
    namespace: 'a',
    resourceGroup: ['a', 'b'],
  });
});

test('a flag and its opposite are refused', () => {
  expect(() => flagsOf('setup', '--least-privilege', '--no-least-privilege')).toThrow('were both given');
});
