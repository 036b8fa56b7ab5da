import { z } from 'zod';
import {
  MAX_NAMED_SERVICES,
  MAX_RESERVATION_TAGS,
  MAX_SELECTOR_CHARACTERS,
  MAX_SERVICES_IN_STATUS,
  MAX_TAG_CHARACTERS,
} from './names.ts';

/** Ours and the cloud provider's. With one of the latter, the cloud provider may delete the IP. */
export const RESERVED_TAG_KEY = '^(service$|k8s-azure-|kubernetes-|reservedip-)';
export const RESERVED_TAG_MESSAGE = 'the tag keys service, k8s-azure-*, kubernetes-* and reservedip-* are reserved';
export const TAG_KEY = String.raw`^[^<>%&\\?/\s]([^<>%&\\?/]*[^<>%&\\?/\s])?$`;
export const TAG_KEY_MESSAGE = 'a tag key has 1 to 512 characters, none of < > % & \\ ? / and no space at either end';

export const IP_NAME_PATTERN = /^[A-Za-z0-9]([A-Za-z0-9_.-]{0,78}[A-Za-z0-9_])?$/;
export const GROUP_NAME_PATTERN = /^[A-Za-z0-9_.()-]{0,89}[A-Za-z0-9_()-]$/;

export const tagValue = z.string().max(256);

interface Spec {
  ipFamily: string;
  outbound?: boolean;
  azure: { dnsLabel?: string; zones?: string[]; sku?: string; routingPreference?: string };
}

/** What a field of `spec.azure` needs once it is set: in CEL for the API server, and as a function for `plan`. */
interface AzureRule {
  field: 'dnsLabelScope' | 'reverseFqdn' | 'routingPreference' | 'sku';
  rule: string;
  isMet: (spec: Spec) => boolean;
  message: string;
}

const hasLabel = { rule: 'has(self.azure.dnsLabel)', isMet: ({ azure }: Spec) => azure.dnsLabel !== undefined };
const isIPv4 = { rule: "self.ipFamily == 'IPv4'", isMet: ({ ipFamily }: Spec) => ipFamily === 'IPv4' };

export const AZURE_RULES: AzureRule[] = [
  { field: 'dnsLabelScope', ...hasLabel, message: 'needs azure.dnsLabel, the label that it is the scope of' },
  {
    field: 'reverseFqdn',
    ...hasLabel,
    message: 'needs azure.dnsLabel, because Azure gives a reverse name only to an IP with a DNS label',
  },
  { field: 'reverseFqdn', ...isIPv4, message: 'needs IPv4, because Azure has no reverse DNS for IPv6' },
  { field: 'routingPreference', ...isIPv4, message: 'needs IPv4, because Azure does not offer it for IPv6' },
  {
    field: 'routingPreference',
    rule: '!has(self.azure.zones) || size(self.azure.zones) > 1',
    isMet: ({ azure }) => azure.zones?.length !== 1,
    message: 'needs a zone-redundant address, so leave out azure.zones',
  },
  {
    field: 'sku',
    rule: "self.azure.sku == 'Standard' || (has(self.outbound) && self.outbound)",
    isMet: ({ azure, outbound }) => azure.sku === 'Standard' || !!outbound,
    message: 'StandardV2 needs outbound: true, because only a NAT gateway can use such an address',
  },
  {
    field: 'sku',
    rule: "self.azure.sku == 'Standard' || (!has(self.azure.routingPreference) && (!has(self.azure.zones) || size(self.azure.zones) > 1))",
    isMet: ({ azure }) => azure.sku === 'Standard' || (!azure.routingPreference && azure.zones?.length !== 1),
    message: 'StandardV2 is always zone-redundant and has no routing preference, so leave those fields out',
  },
];

// The one source of the CRD, the TypeScript types and the reference page: see scripts/generate.ts.

interface Rule {
  rule: string;
  message: string;
}

const validations = (...rules: Rule[]): Record<string, Rule[]> => ({ 'x-kubernetes-validations': rules });

/**
 * Stated on `spec`, because a rule on the field itself misses adding and removing it. CEL's optional
 * access would be shorter, but the API server cannot bound the cost of comparing optionals.
 */
function immutable(path: string): Rule {
  const keys = path.split('.');
  const isSet = (root: string): string =>
    keys.map((_, at) => `has(${root}.${keys.slice(0, at + 1).join('.')})`).join(' && ');
  return {
    rule: `${isSet('oldSelf')} ? ${isSet('self')} && self.${path} == oldSelf.${path} : !(${isSet('self')})`,
    message: `${path} is immutable`,
  };
}

export const tooLong = (most: number): string => `the keys and values can have at most ${most} characters in all`;
const charactersIn = (map: string): string => `${map}.map(key, size(key) + size(${map}[key])).sum()`;

const labelValue = z.string().max(63);

const labelRequirement = z
  .object({
    key: z.string().min(1).max(317).describe('A label key.'),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How the label is tested.'),
    values: z.array(labelValue).max(64).optional().describe('The values for In and NotIn.'),
  })
  .meta(
    validations({
      rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
      message: 'In and NotIn need values; Exists and DoesNotExist take none',
    }),
  );

