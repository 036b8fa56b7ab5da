import { isIP } from 'node:net';
import { InvalidArgumentError, Option } from '@commander-js/extra-typings';
import type { Command } from 'commander';
import { printable } from '../../api/finding.ts';
import type { Namespaced } from '../../api/object.ts';
import { azureSettingsSchema } from '../../config/schema.ts';

export const TIMEOUT_SECONDS = 600;

/** Several commands have these, and they mean the same in each. So help describes them once. */
export const CONNECTION = 'Connection options:';

export const kubeconfigFlag = () => new Option('--kubeconfig <file>', 'the kubeconfig to use').helpGroup(CONNECTION);

export const connectionFlags = () =>
  [kubeconfigFlag(), new Option('--context <name>', 'the kubeconfig context to use').helpGroup(CONNECTION)] as const;

export const namespaceFlag = (meaning = "the namespace; by default the context's") =>
  new Option('-n, --namespace <name>', meaning).argParser(notEmpty);

export const allNamespacesFlag = (meaning = 'look in every namespace') =>
  new Option('-A, --all-namespaces', meaning).conflicts('namespace');

export const outputFlag = () => new Option('-o, --output <format>', 'what to print').choices(['json', 'yaml']);

export const outputFileFlag = () =>
  new Option('--output-file <path>', 'write to this new file, in UTF-8, in place of stdout').argParser(notEmpty);

export const yesFlag = () => new Option('-y, --yes', 'do not ask before acting');

export const dryRunFlag = () => new Option('--dry-run', 'show the plan, and change nothing');

export const timeoutFlag = (meaning: string) =>
  new Option('--timeout <seconds>', meaning).argParser(seconds).default(TIMEOUT_SECONDS);

export const settleFlag = () =>
  new Option(
    '--settle <seconds>',
    "the wait after removing the cloud provider's tags; it caches them for 120 s, so less can lose the IP",
  )
    .argParser(seconds)
    .default(130)
    .hideHelp();

export const environmentFlag = () =>
  new Option('--environment <name>', "the environment, in place of the installed chart's");

export const REQUIRED = 'Required options:';

/** The command refuses to go without it, since the parser's error could not say what it is for. */
export const requiredEnvironmentFlag = (meaning: string) =>
  new Option('--environment <name>', meaning).helpGroup(REQUIRED);

export const cloudFlags = () =>
  [
    new Option('--subscription <id>', 'the Azure subscription, where it cannot be discovered').helpGroup(CONNECTION),
    new Option('--cloud <name>', 'the Azure cloud, if it is a sovereign one')
      .choices(azureSettingsSchema.shape.cloud.unwrap().options)
      .helpGroup(CONNECTION),
    new Option('--endpoint <url>', "another Resource Manager URL than the cloud's").hideHelp(),
  ] as const;

/** For a command that takes its settings from the installed chart unless told otherwise. */
export const installationFlags = () =>
  [
    new Option('-g, --resource-group <name>', "this resource group, in place of the installed chart's classes"),
    ...cloudFlags(),
  ] as const;

/** The same, for a command that only reads. */
export const groupsFlags = () =>
  [
    new Option(
      '-g, --resource-group <name>',
      "this resource group, in place of the installed chart's classes; can be repeated",
    ).argParser(repeated),
    ...cloudFlags(),
  ] as const;

/** An unset shell variable must not read as every namespace. */
function notEmpty(text: string): string {
  if (!text) throw new InvalidArgumentError('It must not be empty.');
  return text;
}

/** Windows's `az` ends its output with a carriage return, which a shell's `$(…)` keeps. */
export function trimmed(text: string): string {
  return text.trim();
}

export function seconds(text: string): number {
  if (!/^\d+s?$/.test(text)) throw new InvalidArgumentError('Give a whole number of seconds.');
  return Number.parseInt(text);
}

export function count(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number, 1 or more.');
  return Number(text);
}

export function commaSeparated(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',')];
}

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function addresses(text: string, earlier: string[] = []): string[] {
  const given = text.split(',');
  if (!given.every(isIP)) throw new InvalidArgumentError('Give an IP address, such as 203.0.113.7.');
  return [...earlier, ...given];
}

export function tags(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ''] = /^([^=]+)=(.*)$/.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError('Give KEY=VALUE.');
  return { ...earlier, [key]: value };
}

const OWNER = /^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)\/([a-z0-9](?:[a-z0-9.-]{0,61}[a-z0-9])?)$/;

/** The ReservedIP that an argument names. `what` begins the error. */
export function ownerFrom(text: string, what: string): Namespaced {
  const [, namespace, name] = OWNER.exec(text) ?? [];
  if (!namespace || !name) throw new Error(`${what} must be NAMESPACE/NAME in lower case, such as shop/web.`);
  return { namespace, name };
}

/** The parser keeps only the last value of a flag, unless the flag's own parser collects them. */
export function refuseDroppedFlags(command: Command): void {
  const given = new Map<string, string>();
  for (const option of command.options) {
    // This runs after the parser's own listener, so the value is stored by now.
    command.on(`option:${option.name()}`, (value?: string) => {
      const name = option.attributeName();
      const [earlier, now] = [given.get(name), [option.long, value].join(' ').trim()];
      given.set(name, now);
      if (earlier === undefined || earlier === now || typeof command.getOptionValue(name) === 'object') return;
      command.error(`error: ${printable(earlier)} and ${printable(now)} were both given. Give only one.`);
    });
  }
}
