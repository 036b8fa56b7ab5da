import { readFileSync } from 'node:fs';
import type { Command, Option } from 'commander';
import { parse } from 'yaml';
import type { Reason, Severity } from '../../src/api/finding.ts';
import { reasons } from '../../src/api/reasons.ts';
import '../../src/azure/arm/pipeline.ts';
import { SETTINGS, type Timing } from '../../src/azure/ip/settings.ts';
import { doctorReasons } from '../../src/commands/doctor/reasons.ts';
import { azureReasons } from '../../src/azure/reasons.ts';
import { connectionOptionsOf, isRequired, ownOptionsOf, synopsisOf } from '../../src/commands/help.ts';
import { buildProgram } from '../../src/commands/program.ts';
import {
  azureClassSchema,
  azureConfigSchema,
  azureValuesSchema,
  chartValuesSchema,
  metallbClassSchema,
  metallbSettingsSchema,
  providerSchema,
} from '../../src/config/schema.ts';
import { metallbReasons } from '../../src/metallb/reasons.ts';
import { registry } from '../../src/runtime/telemetry.ts';
import { causesTable } from './causes.ts';
import { reservedIPSchema } from './crd.ts';
import { jsonSchemaOf } from './json-schema.ts';
import { code, fieldTable, page, table } from './markdown.ts';

export function referencePage(): string {
  return page(
    'Reference',
    'the schemas, commands and metrics in src/, and scripts/generate/reference.ts',
    'This page lists every field of a [ReservedIP](#reservedip), every value of the [configuration](#configuration), every flag of the [commands](#commands), and every [metric](#metrics).',
    ...[reservedIPSection(), configurationSection(), commandsSection(), metricsSection()].flat(),
  );
}

const TIMINGS: Record<Timing, string> = {
  fixed: 'At creation. A difference is reported as `FixedSettingDiffers`.',
  initial: 'At creation. An IP that exists may differ.',
  changeable: 'At creation, and whenever it differs.',
  deferred: 'Once the address is `Ready`, and whenever it differs. Until then the reason is `SettingPending`.',
};

function reservedIPSection(): string[] {
  const { spec, status } = reservedIPSchema.properties!;
  return [
    '## ReservedIP',
    'A ReservedIP is a namespaced object in `reservedip.io/v1alpha1`, with the short name `rip`. Its name has at most 63 characters, and `spec` may be left out. [Concepts](start/concepts.md) says how to claim one.',
    '### Spec',
    fieldTable(spec!),
    'The tag keys `service`, `k8s-azure-*`, `kubernetes-*` and `reservedip-*` are refused in any letter case. Removing a tag from the spec leaves it on the IP.',
    '### Settings of the IP',
    'A field that is unset leaves the IP as it is, and so does an update for everything that is not listed here.',
    table(
      ['Field', 'In Azure', 'When it is written'],
      SETTINGS.map(({ field, property, timing }) => [code(field), code(property), TIMINGS[timing]]),
    ),
    '### Status',
    fieldTable(status!),
    '### Conditions',
    table(
      ['Condition', 'True when'],
      [
        [
          '`Ready`',
          'The address exists and this cluster has its role assignment. It needs no Service, and is true on a standby cluster.',
        ],
        ['`Active`', 'This cluster has the address. Only then is a Service bound.'],
        [
          '`Bound`',
          'Every claiming Service shows the address, and the provider confirms it. With `spec.outbound`, `Outbound` must be true as well.',
        ],
        [
          '`Outbound`',
          "The cluster's traffic leaves from the address. `Unknown` where that cannot be seen. Absent unless it is true or `spec.outbound` is.",
        ],
        ['`Protected`', 'A delete lock covers the IP. Absent under `Delete`, with `lock: false`, and on MetalLB.'],
        ['`Reconciling`', 'Work is under way, or waits for something that ends by itself. Absent otherwise.'],
        ['`Stalled`', 'A person must act. Absent otherwise.'],
      ],
    ),
    '[Reasons](reasons.md) lists every reason with its fix.',
    '### Annotations',
    table(
      ['Annotation', 'Written by', 'Meaning'],
      [
        [
          '`reservedip.io/address`',
          'the operator',
          'A copy of the address that survives a restore from backup. While it is there, no other address is accepted.',
        ],
        [
          '`reservedip.io/reconcile-at`',
          'you',
          'Any new value makes the operator read the address afresh, without waiting for a resync.',
        ],
      ],
    ),
    '### Deleting',
    'Under `Retain` the object goes at once, and the address stays for the next ReservedIP of that namespace and name. Under `Delete` a finalizer holds the object until nothing uses the address, and then the address is deleted. A cluster that stands by or is of another environment deletes nothing, nor does an object whose class is gone.',
  ];
}

