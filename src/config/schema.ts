// The operator's configuration and the chart's values. The values schema and the reference are generated from this file.
import { isIP } from 'node:net';
import { z } from 'zod';
import { parseRange } from '../api/address.ts';
import { MAX_CLASS_TAGS, PROGRAM } from '../api/names.ts';
import {
  GROUP_NAME_PATTERN,
  RESERVED_TAG_KEY,
  RESERVED_TAG_MESSAGE,
  TAG_KEY,
  TAG_KEY_MESSAGE,
  tagValue,
} from '../api/schema.ts';

const GUID = '[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}';

export const guid = z.string().regex(new RegExp(`^${GUID}$`), 'must be a GUID');
const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;
const DNS_LABEL_MESSAGE = 'must be lower-case letters, digits and dashes';
const dnsLabel = z.string().regex(DNS_LABEL, DNS_LABEL_MESSAGE);
const port = z.int().min(1).max(65535);
const httpsOrigin = z.string().regex(/^https:\/\/[^/\s?#@]+\/?$/, 'must look like https://host:port, with no path');
const groupName = z
  .string({ error: 'must be the name of a resource group, which `reserved-ip setup` makes' })
  .regex(GROUP_NAME_PATTERN, 'must be the name of a resource group, not its id: ASCII letters, digits and _ . ( ) -');

function resourceID(type: string): z.ZodString {
  const pattern = new RegExp(`^/subscriptions/${GUID}/resourceGroups/[^/]+/providers/${type}/[^/]+$`, 'i');
  return z
    .string()
    .refine((id) => pattern.test(id), `must look like /subscriptions/ID/resourceGroups/GROUP/providers/${type}/NAME`);
}

const common = {
  resyncSeconds: z.int().min(1).max(86_400).default(300).describe('How often each class is checked for drift.'),
  logLevel: z
    .enum(['debug', 'info', 'warn', 'error'])
    .default('info')
    .describe('The least severe level that is logged.'),
  bindAddress: z
    .string()
    .refine((address) => isIP(address) !== 0, 'must be an IP address of this machine; leave it out to listen on all')
    .optional()
    .describe('The address that both ports listen on. Unset means all.'),
  webhook: z
    .strictObject({
      port: port.default(9443).describe("The admission webhook's HTTPS port."),
      url: httpsOrigin
        .optional()
        .describe(
          "The webhook's `https://host:port`, for an operator outside the cluster. Unset means the chart's Service.",
        ),
    })
    .prefault({}),
  metrics: z
    .strictObject({ port: port.default(8080).describe('The port of `/metrics`, `/healthz` and `/readyz`.') })
    .prefault({}),
  leaderElection: z
    .strictObject({
      leaseSeconds: z
        .int()
        .min(3)
        .max(3600)
        .default(15)
        .describe('How long after a leader dies another replica takes over.'),
    })
    .prefault({}),
  installation: z
    .strictObject({
      name: dnsLabel.default(PROGRAM).describe('Names the Lease, the Secret and the webhook. The chart sets it.'),
      namespace: dnsLabel.default(PROGRAM).describe('Where the Lease and the Secret are. The chart sets it.'),
    })
    .prefault({}),
};

const namespaces = z.array(dnsLabel).optional().describe('The namespaces that may use the class. Unset means all.');

const maxRetainedPerNamespace = z
  .int()
  .min(1)
  .default(10)
  .describe(
    'A namespace gets no new address from the class while this cluster has this many of its addresses, in any class, that have no ReservedIP.',
  );

function classesOf<Class extends z.ZodType>(schema: Class): z.ZodRecord<typeof dnsLabel, Class> {
  const error = 'needs at least one class, such as `default`';
  return z
    .record(dnsLabel, schema, { error: (issue) => (issue.code === 'invalid_type' ? error : undefined) })
    .refine((classes) => Object.keys(classes).length > 0, error);
}

const tagKey = z
  .string()
  .max(512, TAG_KEY_MESSAGE)
  .regex(new RegExp(TAG_KEY), TAG_KEY_MESSAGE)
  .refine((key) => !new RegExp(RESERVED_TAG_KEY, 'i').test(key), RESERVED_TAG_MESSAGE);

export const azureClassSchema = z
  .strictObject({
    namespaces,
    maxRetainedPerNamespace,
    resourceGroup: groupName.describe(
      "The resource group that has the addresses, in the cluster's subscription. The operator never creates it. Never a node resource group.",
    ),
    role: z
      .string()
      .regex(
        new RegExp(`^(NetworkContributor|None|(/.+/)?${GUID})$`),
        'must be NetworkContributor, None, or the id of a role definition',
      )
      .default('NetworkContributor')
      .describe(
        "The role that the cluster's identity is assigned on the resource group: `NetworkContributor`, a role definition id, or `None`.",
      ),
    create: z
      .boolean()
      .default(true)
      .describe(
        'Whether the operator may create IPs. With `false`, a ReservedIP gets only an IP that is already its own.',
      ),
    lock: z.boolean().default(true).describe('Whether each retained IP gets a CanNotDelete lock.'),
    nameTemplate: z
      .string()
      .regex(
        /^([A-Za-z0-9]|\{name\}|\{namespace\})([A-Za-z0-9_.-]|\{name\}|\{namespace\})*$/,
        'can hold letters, digits, _ . - and the placeholders {namespace} and {name}',
      )
      .regex(/\{name\}/, 'must hold {name}')
      .regex(/[^.-]$/, 'cannot end in . or -')
      .default('{namespace}_{name}')
      .describe(
        'The name of a new IP, shortened with a hash past 80 characters. Environments that share a resource group need different ones.',
      ),
    tags: z
      .record(tagKey, tagValue)
      .refine((tags) => Object.keys(tags).length <= MAX_CLASS_TAGS, `can have at most ${MAX_CLASS_TAGS} tags`)
      .refine(
        (tags) => new Set(Object.keys(tags).map((key) => key.toLowerCase())).size === Object.keys(tags).length,
        'has two keys that differ only in letter case, which Azure treats as one',
      )
      .optional()
      .describe('Tags for every IP of the class, as a tag policy may demand.'),
    prefixID: resourceID('Microsoft.Network/publicIPPrefixes')
      .optional()
      .describe('A public IP prefix from which new addresses are drawn.'),
    ddosProtection: z
      .enum(['Inherited', 'Enabled', 'Disabled'])
      .optional()
      .describe(
        'The DDoS protection of every IP of the class. `Inherited` follows the virtual network. `Enabled` without a plan is billed for each IP, at about fifty times its price. Unset leaves each IP as it is.',
      ),
    ddosPlanID: resourceID('Microsoft.Network/ddosProtectionPlans')
      .optional()
      .describe(
        'The DDoS protection plan that covers the IPs. Needs `ddosProtection: Enabled`. Unset leaves each IP its plan.',
      ),
  })
  .refine(({ ddosProtection, ddosPlanID }) => !ddosPlanID || ddosProtection === 'Enabled', {
    path: ['ddosPlanID'],
    error: 'needs ddosProtection: Enabled, the only mode in which Azure takes a plan',
  })
  // The same rule for Helm, which then refuses the values before any Pod does.
  .meta({
    dependencies: {
      ddosPlanID: { required: ['ddosProtection'], properties: { ddosProtection: { const: 'Enabled' } } },
    },
  });

export const azureSettingsSchema = z.strictObject({
  cloud: z
    .enum(['AzurePublicCloud', 'AzureUSGovernmentCloud', 'AzureChinaCloud'])
    .default('AzurePublicCloud')
    .describe('The Azure cloud.'),
  endpoint: httpsOrigin.optional().describe("Overrides the cloud's Resource Manager URL."),
  subscriptionID: guid.optional().describe("Discovered from a Node's providerID."),
  location: z.string().min(1).optional().describe("Discovered from a Node's region label."),
  nodeResourceGroup: groupName.optional().describe("Discovered from a Node's providerID."),
  clusterID: resourceID('Microsoft.ContainerService/managedClusters')
    .optional()
    .describe("Discovered from the node resource group's `managedBy`."),
  principalID: guid
    .optional()
    .describe(
      "The object id of the control plane's identity. Discovered, unless the cluster uses a service principal.",
    ),
  setLoadBalancerIP: z
    .boolean()
    .default(true)
    .describe('Whether a binding sets `spec.loadBalancerIP`. Turn it off for add-ons that allow only annotations.'),
});

/** Ends each error about a missing environment. The chart and the Terraform module say the same. */
export const ENVIRONMENT_PURPOSE =
  'It is a name such as production, which all the clusters that are to have the same addresses share. It keeps any other cluster, such as staging, from taking them while those are down.';

export const azureConfigSchema = z.strictObject({
  provider: z.literal('azure').default('azure'),
  environment: z
    .string({ error: (issue) => (issue.input ? undefined : `is required. ${ENVIRONMENT_PURPOSE}`) })
    .regex(DNS_LABEL, DNS_LABEL_MESSAGE)
    .describe(
      'Required on Azure: a name such as `production`, the same for every cluster that is to have the same addresses. Only those clusters can use or inherit them.',
    ),
  ...common,
  azure: azureSettingsSchema.prefault({}),
  classes: classesOf(azureClassSchema),
});

const RANGE_MESSAGE =
  'must be an address, a CIDR such as 192.168.1.32/28, or a range from low to high such as 192.168.1.40-192.168.1.49';
const RANGES_MESSAGE = 'must list the ranges that may be reserved, such as [192.168.1.40-192.168.1.49]';

export const metallbClassSchema = z.strictObject({
  namespaces,
  maxRetainedPerNamespace,
  addresses: z
    .array(
      z.string({ error: RANGE_MESSAGE }).refine((range) => !!parseRange(range), RANGE_MESSAGE),
      { error: RANGES_MESSAGE },
    )
    .min(1, RANGES_MESSAGE)
    .describe(
      "The addresses, CIDRs and `first-last` ranges that may be reserved. Keep them out of DHCP and of MetalLB's other pools.",
    ),
  advertise: z
    .enum(['L2', 'None'], { error: 'must be L2, or None if you advertise the addresses yourself, as with BGP' })
    .default('L2')
    .describe(
      '`L2` makes an L2Advertisement for the class. With `None` you advertise its pools yourself, as with BGP.',
    ),
});

export const metallbSettingsSchema = z.strictObject({
  namespace: dnsLabel.default('metallb-system').describe('The namespace that MetalLB runs in.'),
});

const metallbConfigSchema = z.strictObject({
  provider: z.literal('metallb'),
  ...common,
  metallb: metallbSettingsSchema.prefault({}),
  classes: classesOf(metallbClassSchema),
});

export const providerSchema = z
  .enum(['azure', 'metallb'], { error: 'must be azure or metallb' })
  .default('azure')
  .describe('`azure` or `metallb`. One for each cluster.');

export const configSchemas = { azure: azureConfigSchema, metallb: metallbConfigSchema };

/**
 * What a command may have to work with. Flags that stand in for a cluster need not name an environment, and an earlier
 * chart did not ask for one. Whatever writes an owner or a holder gets the name from `requireEnvironment`.
 */
export const commandConfigSchemas = { ...configSchemas, azure: azureConfigSchema.partial({ environment: true }) };

export type AzureClass = z.output<typeof azureClassSchema>;
export type AzureSettings = z.output<typeof azureSettingsSchema>;
export type AzureConfig = z.output<typeof commandConfigSchemas.azure>;
export type MetalLBConfig = z.output<typeof metallbConfigSchema>;
export type Config = AzureConfig | MetalLBConfig;

export const anyObject = z.record(z.string(), z.unknown());
const stringMap = z.record(z.string(), z.string());

/** The values that shape the chart's objects. The others go into the operator's configuration. */
export const chartValuesSchema = z.strictObject({
  image: z.strictObject({
    repository: z.string().describe('Required: no image is published, so build one from the Dockerfile.'),
    tag: z.string().describe("Empty means the chart's appVersion."),
    digest: z.string().describe('A `sha256:` digest, which wins over the tag.'),
    pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']).describe("The container's pull policy."),
  }),
  imagePullSecrets: z.array(z.strictObject({ name: z.string() })).describe('Secrets for a private registry.'),
  replicas: z.int().min(1).describe('One leads; all serve the webhook.'),
  resources: anyObject.describe("The container's requests and limits."),
  crds: z.strictObject({ install: z.boolean().describe('Whether the chart installs and upgrades the CRD.') }),
  serviceMonitor: z.strictObject({
    enabled: z.boolean().describe("Whether to add a ServiceMonitor. Needs the Prometheus Operator's CRDs."),
    interval: z
      .string()
      .regex(/^(\d+[hms])+$/)
      .describe('The time between scrapes, such as `30s`.'),
    labels: stringMap.describe('The labels by which your Prometheus selects ServiceMonitors.'),
  }),
  prometheusRule: z.strictObject({
    enabled: z.boolean().describe("Whether to add the alerts. Needs the Prometheus Operator's CRDs."),
    labels: stringMap.describe('The labels by which your Prometheus selects PrometheusRules.'),
  }),
  networkPolicy: z.strictObject({
    enabled: z.boolean().describe('Whether to add a NetworkPolicy. It always leaves the webhook open.'),
    metricsFrom: z.array(anyObject).describe('The peers that may reach the metrics port. Empty means all.'),
    egress: z
      .array(anyObject)
      .min(1)
      .describe('Egress rules, which must allow DNS, the API server and, on Azure, its endpoints. `[{}]` allows all.'),
  }),
  extraEnv: z
    .array(anyObject)
    .describe('More variables for the container, such as `HTTPS_PROXY` or `NODE_EXTRA_CA_CERTS`.'),
  extraVolumes: z.array(anyObject).describe("More volumes, such as one with a proxy's CA."),
  extraVolumeMounts: z.array(anyObject).describe('Where the container mounts them.'),
  podLabels: stringMap.describe('More labels for the Pods.'),
  podAnnotations: stringMap.describe('More annotations for the Pods.'),
  priorityClassName: z.string().describe("The Pods' priority class."),
  nodeSelector: stringMap.describe("The Pods' node selector."),
  tolerations: z.array(anyObject).describe("The Pods' tolerations."),
  affinity: anyObject.describe("The Pods' affinity."),
  global: anyObject.optional().describe('Unused. Helm sets it on a subchart.'),
});

export const azureValuesSchema = azureSettingsSchema.extend({
  clientID: guid.optional().describe("The client id of the operator's managed identity, for workload identity."),
  tenantID: guid.optional().describe("That identity's tenant, if it is not the cluster's."),
  credentialsSecret: z
    .string()
    .optional()
    .describe('In place of `clientID`: a Secret with `AZURE_TENANT_ID`, `AZURE_CLIENT_ID` and `AZURE_CLIENT_SECRET`.'),
});
