import { buildProgram } from '../../../src/commands/program.ts';

const program = buildProgram();
const helpOf = (name) => program.commands.find((command) => command.name() === name).helpInformation();
const under = (heading, help) => help.split('\n\n').find((block) => block.startsWith(heading));

test('each command but the one that the chart runs is listed under a heading', () => {
  const help = program.helpInformation();
  expect(under('Protect a cluster:', help).match(/(?<=^ {2})\w+/gm)).toEqual(['doctor', 'setup', 'adopt', 'list']);
  const names = program.commands.map((command) => command.name());
  expect(names.filter((name) => !help.includes(`\n  ${name} `))).toEqual(['run']);
});

test('what is required is in the usage line, and comes first', () => {
  const help = helpOf('setup');
  expect(help).toContain('Usage: reserved-ip setup --cluster <id|name> -g <name> --environment <name> [options]');
  expect(under('Required options:', help).match(/--[\w-]+(?= <)/g)).toEqual([
    '--cluster',
    '--resource-group',
    '--environment',
  ]);
  expect(helpOf('handover')).toMatch(/Required options:\n {2}--to .*\nOptions:/s);
});

test('a command names its connection options, which only the program describes', () => {
  expect(program.helpInformation().match(/the kubeconfig to use/g)).toHaveLength(1);
  expect(under('Connection options:', helpOf('adopt'))).toContain('--kubeconfig, --context, --subscription, --cloud');
  expect(helpOf('adopt')).not.toMatch(/the kubeconfig to use|--endpoint|--settle/);
});
