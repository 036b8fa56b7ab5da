import { defineReasons } from './finding.ts';

/** The reasons that every provider shares. Each provider has a list of its own as well. */
export const reasons = defineReasons({
  Reserved: { severity: 'good', meaning: 'The address exists and this cluster may use it.' },
  HeldHere: { severity: 'good', meaning: 'This cluster has the address.' },
  Bound: {
    severity: 'good',
    meaning: 'The Service shows the address, or traffic leaves from it, and the provider confirms that.',
  },
  Released: { severity: 'good', meaning: 'The claim was removed, and the binding with it.' },
  AddressDeleted: { severity: 'good', meaning: 'The address was deleted with its `Delete` ReservedIP.' },
  AddressKept: { severity: 'good', meaning: 'A `Delete` ReservedIP went, and had no address of its own to delete.' },
  Unclaimed: {
    severity: 'wait',
    meaning: 'No Service claims the ReservedIP.',
    fix: 'Name a LoadBalancer Service in `spec.serviceNames`, or annotate one with `reservedip.io/name`.',
  },
  ServiceNotFound: {
    severity: 'wait',
    meaning:
      "A name in `spec.serviceNames` matches no LoadBalancer Service. The message lists the namespace's unreserved ones.",
    fix: 'Apply the Service, or correct the name.',
  },
  Provisioning: { severity: 'wait', meaning: 'The provider is creating, changing or deleting the address.' },
  Attaching: { severity: 'wait', meaning: 'The Service is bound, and the load balancer has yet to serve it.' },
  StillAttached: {
    severity: 'wait',
    meaning: 'A `Delete` ReservedIP is being deleted while something uses its address.',
    fix: 'To let the object go and keep the address, set `reclaimPolicy: Retain`.',
  },
  OutboundUnseen: {
    severity: 'wait',
    meaning: "The operator cannot see where the cluster's traffic leaves from, as behind a firewall.",
    fix: 'Check the address from a Pod. If a right is missing, the message names it.',
  },
  InternalError: {
    severity: 'retry',
    meaning: 'The operator met an error that it does not know.',
    fix: "Read the operator's log, and report it if it lasts.",
  },
  ChangeKeepsFailing: {
    severity: 'stalled',
    meaning:
      'A write was accepted and undone three times, each within an hour. It waits for a change to the object, its class or the resource.',
    fix: 'Find the policy, webhook or controller that undoes it. Then set `reservedip.io/reconcile-at` to a new value.',
  },
  AddressLost: {
    severity: 'stalled',
    meaning: 'The known address is gone, or its resource now has another. Nothing is created or rebound.',
    fix: 'Put the resource back if it was moved. To accept a new address, delete and recreate the ReservedIP.',
  },
  ClassNotFound: {
    severity: 'stalled',
    meaning: 'The configuration has no class of that name.',
    fix: 'Add the class to the Helm values, or recreate the ReservedIP with another `className`.',
  },
  NamespaceNotAllowed: {
    severity: 'stalled',
    meaning: 'The class does not list this namespace.',
    fix: 'Add it to `classes.N.namespaces`, or use another class.',
  },
  TooManyRetained: {
    severity: 'stalled',
    meaning:
      "This cluster has as many of the namespace's addresses with no ReservedIP as the class allows, so the namespace gets no new one.",
    fix: 'Apply their ReservedIPs again, or raise `classes.N.maxRetainedPerNamespace`.',
  },
  InvalidClaim: {
    severity: 'stalled',
    meaning: '`reservedip.io/name` is empty, malformed, or names two ReservedIPs of one family.',
    fix: 'Name one ReservedIP, or one for each family with a comma between.',
  },
  ConflictingClaims: {
    severity: 'stalled',
    meaning: 'Two ReservedIPs of one family name the Service, or one names it that its own annotation does not claim.',
    fix: 'Take the name out of `spec.serviceNames` of the ReservedIP that is not meant.',
  },
  AddressRemembered: {
    severity: 'stalled',
    meaning:
      'The Service claims nothing, but a Service of its name was last served on a reserved address. A new Service stays pending.',
    fix: "Name it in that address's ReservedIP, or set `reservedip.io/replace-address` to the address to go without it.",
  },
  ReservationNotFound: {
    severity: 'wait',
    meaning: "The claimed ReservedIP is not in the Service's namespace.",
    fix: 'Apply it, or correct the claim.',
  },
  ReservationNotReady: { severity: 'wait', meaning: 'The operator has not reported on the claimed ReservedIP yet.' },
  ReservationTerminating: {
    severity: 'stalled',
    meaning: 'The claimed ReservedIP is being deleted and takes no new Services.',
    fix: 'Claim another, or apply it again once it has gone.',
  },
  ServiceNotAllowed: {
    severity: 'stalled',
    meaning: "The Service's labels do not match `allowedServices`.",
    fix: 'Change the labels or the selector.',
  },
  FamilyNotReserved: {
    severity: 'stalled',
    meaning: 'The Service has an IP family for which it claims nothing.',
    fix: 'Claim a ReservedIP of each family, or make the Service single-stack.',
  },
  FamilyNotUsed: {
    severity: 'stalled',
    meaning: "A Service claims this ReservedIP but lacks its family. The Service's other family is served.",
    fix: 'Make the Service dual-stack, or drop this name from its claim.',
  },
  PortConflict: {
    severity: 'stalled',
    meaning: 'Another Service has the same port and protocol on this address.',
    fix: 'Change the port, or claim another ReservedIP.',
  },
  WouldReplaceAddress: {
    severity: 'stalled',
    meaning: 'Binding would take the Service off the address that it has now.',
    fix: 'Set `reservedip.io/replace-address` to the old address, or adopt that address instead.',
  },
  ClaimRemoved: {
    severity: 'stalled',
    meaning: 'A live Service has lost its claim. It keeps the address meanwhile.',
    fix: 'Put the claim back, or set `reservedip.io/replace-address` to the address to leave it.',
  },
  MisspeltClaim: {
    severity: 'stalled',
    meaning: 'The Service has no claim, but an annotation or a label that looks like one. A new Service stays pending.',
    fix: 'Use the annotation `reservedip.io/name`, or remove the key that the message names.',
  },
  NotLoadBalancer: {
    severity: 'stalled',
    meaning: 'The claiming Service is not of type LoadBalancer.',
    fix: 'Change its type, or remove the claim.',
  },
  HandoverUnfinished: {
    severity: 'wait',
    meaning: '`reserved-ip handover` or `adopt` has made the Service a NodePort for the moment.',
    fix: 'If the command has stopped, run it again.',
  },
  DNSTargetRemoved: {
    severity: 'good',
    meaning: 'The Service has moved, so the operator removed the target that a handover had left for external-dns.',
    fix: 'Run `reserved-ip doctor`, which finds such targets on Ingresses and Gateways.',
  },
  OtherLoadBalancerClass: {
    severity: 'stalled',
    meaning: 'The Service has a `loadBalancerClass`, so another controller serves it.',
    fix: 'Recreate it without that field, or remove the claim.',
  },
  BindingNotWritten: {
    severity: 'retry',
    meaning: 'The API server refused the write that binds the Service.',
    fix: 'Check the webhook or policy that the message names.',
  },
});
