// Whether traffic can reach a Service that no provider of ours serves: by an external IP, a node's port, or another load
// balancer.
import ipaddr from 'ipaddr.js';
import { familyOf, sameAddress } from '../../api/address.ts';
import { kubectlOn } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { addressesOf, type Service, showsAddress } from '../../api/service.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { listed } from '../shared/output.ts';
import { type Check, fault, hint, ok } from './check.ts';
import { eventsOf, type Evidence, portsOf, readyEndpoints, servicesShowing } from './evidence.ts';
import { doctorReasons } from './reasons.ts';

const DEPRECATED = 'spec.externalIPs is deprecated since Kubernetes 1.36.';

export function checkExternalIPs(service: Service, evidence: Evidence): Check[] {
  return (service.spec.externalIPs ?? []).map(
    (address) =>
      portTaken(address, service, evidence) ??
      insideClusterRange(address, evidence) ??
      nodesOwn(address, evidence) ??
      announcedForAnother(address, evidence) ??
      notAnnounced(address, evidence),
  );
}

function useLoadBalancer(address: string): string {
  return `Have it announced: install MetalLB, and ${PROGRAM} with provider: metallb. Apply a ReservedIP whose spec.address is ${address}, with the Service in spec.serviceNames. Then make the Service type: LoadBalancer, and drop externalIPs.`;
}

function portTaken(address: string, service: Service, { services }: Evidence): Check | undefined {
  for (const other of services) {
    const isOnAddress = showsAddress(other, address) || other.spec.externalIPs?.some((it) => sameAddress(it, address));
    const port = isOnAddress && other !== service && portsOf(other).find((it) => portsOf(service).includes(it));
    if (!port) continue;
    return fault(
      'traffic',
      doctorReasons.ExternalIPConflict(
        `Service ${keyOf(other)} also has port ${port} on ${address}, and only one of the two gets the traffic.`,
        {
          fix: 'Give one of them another address or port.',
        },
      ),
    );
  }
  return undefined;
}

/** Some load balancers give one address to two Services without looking at their ports. */
export function checkSameAddress(service: Service, evidence: Evidence): Check[] {
  return addressesOf(service).flatMap((address) => {
    for (const other of servicesShowing(address, evidence)) {
      const port = other !== service && portsOf(other).find((it) => portsOf(service).includes(it));
      if (!port) continue;
      const both = listed([service, other].map(keyOf).sort());
      const cause = `Services ${both} both have port ${port} on ${address}, and only one of the two gets the traffic.`;
      return fault('traffic', reasons.PortConflict(cause, { fix: 'Give one of them another address or port.' }));
    }
    return [];
  });
}

function insideClusterRange(address: string, { nodes = [], serviceCIDRs = [] }: Evidence): Check | undefined {
  const holds = (cidr: string): boolean =>
    familyOf(cidr) === familyOf(address) && ipaddr.parse(address).match(ipaddr.parseCIDR(cidr));
  const podRange = nodes.flatMap(({ spec }) => spec.podCIDRs ?? []).find(holds);
  const range = podRange ?? serviceCIDRs.find(holds);
  if (!range) return undefined;
  return fault(
    'traffic',
    doctorReasons.ExternalIPInClusterRange(
      `The external IP ${address} lies in ${range}, from which the cluster gives addresses to ${podRange ? 'Pods' : 'Services'}.`,
      {
        fix: 'Choose a free address of the network that the nodes are on.',
      },
    ),
  );
}