const labelSelector = z.object({
  matchLabels: z.record(z.string(), labelValue).optional().meta({
    description: 'Labels that the Service must have.',
    maxProperties: 64,
  }),
  matchExpressions: z.array(labelRequirement).max(64).optional().describe('Tests that the labels must all pass.'),
});

/** A value counts with a comma, so that empty ones count too. */
const selectorFits: Rule = {
  rule: `(has(self.matchLabels) ? ${charactersIn('self.matchLabels')} : 0) + (has(self.matchExpressions) ? self.matchExpressions.map(test, size(test.key) + (has(test.values) ? test.values.map(value, size(value) + 1).sum() : 0)).sum() : 0) <= ${MAX_SELECTOR_CHARACTERS}`,
  message: tooLong(MAX_SELECTOR_CHARACTERS),
};

const azureSpec = z.object({
  name: z
    .string()
    .max(80)
    .regex(IP_NAME_PATTERN)
    .optional()
    .describe(
      "The name of an imported public IP in the class's resource group. With it, no IP is ever created. Immutable.",
    ),
  sku: z
    .enum(['Standard', 'StandardV2'])
    .optional()
    .describe('Unset gives Standard. StandardV2 is for a NAT gateway of that SKU, and needs outbound. Immutable.'),
  dnsLabel: z
    .string()
    .regex(/^[a-z][a-z0-9-]{1,61}[a-z0-9]$/)
    .optional()
    .describe('The first label of the DNS name that Azure gives the address. Unset leaves it as it is.'),
  dnsLabelScope: z
    .enum(['TenantReuse', 'SubscriptionReuse', 'ResourceGroupReuse', 'NoReuse'])
    .optional()
    .describe(
      'Puts a hash into the DNS name, so that nobody outside this scope can get the name later. Needs dnsLabel. Immutable.',
    ),
  reverseFqdn: z
    .string()
    .max(254)
    .regex(/^(([A-Za-z0-9_-]{1,63}\.)+[A-Za-z0-9-]{1,63}\.?)?$/, 'must be a DNS name, such as mail.example.com')
    .optional()
    .describe(
      'The name that a reverse lookup of the address gives. It must already resolve to the address. Needs dnsLabel and IPv4. Unset leaves it as it is, and an empty string removes it.',
    ),
  routingPreference: z
    .enum(['Internet'])
    .optional()
    .describe(
      "Routes traffic over the public internet instead of Microsoft's network. Needs a zone-redundant IPv4 address. Immutable.",
    ),
  tags: z
    .record(z.string(), tagValue)
    .optional()
    .meta({
      description: "Tags to set on the IP. Other tags stay, and the class's tags win.",
      maxProperties: MAX_RESERVATION_TAGS,
      ...validations(
        { rule: `self.all(key, !key.matches(r'(?i)${RESERVED_TAG_KEY}'))`, message: RESERVED_TAG_MESSAGE },
        { rule: `self.all(key, size(key) <= 512 && key.matches(r'${TAG_KEY}'))`, message: TAG_KEY_MESSAGE },
        { rule: `${charactersIn('self')} <= ${MAX_TAG_CHARACTERS}`, message: tooLong(MAX_TAG_CHARACTERS) },
      ),
    }),
  idleTimeoutMinutes: z
    .int()
    .min(4)
    .max(30)
    .optional()
    .describe('How long an idle TCP connection stays open. Unset leaves it as it is.'),
  zones: z
    .array(z.enum(['1', '2', '3']))
    .min(1)
    .max(3)
    .optional()
    .meta({
      description: 'Availability zones, used at creation. Unset gives a zone-redundant address. Immutable.',
      'x-kubernetes-list-type': 'set',
    }),
});

export const REPEATED_MESSAGE = 'has a value twice';

/** A DNS label. Kubernetes is dropping its rule that the first character is a letter. */
const SERVICE_NAME = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/;

