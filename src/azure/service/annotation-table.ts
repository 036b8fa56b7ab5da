// Every Service annotation that Azure's cloud provider reads. The webhook, the status, doctor and the manual go by this.
import { isIP } from 'node:net';
import { parseRange, rangeOf } from '../../api/address.ts';
import { azureReasons } from '../reasons.ts';

export const ANNOTATION_PREFIX = 'service.beta.kubernetes.io/';
/** Stands for the number of a port in a name. */
const ANY_PORT = 'port_N_';

/** The values that the cloud provider understands. */
interface Spelling {
  accepts: string;
  /** Absent if any value will do. */
  check?: { passes: (value: string) => boolean; otherwise: string };
}

export type Annotation = { name: string; spelling: Spelling; meaning: string } & (
  | { effect: 'harmless' }
  | { effect: 'ignored'; instead?: string }
  | { effect: 'conflict'; reason: string; when: string }
);

/** Every message about a setting that keeps a Service pending has these words. */
export const FAILS = 'fails every sync';
const text = (accepts: string): Spelling => ({ accepts });
const checked = (accepts: string, passes: (value: string) => boolean, otherwise: string): Spelling => ({
  accepts,
  check: { passes, otherwise },
});
const boolean = (accepts: string, pattern: RegExp): Spelling =>
  checked(accepts, (value) => pattern.test(value), 'takes it as false');

function wholeNumber(least: number, most = Infinity): Spelling {
  const range = most === Infinity ? `of at least ${least}` : `from ${least} to ${most}`;
  const passes = (value: string): boolean => /^\s*\+?\d+\s*$/.test(value) && +value >= least && +value <= most;
  return checked(`a whole number ${range}`, passes, FAILS);
}

/** Whether the text is a CIDR with no bits set beyond its prefix. */
export function isNetwork(text: string): boolean {
  const [address = '', length] = text.trim().split('/');
  return !!length && !!isIP(address) && parseRange(text.trim())?.first === rangeOf(address).first;
}

const FLAG = boolean('`true` in any letter case', /^(true|false|)$/i);
const PADDED_FLAG = boolean('`true` in any letter case, with or without spaces around it', /^\s*(true|false|)\s*$/i);
const RANGES = checked(
  'CIDRs with no host bits set, separated by commas',
  (value) => value.split(',').every(isNetwork),
  'leaves out the bad range, and denies all traffic that no other allows',
);
const PROBE_PROTOCOL = checked(
  '`tcp`, `http` or `https` in any letter case',
  (value) => /^\s*(tcp|https?)\s*$/i.test(value),
  'probes with TCP',
);
const ADDRESS_LIST = checked(
  'addresses separated by commas, with no spaces between',
  (value) => value.trim().split(',').every(isIP),
  FAILS,
);
const IP_NAME = text("a public IP's name, in the letter case that Azure has");
const PREFIX_ID = text('the resource id of a public IP prefix');
const PATH = text('a path');

const harmless = (name: string, spelling: Spelling, meaning: string): Annotation => ({
  name,
  spelling,
  meaning,
  effect: 'harmless',
});

const namesAnotherIP = {
  effect: 'conflict',
  reason: azureReasons.ConflictingAddressRequest.reason,
  when: 'It leads to another IP than the claim does.',
} as const;
const namesAnotherPrefix = {
  effect: 'conflict',
  reason: azureReasons.PrefixConflict.reason,
  when: 'The reserved IP is not from that prefix.',
} as const;

const IN_CONFLICT: Annotation[] = [
  {
    name: 'azure-load-balancer-resource-group',
    spelling: text("a resource group's name"),
    meaning: "The IP's resource group.",
    ...namesAnotherIP,
  },
  { name: 'azure-pip-name', spelling: IP_NAME, meaning: 'The IP. A name wins over all else.', ...namesAnotherIP },
  { name: 'azure-pip-name-ipv6', spelling: IP_NAME, meaning: 'The same for IPv6.', ...namesAnotherIP },
  {
    name: 'azure-pip-prefix-id',
    spelling: PREFIX_ID,
    meaning: 'Makes an IP from the prefix. It wins over an address.',
    ...namesAnotherPrefix,
  },
  { name: 'azure-pip-prefix-id-ipv6', spelling: PREFIX_ID, meaning: 'The same for IPv6.', ...namesAnotherPrefix },
  {
    name: 'azure-load-balancer-ipv4',
    spelling: text('an address'),
    meaning: 'The IP with this address. It wins over `spec.loadBalancerIP`.',
    ...namesAnotherIP,
  },
  {
    name: 'azure-load-balancer-ipv6',
    spelling: text('an address, spelled as Azure spells it'),
    meaning: 'The same for IPv6.',
    ...namesAnotherIP,
  },
  {
    name: 'azure-load-balancer-internal',
    spelling: checked(
      'exactly `true`',
      (value) => value === 'true' || /^(false|)$/i.test(value),
      'gives the Service a public address',
    ),
    meaning: 'Gives the Service a private address.',
    effect: 'conflict',
    reason: azureReasons.InternalLoadBalancer.reason,
    when: 'It is `true` in any letter case. With `True`, the address is public and the security group does not open it.',
  },
  {
    name: 'azure-dns-label-name',
    spelling: text('a DNS label; an empty value erases the label'),
    meaning: "Writes the IP's DNS label.",
    effect: 'conflict',
    reason: azureReasons.DNSLabelConflict.reason,
    when: "It differs from the reserved IP's label. If the IP that the Service is leaving has it, the reason is `DNSLabelInUse`.",
  },
  {
    name: 'azure-load-balancer-configurations',
    spelling: text('names separated by commas'),
    meaning: 'Chooses among several load balancers. This key alone is read in any letter case.',
    effect: 'conflict',
    reason: azureReasons.LoadBalancerChosen.reason,
    when: 'It is set at all, since a cluster with several load balancers refuses it beside a named IP.',
  },
];