function configurationSection(): string[] {
  const defaults: unknown = parse(
    readFileSync(new URL('../../charts/reserved-ip/values.yaml', import.meta.url), 'utf8'),
  );
  const common = azureConfigSchema.omit({ azure: true, classes: true }).extend({ provider: providerSchema });
  return [
    '## Configuration',
    'You set these as Helm values. The chart renders those of the operator into the ConfigMap `reserved-ip`, under `config.yaml`. With that file, a kubeconfig and credentials, `reserved-ip run --config FILE` also works outside the cluster. An unknown key is an error.',
    '### The operator',
    fieldTable(jsonSchemaOf(common), '', defaults),
    '### Azure',
    fieldTable(jsonSchemaOf(azureValuesSchema), 'azure.'),
    "`clientID`, `tenantID` and `credentialsSecret` are the chart's alone. The operator reads `AZURE_TENANT_ID`, `AZURE_CLIENT_ID`, and either `AZURE_FEDERATED_TOKEN_FILE` or `AZURE_CLIENT_SECRET`.",
    'A class says where addresses are kept. At least one is needed, and a ReservedIP that names none uses `default`. Editing a class does not move the addresses that exist, and a rebuilt cluster finds them under any `nameTemplate`. It does not use one in another group than the class then has, so such an address reports `ReservedOutsideClass`.',
    fieldTable(jsonSchemaOf(azureClassSchema), 'classes.N.'),
    '### MetalLB',
    fieldTable(jsonSchemaOf(metallbSettingsSchema), 'metallb.'),
    fieldTable(jsonSchemaOf(metallbClassSchema), 'classes.N.'),
    "### The chart's objects",
    fieldTable(jsonSchemaOf(chartValuesSchema), '', defaults),
  ];
}

const KINDS: Record<Severity, string> = {
  good: 'fine',
  retry: 'retried',
  wait: 'waits',
  forbidden: 'waits, then needs you',
  stalled: 'needs you',
};

export function reasonsPage(): string {
  const tableOf = (list: Record<string, Reason>): string =>
    table(
      ['Reason', 'Kind', 'Meaning', 'Fix'],
      Object.values(list)
        .toSorted((a, b) => a.reason.localeCompare(b.reason, 'en'))
        .map(({ reason, severity, meaning, fix = '' }) => [code(reason), KINDS[severity], meaning, fix]),
    );
  return page(
    'Reasons',
    'the files named reasons.ts',
    "A reason appears in a ReservedIP's conditions, in the Service's condition `reservedip.io/Bound`, and in events. Its message holds the names and commands for your case.",
    'A ReservedIP is `Stalled` when its address cannot be used until you act. Trouble with a Service never stalls it, and a refused change to a good address, such as a taken DNS label, leaves it `Ready` and `Reconciling`. A refused right stalls it only after ten minutes, since a new right can take that long to work. What was refused is tried again less and less often, down to once in three resyncs. After a fix, change the annotation `reservedip.io/reconcile-at` to have it tried at once.',
    ...[
      '## Every provider',
      tableOf(reasons),
      '## Azure',
      tableOf(azureReasons),
      '## MetalLB',
      tableOf(metallbReasons),
      '## Only from doctor',
      "`doctor` reports the reasons above and these. A warning of Azure's cloud provider that it cannot explain keeps the reason of its event.",
      tableOf(doctorReasons),
      '## The state of an address',
      '`doctor` and `list` give each address a state, and with `-o json` one of these as its `cause`.',
      causesTable(),
    ],
  );
}

function metricsSection(): string[] {
  const metrics = registry.getMetricsAsArray() as unknown as {
    name: string;
    type: string;
    help: string;
    labelNames: string[];
  }[];
  return [
    '## Metrics',
    'Each replica serves these at `/metrics`, with the usual `process_*` and `nodejs_*` beside them. [Monitoring](operate/monitoring.md#alerts) has the alerts.',
    table(
      ['Metric', 'Type', 'Labels', 'Meaning'],
      metrics.map(({ name, type, help, labelNames }) => [code(name), type, labelNames.map(code).join(', '), help]),
    ),
  ];
}

function commandsSection(): string[] {
  const defaultOf = ({ defaultValue }: Option): string =>
    defaultValue === undefined ? '' : code(JSON.stringify(defaultValue));
  const tableOf = (options: Option[]): string =>
    table(
      ['Flag', 'Default', 'Meaning'],
      options.map((option) => [
        code(option.flags),
        isRequired(option) ? 'required' : defaultOf(option),
        option.description + (option.argChoices ? `: ${option.argChoices.map(code).join(', ')}` : ''),
      ]),
    );
  const sectionOf = (command: Command): string[] => [
    `### ${command.name()}`,
    code(`reserved-ip ${command.name()} ${synopsisOf(command)}`),
    command.description(),
    ...command.registeredArguments.map((argument) => `The argument is ${argument.description}.`),
    tableOf(ownOptionsOf(command)),
    `Its connection options are ${connectionOptionsOf(command)
      .map(({ long }) => code(long!))
      .join(', ')}.`,
  ];
  const program = buildProgram();
  const groups = Map.groupBy(
    program.commands.filter((it) => it.helpGroup()),
    (it) => it.helpGroup(),
  );
  const links = (commands: Command[]): string => commands.map((it) => `[${it.name()}](#${it.name()})`).join(', ');
  return [
    '## Commands',
    'The program is installed as `reserved-ip`, and as the plugin `kubectl reservedip`. [The rules for the commands](rules/commands.md#every-command) say where it finds its settings and credentials.',
    [...groups].map(([heading, commands]) => `- ${heading} ${links(commands)}`).join('\n'),
    '### Connection options',
    'These follow the name of the command, and mean the same in each command that has them.',
    tableOf(connectionOptionsOf(program)),
    ...[...groups.values()].flat().flatMap(sectionOf),
  ];
}