export const specSchema = z
  .object({
    className: z
      .string()
      .min(1)
      .max(63)
      .default('default')
      .describe("A class of the operator's configuration. Immutable."),
    ipFamily: z.enum(['IPv4', 'IPv6']).default('IPv4').describe('The family of the address. Immutable.'),
    address: z
      .string()
      .max(45)
      .optional()
      .meta({
        description:
          "The ReservedIP must have this address, and no other is ever made. Can be set once. On Azure it is an assertion, or a request from the class's prefix. Required on MetalLB.",
        ...validations({ rule: 'isIP(self)', message: 'must be one IP address, with no prefix length' }),
      }),
    reclaimPolicy: z
      .enum(['Retain', 'Delete'])
      .default('Retain')
      .describe(
        'Retain keeps the address when this object is deleted. Delete gives it up for good, once nothing uses it.',
      ),
    outbound: z
      .boolean()
      .optional()
      .describe(
        "The cluster's traffic must leave from this address. The operator checks that, and never changes the cluster.",
      ),
    // The list is atomic. In a set, a server-side apply could not take out a name that `adopt` had also written.
    serviceNames: z
      .array(z.string().max(63).regex(SERVICE_NAME))
      .max(MAX_NAMED_SERVICES)
      .optional()
      .meta({
        description: 'Services of this namespace that are to be served on the address. To be named is to claim it.',
        ...validations({ rule: 'self.all(name, self.exists_one(other, other == name))', message: REPEATED_MESSAGE }),
      }),
    allowedServices: labelSelector.optional().meta({
      description: 'Limits which Services may claim the address. Unset allows all in the namespace.',
      ...validations(selectorFits),
    }),
    azure: azureSpec.optional().describe('Settings of the Azure public IP.'),
  })
  .meta({
    description: 'The address that is wanted.',
    ...validations(
      ...[
        'className',
        'ipFamily',
        'azure.name',
        'azure.sku',
        'azure.zones',
        'azure.dnsLabelScope',
        'azure.routingPreference',
      ].map(immutable),
      {
        rule: '!has(oldSelf.address) || (has(self.address) && self.address == oldSelf.address)',
        message: 'address can be set only once',
      },
      {
        rule: "!has(self.address) || self.address.contains(':') == (self.ipFamily == 'IPv6')",
        message: 'address must be of the family in ipFamily, which defaults to IPv4',
      },
      ...AZURE_RULES.map(({ field, rule, message }) => ({
        rule: `!has(self.azure) || !has(self.azure.${field}) || ${rule}`,
        message: `azure.${field} ${message}`,
      })),
    ),
  });

const time = z.string().meta({ format: 'date-time' });
const reason = z.string().describe('The cause, in one CamelCase word.');
const message = z.string().describe('The cause and the next step, for a person.');

export const conditionSchema = z.object({
  type: z.string().describe('Ready, Active, Bound, Outbound, Protected, Reconciling or Stalled.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether the condition holds.'),
  reason,
  message,
  fix: z.string().optional().describe('The next step, with which the message ends.'),
  command: z.string().optional().describe('The command that carries out the next step.'),
  observedGeneration: z.int().optional().describe('The generation that the condition describes.'),
  lastTransitionTime: time.describe('When the status last changed.'),
});

export const statusSchema = z
  .object({
    address: z.string().max(45).optional().describe('The reserved address. Once known, it never changes.'),
    fqdn: z.string().optional().describe('The DNS name of the address, if it has one.'),
    reservedAt: time.optional().describe('When the address was first reserved, by any cluster.'),
    awaitsAdoption: z
      .boolean()
      .optional()
      .describe(
        'Set from when a Service is seen on the address in the node resource group, until the IP has been moved.',
      ),
    azure: z
      .object({
        resourceID: z.string().describe('The public IP. Once recorded, it wins over the class.'),
        holder: z.string().optional().describe('The node resource group of the cluster that has the address.'),
        environment: z.string().optional().describe('The environment that the IP is tagged with.'),
        takesOver: z
          .boolean()
          .optional()
          .describe('On a standby, whether it takes over unaided once the holder is gone.'),
        attachedTo: z.string().optional().describe('The frontend or NAT gateway that uses the address.'),
        sku: z.string().optional().describe('The SKU of the IP, unless it is Standard.'),
        principalID: z.string().optional().describe("This cluster's identity, which has the role assignment."),
        grantedAt: time.optional().describe('When the role assignment was made.'),
      })
      .optional()
      .describe('The address as Azure has it.'),
    services: z
      .array(z.object({ name: z.string().describe("The Service's name."), reason, message }))
      .max(MAX_SERVICES_IN_STATUS)
      .optional()
      .describe(`The claiming Services, at most ${MAX_SERVICES_IN_STATUS}, with those that are not bound first.`),
    serviceNames: z.string().optional().describe('The first few claiming Services, for the column of kubectl get.'),
    summary: z.string().optional().describe('The reason that matters most now, for the column of kubectl get.'),
    forbiddenSince: time
      .optional()
      .describe('Since when the operator has been refused a right. After ten minutes it stalls.'),
    observedGeneration: z.int().optional().describe('The generation that this status describes.'),
    lastHandledReconcileAt: z
      .string()
      .optional()
      .describe('The last value of the annotation reservedip.io/reconcile-at that a fresh read has answered.'),
    conditions: z
      .array(conditionSchema)
      .optional()
      .meta({
        description: 'Ready, Active, Bound, Outbound and Protected, with Reconciling and Stalled while they are true.',
        'x-kubernetes-list-type': 'map',
        'x-kubernetes-list-map-keys': ['type'],
      }),
  })
  .describe('What the operator last saw.');

export const objectRules: Rule[] = [
  { rule: 'size(self.metadata.name) <= 63', message: 'the name can have at most 63 characters' },
  {
    // Without this, a typo in a field that can be set only once would leave the object unusable for good.
    rule: 'has(oldSelf.spec.address) || !has(self.spec.address) || !has(oldSelf.status.address) || !isIP(self.spec.address) || ip(self.spec.address) == ip(oldSelf.status.address)',
    message: 'spec.address must be the address that is already reserved, which status.address shows',
  },
];