const IGNORED: Annotation[] = [
  {
    name: 'azure-pip-tags',
    spelling: text('`key=value` pairs separated by commas'),
    meaning: 'Tags an IP that the cloud provider made.',
    effect: 'ignored',
    instead: 'Set `spec.azure.tags` on the ReservedIP.',
  },
  {
    name: 'azure-pip-ip-tags',
    spelling: text('`type=value` pairs separated by commas'),
    meaning: 'Sets IP tags, such as the routing preference, on an IP that the cloud provider makes.',
    effect: 'ignored',
    instead: 'Make an IP that has them, and import it.',
  },
  {
    name: 'azure-load-balancer-mode',
    spelling: text("`__auto__`, or a node pool's name"),
    meaning: 'Chooses among Basic load balancers, which cannot serve a Standard IP.',
    effect: 'ignored',
  },
  {
    name: 'azure-load-balancer-enable-high-availability-ports',
    spelling: FLAG,
    meaning: 'Forwards every port of an internal load balancer.',
    effect: 'ignored',
  },
];

const HARMLESS: Annotation[] = [
  harmless(
    'azure-additional-public-ips',
    ADDRESS_LIST,
    "More addresses to open and show. They are not the Service's own.",
  ),
  harmless('azure-allowed-ip-ranges', RANGES, 'Who may connect. Not together with `spec.loadBalancerSourceRanges`.'),
  harmless('load-balancer-source-ranges', RANGES, 'The same, under its older name.'),
  harmless('azure-allowed-service-tags', text('service tags separated by commas'), 'Who may connect, by service tag.'),
  harmless(
    'azure-deny-all-except-load-balancer-source-ranges',
    FLAG,
    'Shuts out the virtual network too. The cloud provider drops that rule if a Service without this shares the address, which gives the warning `SourceRangesConflict`.',
  ),
  harmless('azure-disable-load-balancer-nsg-rule', FLAG, 'Leaves the security group to you.'),
  harmless('azure-disable-load-balancer-floating-ip', FLAG, "Sends traffic to the nodes' own addresses."),
  harmless('azure-load-balancer-tcp-idle-timeout', wholeNumber(4, 100), 'Minutes until an idle connection is dropped.'),
  harmless('azure-load-balancer-disable-tcp-reset', FLAG, 'Drops an idle connection with no reset.'),
  harmless('azure-load-balancer-health-probe-protocol', PROBE_PROTOCOL, 'For ports that have no `appProtocol`.'),
  harmless('azure-load-balancer-health-probe-request-path', PATH, 'What an HTTP probe asks for, in place of `/`.'),
  harmless('azure-load-balancer-health-probe-interval', wholeNumber(5), 'Seconds between probes.'),
  harmless('azure-load-balancer-health-probe-num-of-probe', wholeNumber(2), 'Failed probes until a node is left out.'),
  harmless(`${ANY_PORT}health-probe_protocol`, PROBE_PROTOCOL, 'For port N. It wins over `appProtocol`.'),
  harmless(`${ANY_PORT}health-probe_port`, text("a port's name or number"), 'Probes that port in place of port N.'),
  harmless(`${ANY_PORT}health-probe_request-path`, PATH, 'The path for port N.'),
  harmless(`${ANY_PORT}health-probe_interval`, wholeNumber(5), 'The interval for port N.'),
  harmless(`${ANY_PORT}health-probe_num-of-probe`, wholeNumber(2), 'The number of failed probes for port N.'),
  harmless(`${ANY_PORT}no_probe_rule`, FLAG, 'Makes no probe for port N.'),
  harmless(`${ANY_PORT}no_lb_rule`, FLAG, 'Makes no rule for port N.'),
  harmless(
    'azure-load-balancer-internal-subnet',
    text("a subnet's name"),
    "The subnet of an internal Service's address. On a public Service, only the default subnet of its private link service.",
  ),
  harmless('azure-pls-create', PADDED_FLAG, 'Makes a private link service. A public Service must disable floating IP.'),
  harmless('azure-pls-name', text('a name'), "The private link service's name."),
  harmless('azure-pls-resource-group', text("a resource group's name"), 'Its resource group.'),
  harmless('azure-pls-ip-configuration-subnet', text("a subnet's name"), 'Its subnet.'),
  harmless('azure-pls-ip-configuration-ip-address-count', wholeNumber(1, 8), 'How many private addresses it has.'),
  harmless('azure-pls-ip-configuration-ip-address', text('IPv4 addresses separated by spaces'), 'Those addresses.'),
  harmless('azure-pls-fqdns', text('names separated by spaces'), 'Its DNS names.'),
  harmless('azure-pls-proxy-protocol', PADDED_FLAG, 'Turns on the PROXY protocol for it.'),
  harmless('azure-pls-visibility', text('subscription ids separated by spaces, or `*`'), 'Who can see it.'),
  harmless('azure-pls-auto-approval', text('subscription ids separated by spaces'), 'Who may connect to it unasked.'),
];

export const ANNOTATIONS = [...IN_CONFLICT, ...IGNORED, ...HARMLESS];

const BY_KEY = new Map(ANNOTATIONS.map((annotation) => [ANNOTATION_PREFIX + annotation.name, annotation]));
const CONFIGURATIONS = `${ANNOTATION_PREFIX}azure-load-balancer-configurations`;

/** Undefined for a key that the cloud provider does not read. */
export function annotationNamed(key: string): Annotation | undefined {
  return BY_KEY.get(key.toLowerCase() === CONFIGURATIONS ? CONFIGURATIONS : key.replace(/port_\d+_/, ANY_PORT));
}
