// Every command's flags, help and examples. The types of the flags and the reference page both come from this table.
import { type InferOptions, Option } from '@commander-js/extra-typings';
import { PROGRAM } from '../api/names.ts';
import * as flags from './shared/flags.ts';

const PROTECT = 'Protect a cluster:';
const REBUILD = 'Rebuild or replace a cluster:';
const MANAGE = 'Manage single addresses:';

export interface Usage {
  /** Where help lists it. Without one it is not listed. */
  heading?: string;
  summary: string;
  details?: string;
  /** Its syntax, and what it means. */
  argument?: readonly [string, string];
  options: readonly object[];
  /** What each does, and its arguments. */
  examples: Record<string, string>;
}

export const USAGE = {
  setup: {
    heading: PROTECT,
    summary: 'Prepare Azure for the operator, and print the Helm values',
    details:
      "Makes the resource group, the operator's identity, its federated credential for the cluster, and its role assignments. It names every missing prerequisite before it writes, and is safe to repeat. Run it again for a rebuilt cluster, and it offers to remove the role assignments and credentials of deleted ones.",
    options: [
      new Option('--cluster <id|name>', 'the AKS cluster').argParser(flags.trimmed).makeOptionMandatory(),
      new Option('--cluster-resource-group <name>', "the cluster's own resource group, if --cluster is a name"),
      new Option('-g, --resource-group <name>', 'a resource group for addresses, which gets a class; can be repeated')
        .argParser(flags.repeated)
        .makeOptionMandatory(),
      new Option(
        '--class <name>',
        'the class of each resource group, in their order; by default the first is default, and the others are named after their resource groups',
      ).argParser(flags.repeated),
      flags.requiredEnvironmentFlag('a name that all clusters with the same addresses share, such as production'),
      new Option('-n, --namespace <name>', 'where the chart will be installed').default(PROGRAM),
      new Option('--identity-name <name>', "the operator's identity, on a cluster's first setup").default(PROGRAM),
      new Option('--least-privilege', 'let the cluster only read and join IPs, in place of Network Contributor'),
      new Option('--no-least-privilege', 'go back to Network Contributor; with neither flag, an earlier choice stays'),
      new Option('--prefix-id <id>', 'a public IP prefix to draw addresses from'),
      new Option('--ddos-plan-id <id>', 'a DDoS protection plan to put the addresses under'),
      new Option('--principal-id <id>', "the object id of the cluster's service principal, if it uses one"),
      flags.dryRunFlag(),
      new Option('-y, --yes', 'remove what deleted clusters have left without asking'),
      flags.outputFlag().default('yaml'),
      flags.outputFileFlag(),
      ...flags.cloudFlags(),
    ],
    examples: {
      'See what it would do': 'setup --cluster "$CLUSTER_ID" -g my-ips --environment production --dry-run',
      'Do it, and keep the values': 'setup --cluster "$CLUSTER_ID" -g my-ips --environment production > values.yaml',
    },
  },

  doctor: {
    heading: PROTECT,
    summary: 'Say which addresses would die with the cluster, and why one is pending or unreachable',
    details:
      'It needs only a kubeconfig, and sees more with a login to Azure. It exits 1 if something is broken now. An address that is only at risk does not change that.',
    argument: ['[target]', 'service/NAME or reservedip/NAME'],
    options: [
      flags.outputFlag(),
      flags.namespaceFlag("only this namespace; for a named object, by default the context's"),
      flags.allNamespacesFlag(),
      ...flags.connectionFlags(),
      ...flags.installationFlags(),
    ],
    examples: { 'Check the whole cluster': 'doctor', 'Check one Service': 'doctor svc/my-service -n shop' },
  },

  adopt: {
    heading: PROTECT,
    summary: 'Reserve the addresses that running Services already have',
    details:
      "It applies a ReservedIP for each address that names its Services, gives the IP that owner, and prints the ReservedIPs to commit. No Service needs an edit. An IP in the node resource group is moved to a class's resource group, after a rehearsal on a throw-away Service. It checks everything and asks before it changes anything. If it is interrupted, run it again. On MetalLB it only prints the ReservedIPs and the steps.",
    argument: ['[services...]', 'service/NAME; by default every public LoadBalancer Service of the namespace'],
    options: [
      new Option('--class <name>', 'the class for the addresses; by default the only one that fits, or else default'),
      new Option('--allow-downtime', 'take Services down for the move, if Azure will not move an IP that is in use'),
      new Option('--skip-rehearsal', 'move real addresses without trying the move on a throw-away one first'),
      new Option('--rehearse-only', 'try the move on a throw-away address, and adopt nothing').conflicts(
        'skipRehearsal',
      ),
      new Option('--dry-run', 'show the plan and the manifests, and change nothing; works without the chart too'),
      new Option(
        '-g, --resource-group <name>',
        'for a dry run without the chart: the resource group that the addresses are to have',
      ),
      flags.settleFlag(),
      flags.timeoutFlag('how long to wait for any one step, apart from a move and a new role assignment'),
      flags.yesFlag(),
      flags.outputFlag().default('yaml'),
      flags.outputFileFlag(),
      flags.namespaceFlag(),
      flags.allNamespacesFlag('the Services of every namespace'),
      ...flags.connectionFlags(),
      ...flags.cloudFlags(),
    ],
    examples: {
      'See what it would do in the whole cluster': 'adopt -A --dry-run',
      'Do it, and keep what to commit': 'adopt -A >> addresses.yaml',
      'One Service, with those that share its address': 'adopt service/web -n shop',
    },
  },

  list: {
    heading: PROTECT,
    summary: 'Show every public address of the cluster and of the classes, and whether it is protected',
    details:
      'With -o address it prints an allow-list: each address that is in use or reserved, in both directions. It fails if it cannot see them all.',
    options: [
      new Option('--all-clusters', 'every AKS cluster of the subscription, from Azure alone').conflicts([
        'resourceGroup',
        'context',
        'kubeconfig',
      ]),
      new Option('--inbound', 'only those that clients call'),
      new Option('--outbound', "only those that the cluster's traffic leaves from").conflicts('inbound'),
      new Option('--unused', 'only those that are attached to nothing'),
      flags.outputFlag().choices(['wide', 'csv', 'address', 'json', 'yaml']),
      flags.outputFileFlag(),
      new Option('--no-headers', 'leave the headings out of a table or of csv'),
      flags.namespaceFlag('only those that this namespace owns or is served on'),
      flags.allNamespacesFlag('all of them, which is the default'),
      ...flags.connectionFlags(),
      ...flags.groupsFlags(),
    ],
    examples: {
      'Find addresses that cost money and serve nothing': 'list --unused',
      'For a partner that you call': 'list --outbound -o address',
      'For a partner that calls one namespace': 'list -n shop --inbound -o address',
      'For an audit': 'list --all-clusters --subscription "$SUBSCRIPTION_ID" -o csv > addresses.csv',
      'With no cluster left': 'list -g my-ips --subscription "$SUBSCRIPTION_ID"',
    },
  },

  plan: {
    heading: REBUILD,
    summary: 'Say which addresses a rebuilt cluster would get',
    details:
      'It reads manifests, or without -f the live objects, and changes nothing. It exits 1 if anything would be blocked or pending, or an address in use would not come back.',
    options: [
      new Option('-f, --filename <path>', 'a file or folder of manifests, or - for stdin; can be repeated').argParser(
        flags.repeated,
      ),
      new Option('--values <file>', "the chart's values, with which no cluster is needed; can be repeated").argParser(
        flags.repeated,
      ),
      new Option('--allow <address>', 'an address in use that may be lost; can be repeated').argParser(flags.addresses),
      flags.outputFlag(),
      flags.namespaceFlag("for manifests that name none, by default the context's; without -f, plan only this one"),
      ...flags.connectionFlags(),
      ...flags.cloudFlags(),
    ],
    examples: {
      'Check the files before deleting the cluster': 'plan -f manifests/',
      'Check what is in the cluster now': 'plan',
      'In a pull request, with no cluster':
        'plan -f rendered.yaml --values values.yaml --subscription "$SUBSCRIPTION_ID" -o json',
    },
  },

  export: {
    heading: REBUILD,
    summary: 'Print the ReservedIPs with their addresses pinned and their Services named, ready to commit',
    details:
      "With spec.address in the files, a rebuild that cannot find an address stops, and makes no new one. With --from-azure it needs no cluster, and makes each ReservedIP that is missing from its IP's tags.",
    options: [
      new Option('--from-azure', 'add every address of the environment that has no ReservedIP, in all namespaces'),
      new Option('--values <file>', "the chart's values, in place of a cluster; can be repeated").argParser(
        flags.repeated,
      ),
      flags.outputFlag().default('yaml'),
      flags.outputFileFlag(),
      flags.namespaceFlag(),
      flags.allNamespacesFlag('those of every namespace'),
      ...flags.connectionFlags(),
      flags.environmentFlag(),
      ...flags.groupsFlags(),
    ],
    examples: {
      'Into a file to commit': 'export -A > addresses.yaml',
      'Pin them in the cluster': 'export -n shop | kubectl apply -f -',
      'When the cluster is gone': 'export --from-azure --values values.yaml --subscription "$SUBSCRIPTION_ID"',
    },
  },

  reserve: {
    heading: MANAGE,
    summary: 'Make and lock an address with no cluster, and print its ReservedIP',
    details:
      'A new cluster can then be created with the address. With --outbound it also prints the setting for az, Terraform and Bicep. It is safe to stop and to repeat, and makes no second address.',
    argument: ['<namespace/name>', 'the ReservedIP that will own the address'],
    options: [
      new Option('-g, --resource-group <name>', 'the resource group for the addresses').makeOptionMandatory(),
      new Option('--outbound', "the cluster's traffic is to leave from the address"),
      new Option('--sku <name>', 'StandardV2 is for a NAT gateway of that SKU').choices(['Standard', 'StandardV2']),
      new Option('--family <name>', 'the IP family').choices(['IPv4', 'IPv6']).default('IPv4'),
      new Option(
        '--location <region>',
        "the cluster's region; by default the resource group's. With it, a missing one is made",
      ),
      new Option('--class <name>', 'the class that has the resource group').default('default'),
      new Option('--prefix-id <id>', "the class's public IP prefix, to draw the address from"),
      new Option('--address <address>', 'the address to draw from the prefix'),
      new Option('--name <name>', "the IP's name in Azure; by default NAMESPACE_NAME"),
      new Option('--tag <key=value>', 'a tag for a new IP, as a policy may demand; can be repeated').argParser(
        flags.tags,
      ),
      flags.requiredEnvironmentFlag('the environment of the clusters that are to have the address'),
      flags.timeoutFlag('how long to wait for any one step'),
      flags.dryRunFlag(),
      flags.outputFlag().default('yaml'),
      flags.outputFileFlag(),
      ...flags.cloudFlags(),
    ],
    examples: {
      'An outbound address for a cluster that is yet to be made':
        'reserve default/egress -g my-ips --environment production --outbound --subscription "$SUBSCRIPTION_ID" > egress.yaml',
    },
  },

  import: {
    heading: MANAGE,
    summary: 'Give an existing address to a ReservedIP, and print that ReservedIP',
    details:
      'Nothing is detached. It asks before it takes an address from another ReservedIP, which is also how one is renamed, or from another environment. It returns once a list shows the owner. If it is interrupted, run it again.',
    argument: ['<ip>', 'its name, address or resource id'],
    options: [
      new Option('--as <namespace/name>', 'the ReservedIP that will own the address').makeOptionMandatory(),
      new Option('--class <name>', 'its class, where several could have the address'),
      flags.settleFlag(),
      flags.timeoutFlag("how long to wait for Azure's lists to show a change"),
      flags.environmentFlag(),
      flags.dryRunFlag(),
      flags.yesFlag(),
      flags.outputFlag().default('yaml'),
      flags.outputFileFlag(),
      ...flags.connectionFlags(),
      ...flags.installationFlags(),
    ],
    examples: {
      'By name, into a file to commit': 'import legacy-ip --as shop/web > web.yaml',
      'By address, and apply it': 'import 203.0.113.7 --as shop/web | kubectl apply -f -',
    },
  },

  handover: {
    heading: REBUILD,
    summary: 'Move addresses to another cluster',
    details:
      'It checks them all before it changes anything. Each is down from when the old load balancer lets go until the new one has it, and goes back if that does not come about. If it is interrupted, run it again. To roll back, swap --from and --to.',
    argument: ['[name...]', 'the ReservedIPs, which the --to cluster must have'],
    options: [
      new Option('--from <context>', 'the cluster that has the address; not needed once that is gone'),
      new Option('--to <context>', 'the cluster that is to serve it').makeOptionMandatory(),
      new Option('--force', 'take an unattached address from a cluster that exists but cannot answer').conflicts(
        'from',
      ),
      new Option('--all', 'every ReservedIP of the namespace'),
      new Option('--except <namespace/name>', 'leave these out; takes a list with commas').argParser(
        flags.commaSeparated,
      ),
      new Option('--parallel <count>', 'how many may be down at once; more end sooner, and make each gap longer')
        .argParser(flags.count)
        .default(1),
      flags.timeoutFlag('how long to wait for any one step'),
      flags.dryRunFlag(),
      flags.yesFlag(),
      flags.allNamespacesFlag('every ReservedIP of every namespace'),
      flags.namespaceFlag("the ReservedIP's namespace; by default that of the --from context, or else of --to"),
      flags.kubeconfigFlag(),
      ...flags.cloudFlags(),
    ],
    examples: {
      'Move shop/web to green': 'handover web -n shop --from blue --to green',
      'See whether a whole cluster could move': 'handover -A --from blue --to green --dry-run',
      'Roll back': 'handover web -n shop --from green --to blue',
      'Take it over from a cluster that is gone': 'handover web -n shop --to green',
    },
  },

  release: {
    heading: MANAGE,
    summary: 'Delete addresses for good',
    details:
      'It refuses an address that is attached, that still has a ReservedIP, or that is of another environment. In bulk it takes only those that this cluster holds.',
    argument: ['[ip...]', 'the name, address or resource id of each'],
    options: [
      new Option('--all', 'every one that the namespace owns and that has no ReservedIP'),
      new Option('--unused', 'every one that is attached to nothing and has no ReservedIP'),
      flags.dryRunFlag(),
      flags.yesFlag(),
      flags.namespaceFlag('with --all or --unused: the namespace that owns them'),
      flags.environmentFlag(),
      ...flags.connectionFlags(),
      ...flags.installationFlags(),
    ],
    examples: {
      'By name': 'release shop_web',
      'By address, without being asked': 'release 203.0.113.7 --yes',
      'Those of a namespace that is gone': 'release -n shop --all',
      'See what could go': 'release --unused --dry-run',
    },
  },

  run: {
    summary: 'Run the operator',
    options: [
      new Option('--config <file>', 'the configuration that the chart renders').makeOptionMandatory(),
      ...flags.connectionFlags(),
    ],
    examples: { 'Run it outside the cluster': 'run --config config.yaml --context blue' },
  },
} as const satisfies Record<string, Usage>;

/** The parsed flags of a command. */
export type Flags<Name extends keyof typeof USAGE> = Parsed<(typeof USAGE)[Name]['options']>;

/** Does for a list what the library's `addOption` does for one option. */
type Parsed<Options, Earlier = object> = Options extends readonly [
  Option<infer Syntax, infer Preset, infer Default, infer Value, infer Mandatory, infer Choices>,
  ...infer Rest,
]
  ? Parsed<Rest, InferOptions<Earlier, Syntax, Default, Value, Mandatory, Preset, Choices>>
  : Earlier;