function nodesOwn(address: string, { nodes, kubeProxy }: Evidence): Check | undefined {
  const node = nodes?.find(({ status }) => status?.addresses?.some((it) => sameAddress(it.address, address)));
  if (!node) return undefined;
  const danger = 'every node takes that address for its own, and can lose contact with the real one';
  const isIPVS = kubeProxy?.mode === 'ipvs';
  const effect = isIPVS
    ? `kube-proxy runs in ipvs mode, in which ${danger}.`
    : `It works only while that node is up.${kubeProxy ? '' : ` kube-proxy's mode is unknown; in ipvs mode ${danger}.`}`;
  return (isIPVS ? fault : hint)(
    'traffic',
    doctorReasons.ExternalIPOfNode(
      `The external IP ${address} belongs to node ${node.metadata.name}. ${effect} ${DEPRECATED}`,
      {
        fix: `Choose a free address. ${useLoadBalancer('that address')}`,
      },
    ),
  );
}

function announcedForAnother(address: string, { services }: Evidence): Check | undefined {
  const holder = services.find((other) => showsAddress(other, address));
  if (!holder) return undefined;
  return hint(
    'traffic',
    doctorReasons.ExternalIPDeprecated(
      `The external IP ${address} is reachable only because the load balancer gave it to Service ${keyOf(holder)}. ${DEPRECATED}`,
      {
        fix: 'Drop externalIPs. LoadBalancer Services of one namespace can share an address by claiming the same ReservedIP.',
      },
    ),
  );
}

/** Only a hint, since a router or keepalived may bring the address to a node, which the API does not show. */
function notAnnounced(address: string, { nodes, kubeProxy }: Evidence): Check {
  const premise = nodes
    ? `${address} is no node's address`
    : `Unless ${address} is a node's address, it is on no machine`;
  return hint(
    'traffic',
    doctorReasons.ExternalIPNotAnnounced(
      `${premise}, and nothing in the cluster announces it: externalIPs only handles packets that already reach a node. Unless your network routes it to one, other machines get "no route to host", even if it works from the nodes. ${arpNote(kubeProxy)} ${DEPRECATED}`,
      {
        fix:
          useLoadBalancer(address) +
          (kubeProxy?.mode === 'ipvs' && !kubeProxy.strictARP
            ? ' MetalLB needs ipvs.strictARP: true in kube-proxy.'
            : ''),
      },
    ),
  );
}

function arpNote(kubeProxy: Evidence['kubeProxy']): string {
  if (!kubeProxy) return "kube-proxy's mode is unknown.";
  if (kubeProxy.mode !== 'ipvs') return `In kube-proxy's ${kubeProxy.mode} mode no node answers ARP for it.`;
  return kubeProxy.strictARP
    ? "In kube-proxy's ipvs mode with strictARP, no node answers ARP for it."
    : "In kube-proxy's ipvs mode without strictARP, it may work by accident, as every node then answers ARP for it.";
}

/** Workloads that give LoadBalancer Services an address, or can be set up to. */
const IMPLEMENTATIONS = /metallb|kube-vip|purelb|openelb|loxilb|^svclb-|^cilium$|cloud-controller|load-?balancer/;
/** The nodes of these have a providerID, and yet no cloud. */
const NO_CLOUD = /^(kind|metal3|docker|talos):/;

/** Some controllers give a host name in place of an address. */
function hasIngress({ status }: Service): boolean {
  return !!status?.loadBalancer?.ingress?.length;
}

/** For a Service that no provider of ours serves. */
export function checkLoadBalancer(service: Service, evidence: Evidence): Check[] {
  const { type = 'ClusterIP', ports = [], externalIPs = [] } = service.spec;
  if (type === 'LoadBalancer') {
    const given = listed(addressesOf(service)) || 'a host name';
    return [hasIngress(service) ? ok('load-balancer', `It gave the Service ${given}.`) : whyPending(service, evidence)];
  }
  if (externalIPs.length > 0) return [];
  const reached =
    type === 'NodePort'
      ? `Clients use a node's address and port ${listed(ports.map(({ nodePort }) => String(nodePort)))}.`
      : 'It is for use inside the cluster.';
  return [ok('load-balancer', `None: a Service of type ${type} never shows an external IP. ${reached}`)];
}

