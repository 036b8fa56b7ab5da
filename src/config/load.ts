// Reads a configuration from a file or from an installed chart, and lays a command's flags over it.
import { parse } from 'yaml';
import { z } from 'zod';
import { messageOf } from '../api/finding.ts';
import { PROGRAM } from '../api/names.ts';
import { keyOf, type KubeObject } from '../api/object.ts';
import type { KubeClient } from '../kube/client.ts';
import { CONFIG_MAPS, resource } from '../kube/resources.ts';
import {
  azureClassSchema,
  type AzureConfig,
  azureConfigSchema,
  type AzureSettings,
  azureSettingsSchema,
  commandConfigSchemas,
  type Config,
  configSchemas,
  ENVIRONMENT_PURPOSE,
  providerSchema,
} from './schema.ts';

/** Throws an error with one line for each bad key. `source` names the text in it. */
export function parseConfig(text: string, source: string): Config {
  return checkConfig(parseYaml(text, source) ?? {}, source);
}

export function checkConfig(
  document: unknown,
  source: string,
  schemas: Record<Config['provider'], z.ZodType<Config>> = configSchemas,
): Config {
  const chosen = z.object({ provider: providerSchema }).safeParse(document);
  const result = chosen.success ? schemas[chosen.data.provider].safeParse(document) : chosen;
  if (result.success) return result.data;
  const lines = result.error.issues.flatMap(describeIssue).map((line) => `\n  ${line}`);
  throw new Error(`${source} is not a valid configuration:${lines.join('')}`);
}

function parseYaml(text: string, source: string): unknown {
  try {
    return parse(text, { merge: true });
  } catch (error) {
    throw new Error(`${source} is not valid YAML: ${messageOf(error)}`, { cause: error });
  }
}

function describeIssue(issue: z.core.$ZodIssue): string[] {
  const key = issue.path.join('.') || 'the file';
  switch (issue.code) {
    case 'unrecognized_keys':
      return issue.keys.map((name) => `${[...issue.path, name].join('.')}: ${adviceOn(name, issue.path)}`);
    case 'invalid_key':
      return issue.issues.map((cause) => `${key}: ${cause.message}`);
    default:
      return [`${key}: ${issue.message}`];
  }
}

/** A key that this provider does not know may be the other's. */
function adviceOn(key: string, [section]: PropertyKey[]): string {
  const [owner] =
    Object.entries(configSchemas).find(([, { shape }]) =>
      section === 'classes' ? Object.hasOwn(shape.classes.valueType.shape, key) : !section && Object.hasOwn(shape, key),
    ) ?? [];
  return owner
    ? `only for provider: ${owner}; set that, or remove the key`
    : 'unknown key; remove it or check its spelling';
}

const CLUSTER_ROLE_BINDINGS = resource<KubeObject & { subjects?: { namespace?: string }[] }>(
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding',
  'clusterrolebindings',
);

/**
 * Undefined if the chart is not installed. Any tenant can label a ConfigMap, and the configuration says where a
 * person's cloud token is sent. So only the namespace that the chart's ClusterRoleBinding names is believed.
 */
export async function readChartNamespace(kube: KubeClient): Promise<string | undefined> {
  return (await kube.get(CLUSTER_ROLE_BINDINGS, PROGRAM))?.subjects?.[0]?.namespace;
}

/** The configuration of the installed chart, or undefined if there is none. */
export async function readInstalledConfig(kube: KubeClient): Promise<Config | undefined> {
  const namespace = await readChartNamespace(kube);
  if (!namespace) return undefined;
  const maps = await kube.list(CONFIG_MAPS, { namespace, labelSelector: `app.kubernetes.io/name=${PROGRAM}` });
  const map = maps.find(({ data }) => data?.['config.yaml']);
  if (!map) return undefined;
  const source = `The ConfigMap ${keyOf(map)}`;
  return checkConfig(parseYaml(map.data!['config.yaml']!, source) ?? {}, source, commandConfigSchemas);
}

/** `context` is that of the cluster whose chart the configuration is from. Without it, flags made the configuration. */
export function requireEnvironment({ environment }: { environment?: string }, context?: string): string {
  if (environment !== undefined) return environment;
  const fix = context
    ? `The chart in the context ${context} has no environment. Upgrade it with the Helm value environment.`
    : 'Give --environment.';
  throw new Error(`${fix} ${ENVIRONMENT_PURPOSE}`);
}

export interface AzureFlags {
  resourceGroup?: string | string[];
  subscription?: string;
  cloud?: AzureSettings['cloud'];
  endpoint?: string;
  environment?: string;
}

/** Holds a flag to the rule of the setting that it stands for. */
export function checkFlag(flag: string, value: string | undefined, schema: z.ZodType): void {
  const [issue] = value === undefined ? [] : (schema.safeParse(value).error?.issues ?? []);
  if (issue) throw new Error(`${flag} ${issue.message}.`);
}

export function checkAzureFlags({ resourceGroup, subscription, endpoint, environment }: AzureFlags): void {
  checkFlag('--environment', environment, azureConfigSchema.shape.environment);
  for (const group of [resourceGroup].flat())
    checkFlag('--resource-group', group, azureClassSchema.shape.resourceGroup);
  checkFlag('--subscription', subscription, azureSettingsSchema.shape.subscriptionID);
  checkFlag('--endpoint', endpoint, azureSettingsSchema.shape.endpoint);
}

/** Undefined with neither an installed configuration nor a group. */
export function withAzureFlags(installed: Config | undefined, flags: AzureFlags): Config | undefined {
  checkAzureFlags(flags);
  const base = installed?.provider === 'azure' ? installed : undefined;
  if (!base && !flags.resourceGroup) return withoutAzure(installed, flags);
  return commandConfigSchemas.azure.parse({
    ...base,
    environment: flags.environment ?? base?.environment,
    azure: settingsWith(flags, base?.azure),
    classes: classesIn(flags.resourceGroup, base?.classes),
  });
}

/** For a command that reads a cluster with no chart, and so with no class. */
export function azureWithoutChart(flags: AzureFlags): AzureConfig {
  return { provider: 'azure', classes: {}, azure: azureSettingsSchema.parse(settingsWith(flags)) } as AzureConfig;
}

function settingsWith(flags: AzureFlags, settings: Partial<AzureSettings> = {}): Partial<AzureSettings> {
  const { subscription = settings.subscriptionID, cloud = settings.cloud, endpoint = settings.endpoint } = flags;
  return { ...settings, subscriptionID: subscription, cloud, endpoint };
}

/** Those that have the groups. A group that none has gets a class: default if it is alone, or else a numbered one. */
function classesIn(given: AzureFlags['resourceGroup'], all: AzureConfig['classes'] = {}): object {
  if (!given) return all;
  const groups = [given].flat();
  const classes = groups.flatMap((resourceGroup, index): [string, object][] => {
    const found = Object.entries(all).filter(
      ([, it]) => it.resourceGroup.toLowerCase() === resourceGroup.toLowerCase(),
    );
    return found.length > 0 ? found : [[groups.length === 1 ? 'default' : `group-${index + 1}`, { resourceGroup }]];
  });
  return Object.fromEntries(classes);
}

function withoutAzure(installed: Config | undefined, { environment }: AzureFlags): Config | undefined {
  if (!installed || environment === undefined) return installed;
  throw new Error(
    `Leave out --environment: addresses have one only on Azure, and this chart uses ${installed.provider}.`,
  );
}
