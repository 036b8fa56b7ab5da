import { defineReasons, type ReasonEntry } from '../../api/finding.ts';

const needsYou = (meaning: string, fix: string): ReasonEntry => ({ severity: 'stalled', meaning, fix });

/** What only `doctor` finds. Whether one is a fault or a hint can depend on the case, so the check says that. */
export const doctorReasons = defineReasons({
  // The operator
  OperatorNotInstalled: needsYou('There are ReservedIPs or claims, and no operator.', 'Install the chart.'),
  OperatorNotRunning: needsYou('No replica of the operator leads.', "Read its Pods' events and log."),
  ReplicasNotReady: needsYou("Only some of the operator's replicas are ready.", "Read its Pods' events and log."),
  WebhookMissing: needsYou("The webhook's configuration does not exist.", 'Upgrade the Helm release.'),
  WebhookNotTrusted: needsYou(
    "The webhook's configuration has no `caBundle`.",
    'Run the operator, and have GitOps ignore that field.',
  ),
  WebhookNotAnswering: needsYou(
    'The API server cannot call the webhook.',
    'Check that the operator runs, and that nothing blocks its port.',
  ),
  WebhookBypassed: needsYou('A dry run of a claiming Service never reached the webhook.', 'Upgrade the Helm release.'),
  AdmissionPolicyMissing: needsYou(
    "The chart's admission policy, or its binding, does not exist.",
    'Upgrade the Helm release.',
  ),
  ClaimNotHandled: needsYou('No operator has answered the claim of a Service.', 'Check that the operator runs.'),
  EnvironmentMissing: needsYou(
    'The installed chart is of an earlier release, and has no `environment`.',
    'Upgrade it with that value.',
  ),

  // What an address outlives
  AddressAtRisk: needsYou(
    'The address is deleted with the cluster or the Service.',
    "For a Service's address, run `reserved-ip adopt`.",
  ),
  AddressNotPinned: needsYou(
    'A ReservedIP has no `spec.address`, so a rebuild that misses its IP makes another.',
    'Commit what `reserved-ip export` prints.',
  ),
  AddressLeftBehind: needsYou(
    "The address's holder is gone, and no ReservedIP here has it.",
    'Apply what `reserved-ip export --from-azure` prints.',
  ),
  OutboundAtRisk: needsYou(
    "The cluster's traffic leaves from an address that is deleted with it.",
    'If partners rely on it, move to a ReservedIP with `outbound: true`.',
  ),
  RescueUnfinished: needsYou('A run of `adopt` has not finished.', 'Run it again.'),

  // Any load balancer
  Pending: {
    severity: 'wait',
    meaning: 'The Service has no address, and no error can be seen.',
    fix: 'If it lasts, read its events.',
  },
  NoLoadBalancer: needsYou('Nothing in the cluster gives Services an address.', 'Install MetalLB.'),
  LoadBalancerClassNotServed: needsYou(
    "No controller serves the Service's `loadBalancerClass`.",
    'Install one, or recreate the Service with another class.',
  ),
  InvalidAddress: needsYou(
    'The Service asks for something that the load balancer cannot take as an address.',
    'Correct it.',
  ),

  // The way to the Pods
  SelectorMatchesNoPod: needsYou("The Service's selector matches no Pod.", 'Start the Pods, or correct the selector.'),
  LabelNotOnPods: needsYou(
    "The selector's label is on an Agones object that does not pass it to its Pods.",
    'Put it in the inner template.',
  ),
  TargetPortNotDeclared: needsYou(
    "No Pod declares the Service's `targetPort`.",
    'Set it to the port that the Pods listen on.',
  ),
  LocalTrafficPolicy: needsYou(
    'With `externalTrafficPolicy: Local`, some nodes drop traffic or some Pods get none.',
    "Use `Cluster`, unless the Pods must see the client's address.",
  ),
  ExternalIPConflict: needsYou(
    'Two Services have the same port on an external IP.',
    'Give one another address or port.',
  ),
  ExternalIPInClusterRange: needsYou(
    'An external IP lies in the range of Pods or Services.',
    "Choose a free address of the nodes' network.",
  ),
  ExternalIPOfNode: needsYou(
    "An external IP is a node's own address.",
    'Reserve a free address for a LoadBalancer Service.',
  ),
  ExternalIPDeprecated: needsYou(
    'An external IP works only because another Service has that address.',
    'Have both claim one ReservedIP.',
  ),
  ExternalIPNotAnnounced: needsYou(
    'Nothing in the cluster announces an external IP.',
    'Reserve it for a LoadBalancer Service.',
  ),

  // Azure
  GrantMissing: needsYou(
    "The cluster's identity has no role on the IP's group.",
    'Make the grant, or have the operator make it again.',
  ),
  GrantNotWorking: needsYou(
    "Azure refuses the cluster's identity, although it has a role on the group.",
    'Allow a new grant 60 minutes. Otherwise give it a stronger role.',
  ),
  LeftoverGrant: needsYou(
    'A grant is for a cluster that is gone, or that has another identity now.',
    'Delete the role assignment.',
  ),
  NotAttached: needsYou(
    'The Service shows an address whose IP is attached to nothing.',
    'Change any annotation of the Service.',
  ),
  DeletionStuck: needsYou(
    "A deleted Service stays, because the cloud provider cannot read its IP's group.",
    'Restore the grant. Never remove the finalizer.',
  ),
  HTTPProbeOnRoot: needsYou(
    'Azure probes a port with a request for `/`, which may not answer 200.',
    'Name a path that does.',
  ),
  ProbePortNotInService: needsYou(
    "A probe annotation names a port that the Service lacks, so Azure probes the Nodes' own.",
    'Add the port to the Service.',
  ),
  RepliesRouted: needsYou(
    "The cluster's outbound type is `userDefinedRouting`, so a firewall may drop a public Service's replies.",
    'Use DNAT on the firewall, or an internal Service.',
  ),

  // MetalLB
  ServiceLBRunning: needsYou(
    "k3s's own ServiceLB runs beside MetalLB, and each overwrites the other's addresses.",
    'Start k3s with `--disable servicelb`.',
  ),
  MetalLBNotRunning: needsYou('MetalLB has no ready controller or speaker.', "Read its Pods' events."),
  ConfigurationInvalid: needsYou('MetalLB rejects its configuration.', 'Correct the object that it names.'),
  PoolsOverlap: needsYou(
    'Two pools overlap, so MetalLB ignores every change to its configuration.',
    'Take the shared addresses out of one.',
  ),
  StrictARPOff: needsYou('kube-proxy runs in ipvs mode without `strictARP`.', 'Turn that on, and restart kube-proxy.'),
  NoPool: needsYou('No pool gives out addresses unasked.', 'Claim a ReservedIP, or make a pool.'),
  PoolNotFound: needsYou('The Service asks for a pool that does not exist.', 'Claim a ReservedIP, or make that pool.'),
  AddressInNoPool: needsYou('The Service asks for an address that no pool has.', 'Reserve it, or add it to a pool.'),
  AddressReserved: needsYou(
    'The Service asks for a reserved address without claiming it.',
    'Claim its ReservedIP, or choose another address.',
  ),
  AddressTaken: needsYou('The Service asks for an address that another Service has.', 'Choose another, or share it.'),
  AllocationFailed: needsYou(
    'MetalLB could not give the Service an address.',
    'Check that a pool has a free address of its family.',
  ),
  AnnounceFailed: needsYou(
    "The announcing node lacks the advertisement's interfaces.",
    'Correct `spec.interfaces` of the L2Advertisement.',
  ),
  NoBGPPeer: needsYou('A BGPAdvertisement has no peer to announce to.', 'Make a BGPPeer for your router.'),
  DNSTargetStale: needsYou(
    'An Ingress or a Gateway has moved, and still has the target that a handover left for external-dns.',
    'Remove the annotations that the message names.',
  ),
  ExternalIPInPool: needsYou(
    "An external IP is in one of MetalLB's pools, which may give it to another Service.",
    'Ask for it with a LoadBalancer Service.',
  ),
});