function whyPending(service: Service, evidence: Evidence): Check {
  const { loadBalancerClass } = service.spec;
  const events = eventsOf(service, evidence).filter(({ source }) => source?.component !== PROGRAM);
  const warning = events.findLast(({ type }) => type === 'Warning');
  if (warning) {
    return fault(
      'load-balancer',
      azureReasons.LoadBalancerFailed(
        `The Service is pending, and its load balancer says (${warning.reason}): ${warning.message?.slice(0, 600)}`,
        {
          fix: 'Correct what it names. All its events are in:',
          command: kubectlOn('describe', 'service', service),
        },
      ),
    );
  }
  if (loadBalancerClass && events.length === 0) {
    return fault(
      'load-balancer',
      doctorReasons.LoadBalancerClassNotServed(
        `The Service is pending, and no controller has answered for its loadBalancerClass ${loadBalancerClass}. All others ignore it.`,
        {
          fix: 'Install the controller of that class, or recreate the Service without loadBalancerClass.',
        },
      ),
    );
  }
  const sign = events.length > 0 ? 'it has events' : signOfImplementation(evidence);
  if (!sign && evidence.nodes && evidence.workloads) return noLoadBalancer();
  return fault(
    'load-balancer',
    doctorReasons.Pending(
      sign
        ? `The Service is pending with no error, though the cluster may have a load balancer: ${sign}.`
        : 'The Service is pending, and nothing that you may read shows a load balancer. The cluster may have none.',
      {
        fix: "Check that a load balancer is installed and has addresses to give, and read its controller's log. On bare metal, install MetalLB.",
      },
    ),
  );
}

function noLoadBalancer(): Check {
  return fault(
    'load-balancer',
    doctorReasons.NoLoadBalancer(
      'The cluster has no load balancer, so the Service stays pending. Kubernetes brings none of its own, and spec.loadBalancerIP only asks one for an address.',
      {
        fix: `Install MetalLB, and ${PROGRAM} with provider: metallb. Then apply a ReservedIP with a free address of your network in spec.address, and the Service in spec.serviceNames.`,
      },
    ),
  );
}

function signOfImplementation({ services, workloads, nodes }: Evidence): string | undefined {
  const served = services.find((service) => hasIngress(service) && !service.spec.loadBalancerClass);
  if (served) return `Service ${keyOf(served)} has an address`;
  const workload = workloads?.find(({ metadata }) => IMPLEMENTATIONS.test(metadata.name));
  if (workload) return `it runs ${keyOf(workload)}`;
  const providerID = nodes?.map(({ spec }) => spec.providerID).find((id) => id && !NO_CLOUD.test(id));
  return providerID && `its nodes are from ${providerID.split(':')[0]}`;
}

/** A load balancer steers clear of nodes that have no Pod. A client that picks a node itself does not. */
export function checkLocalPolicy(service: Service, evidence: Evidence): Check[] {
  const ready = readyEndpoints(service, evidence);
  if (service.spec.externalTrafficPolicy !== 'Local' || hasIngress(service) || !ready || !evidence.nodes) return [];

  const serving = new Set(ready.values());
  const dropping = evidence.nodes.map(({ metadata }) => metadata.name).filter((name) => !serving.has(name));
  if (dropping.length === 0) return [];
  const which = serving.size === 0 ? 'every node' : listed(dropping);
  return [
    localPolicyHint(
      service,
      `With externalTrafficPolicy: Local, a node that has no ready Pod of the Service drops its traffic, NodePort included. For now that is ${which}.`,
    ),
  ];
}

export function localPolicyHint(service: Service, message: string): Check {
  return hint(
    'traffic',
    doctorReasons.LocalTrafficPolicy(message, {
      fix: "Keep Local only if the Pods must see the client's address. Otherwise let every node reach every Pod:",
      command: kubectlOn('patch', 'service', service, '-p', '{"spec":{"externalTrafficPolicy":"Cluster"}}'),
    }),
  );
}
