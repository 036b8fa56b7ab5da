// Why MetalLB gives a Service no address, or does not announce it. MetalLB itself often says nothing of either.
import { isIP } from 'node:net';
import { overlap } from '../../api/address.ts';
import { command, type Finding, kubectlOn, type Remedy } from '../../api/finding.ts';
import { CLAIM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { addressesOf, keyOfField, type Service, showsAddress, splitList } from '../../api/service.ts';
import { coveringAdvertisements } from '../../metallb/announcement.ts';
import {
  addressRequests,
  type Advertisement,
  ownerOf,
  type Pool,
  poolsContaining,
  rangesOf,
  requestedPool,
} from '../../metallb/pool.ts';
import { metallbReasons } from '../../metallb/reasons.ts';
import { listed } from '../shared/output.ts';
import { type Check, fault, hint, ok } from './check.ts';
import { eventsOf, type Evidence, readyCount, type Workload } from './evidence.ts';
import type { MetalLBEvidence } from './metallb.ts';
import { doctorReasons } from './reasons.ts';

/** Mistakes in an advertisement that no status of MetalLB's shows. */
export function checkAdvertisements(
  service: Service,
  pool: Pool,
  metallb: MetalLBEvidence,
  evidence: Evidence,
): Check[] {
  const l2 = coveringAdvertisements(metallb.l2.advertisements, pool, service);
  const bgp = coveringAdvertisements(metallb.bgp.advertisements, pool, service);
  return l2.length > 0 ? checkInterfaces(service, l2, evidence) : checkPeers(bgp, metallb);
}

/** A speaker sends no event when it recovers, so a failure counts until an advertisement is edited. */
function checkInterfaces(service: Service, advertisements: Advertisement[], evidence: Evidence): Check[] {
  const failure = eventsOf(service, evidence).findLast(({ reason }) => reason === 'announceFailed');
  if (!failure || advertisements.some(({ spec }) => !spec?.interfaces?.length)) return [];
  const failedAt = Date.parse(failure.lastTimestamp ?? failure.metadata.creationTimestamp!);
  if (advertisements.some((advertisement) => lastEdit(advertisement) > failedAt)) return [];
  const interfaces = listed(advertisements.flatMap(({ spec }) => spec?.interfaces ?? []));
  const { name, namespace = '' } = advertisements[0]!.metadata;
  return [
    fault(
      'attachment',
      doctorReasons.AnnounceFailed(
        `The Service is to be announced on ${interfaces}, and MetalLB's speaker says: ${failure.message?.slice(0, 600)}`,
        {
          fix: 'Name an interface that the node has, or remove spec.interfaces:',
          command: command('kubectl', 'edit', 'l2advertisement', name, '-n', namespace),
        },
      ),
    ),
  ];
}

function lastEdit({ metadata }: Advertisement): number {
  return Math.max(...(metadata.managedFields ?? []).map(({ time = '' }) => Date.parse(time) || 0));
}

function checkPeers(advertisements: Advertisement[], { peers, namespace }: MetalLBEvidence): Check[] {
  if (!peers || advertisements.length === 0) return [];
  const hasPeer = ({ spec }: Advertisement): boolean =>
    peers.some(({ metadata }) => !spec?.peers?.length || spec.peers.includes(metadata.name));
  if (advertisements.some(hasPeer)) return [];
  const names = listed(advertisements.map(({ metadata }) => metadata.name));
  return [
    fault(
      'attachment',
      doctorReasons.NoBGPPeer(
        `The BGPAdvertisement ${names} has no BGPPeer to announce to, so no router learns the address.`,
        {
          fix: "Make a BGPPeer for your router, and check the advertisement's spec.peers against:",
          command: command('kubectl', 'get', 'bgppeers', '-n', namespace),
        },
      ),
    ),
  ];
}

/** Whether MetalLB gave the Service an address, and if not, why. */
export function checkAllocation(service: Service, metallb: MetalLBEvidence, evidence: Evidence): Check {
  const shown = listed(addressesOf(service));
  const badRequest = malformedRequest(service) ?? doubleRequest(service);
  const foreign = givenByAnother(service, metallb, evidence);
  if (foreign) return fault('load-balancer', foreign);
  // MetalLB leaves a live Service its address, but would not give it one again.
  if (shown) return badRequest ? hint('load-balancer', badRequest) : ok('load-balancer', `MetalLB gave it ${shown}.`);
  return fault(
    'load-balancer',
    badRequest ??
      noPool(service, metallb) ??
      unavailableAddress(service, metallb, evidence) ??
      lastWord(service, metallb, evidence),
  );
}

/** MetalLB passes over such a Service without an event. */
export function checkClass(service: Service, { lbClass }: MetalLBEvidence, evidence: Evidence): Check[] {
  const { type, loadBalancerClass } = service.spec;
  const isAnswered = !!service.status?.loadBalancer?.ingress?.length || eventsOf(service, evidence).length > 0;
  if (type !== 'LoadBalancer' || isAnswered) return [];
  const named = (name: string | undefined): string => (name ? `loadBalancerClass ${name}` : 'no loadBalancerClass');
  return [
    fault(
      'load-balancer',
      doctorReasons.LoadBalancerClassNotServed(
        `The Service has ${named(loadBalancerClass)}, and MetalLB serves only those with ${named(lbClass)}. Nothing else has answered.`,
        {
          fix: `Recreate the Service with ${named(lbClass)}: the field cannot be changed.`,
        },
      ),
    ),
  ];
}

function malformedRequest(service: Service): Finding | undefined {
  const bad = addressRequests(service).find(({ value }) => !splitList(value).every((it) => isIP(it)));
  return (
    bad &&
    doctorReasons.InvalidAddress(
      `${keyOfField(bad.field)} is ${JSON.stringify(bad.value.slice(0, 100))}, which MetalLB cannot read as an address.`,
      {
        fix: 'Write a bare address, with no mask or port.',
      },
    )
  );
}

function doubleRequest(service: Service): Finding | undefined {
  if (addressRequests(service).length < 2) return undefined;
  return metallbReasons.ConflictingAddressRequest(
    'The Service has both spec.loadBalancerIP and the loadBalancerIPs annotation, which MetalLB rejects even when they agree.',
    {
      fix: 'Remove spec.loadBalancerIP.',
    },
  );
}

function noPool(service: Service, { pools, namespace }: MetalLBEvidence): Finding | undefined {
  const fix = `Name the Service in spec.serviceNames of a ReservedIP, or make an IPAddressPool and an L2Advertisement in namespace ${namespace}.`;
  const wanted = requestedPool(service);
  if (wanted && !pools.some(({ metadata }) => metadata.name === wanted))
    return doctorReasons.PoolNotFound(`The Service asks for the pool ${wanted}, which does not exist.`, {
      fix,
    });
  if (pools.length === 0)
    return doctorReasons.NoPool('MetalLB has no pool of addresses to give out.', {
      fix,
    });
  const asksForNothing = !wanted && addressRequests(service).length === 0;
  if (!asksForNothing || pools.some(({ spec }) => spec.autoAssign !== false)) return undefined;
  return doctorReasons.NoPool('The Service asks for no address, and no pool gives one out unasked.', {
    fix,
  });
}

function unavailableAddress(service: Service, { pools }: MetalLBEvidence, { services }: Evidence): Finding | undefined {
  for (const address of addressRequests(service).flatMap(({ value }) => splitList(value))) {
    const [pool] = poolsContaining(address, pools);
    if (!pool) {
      return doctorReasons.AddressInNoPool(`The Service asks for ${address}, which is in none of MetalLB's pools.`, {
        fix: 'Apply a ReservedIP with that spec.address and the Service in spec.serviceNames, or add the address to a pool.',
      });
    }
    if (ownerOf(pool)) {
      return doctorReasons.AddressReserved(
        `The Service asks for ${address}, which is kept for Services that claim ReservedIP ${ownerOf(pool)}.`,
        {
          fix: `If the Service is in that namespace, name it in spec.serviceNames there, or give it the annotation ${CLAIM}. Otherwise choose another address.`,
        },
      );
    }
    const holder = services.find((other) => showsAddress(other, address));
    if (holder) {
      return doctorReasons.AddressTaken(`The Service asks for ${address}, which Service ${keyOf(holder)} has.`, {
        fix: 'Choose another, or share it. That needs the same metallb.io/allow-shared-ip on both, different ports, and either externalTrafficPolicy: Cluster on both, or Local with the same selector.',
      });
    }
  }
  return undefined;
}

function lastWord(service: Service, { namespace }: MetalLBEvidence, evidence: Evidence): Finding {
  const failure = eventsOf(service, evidence).findLast(({ reason }) => reason === 'AllocationFailed');
  if (failure) {
    return doctorReasons.AllocationFailed(`MetalLB says: ${failure.message?.slice(0, 600)}`, {
      fix: 'Check that a pool which admits the Service has a free address of its family:',
      command: command('kubectl', 'get', 'ipaddresspools', '-n', namespace, '-o', 'yaml'),
    });
  }
  return doctorReasons.Pending('The Service is pending, and no error from MetalLB can be seen.', {
    fix: `If it lasts, read the log of the controller in namespace ${namespace}, and watch:`,
    command: kubectlOn('describe', 'service', service),
  });
}

export function checkExternalIPsInPools(service: Service, { pools }: MetalLBEvidence): Check[] {
  return (service.spec.externalIPs ?? []).flatMap((address) =>
    poolsContaining(address, pools).map(({ metadata }) =>
      hint(
        'traffic',
        doctorReasons.ExternalIPInPool(
          `The external IP ${address} is in MetalLB's pool ${metadata.name}. MetalLB does not look at externalIPs, and may give the address to another Service.`,
          {
            fix: 'Drop externalIPs, and have a Service of type LoadBalancer ask for the address.',
          },
        ),
      ),
    ),
  );
}

const EFFECTS = { controller: 'no Service is given an address', speaker: 'no address is announced' };

export function checkInstallation(metallb: MetalLBEvidence, evidence: Evidence): Check[] {
  return [
    ok('provider', `MetalLB, in namespace ${metallb.namespace}.`),
    ...checkComponent('controller', metallb),
    ...checkComponent('speaker', metallb),
    ...checkConfiguration(metallb),
    ...checkStrictARP(metallb, evidence),
    ...checkServiceLB(metallb, evidence),
  ];
}

/** ServiceLB makes a DaemonSet for each Service, and passes over those that have a loadBalancerClass. */
function checkServiceLB({ lbClass }: MetalLBEvidence, { workloads }: Evidence): Check[] {
  const sign = workloads?.find(({ metadata }) => metadata.labels?.['svccontroller.k3s.cattle.io/svcname']);
  if (!sign || lbClass) return [];
  const cause = `k3s's own ServiceLB runs beside MetalLB, as the DaemonSet ${keyOf(sign)} shows. Each overwrites the address that the other gives a Service.`;
  return [fault('provider', doctorReasons.ServiceLBRunning(cause, { fix: DISABLE_SERVICELB }))];
}

const DISABLE_SERVICELB = 'Restart each k3s server with --disable servicelb.';

/** MetalLB gives no address that is in none of its pools, so something else has written that status. */
function givenByAnother(service: Service, { pools }: MetalLBEvidence, { nodes = [] }: Evidence): Finding | undefined {
  const outside = addressesOf(service).filter((address) => poolsContaining(address, pools).length === 0);
  if (outside.length === 0) return undefined;
  const cause = `The Service shows ${listed(outside)}, which is in none of MetalLB's pools`;
  return nodes.some(({ status }) => status?.addresses?.some(({ address }) => outside.includes(address)))
    ? doctorReasons.ServiceLBRunning(`${cause} and is a Node's own, as k3s's ServiceLB gives.`, {
        fix: DISABLE_SERVICELB,
      })
    : doctorReasons.AddressInNoPool(`${cause}, so MetalLB does not announce it.`, {
        fix: 'Put it back in a pool, or stop the other controller that gave it.',
      });
}

function checkComponent(name: keyof typeof EFFECTS, metallb: MetalLBEvidence): Check[] {
  const workload = metallb[name];
  // A cluster may leave announcing to something else, and then has no speaker and no advertisement.
  const isNeeded = name === 'controller' || metallb.l2.advertisements.length + metallb.bgp.advertisements.length > 0;
  if (workload === undefined || !isNeeded || (workload && readyCount(workload) > 0)) return [];
  const cause = `MetalLB has no ready ${name}, so ${EFFECTS[name]}.`;
  const refusal = name === 'speaker' && workload ? metallb.speakerRefusal : undefined;
  const said = refusal ? ` Its Pods cannot be created: ${refusal.slice(0, 600)}` : '';
  return [fault('provider', doctorReasons.MetalLBNotRunning(cause + said, howToStart(workload, refusal, metallb)))];
}

function howToStart(workload: Workload | null, refusal: string | undefined, { namespace }: MetalLBEvidence): Remedy {
  if (!workload) return { fix: `Install it again in namespace ${namespace}.` };
  if (refusal?.includes('PodSecurity')) {
    const label = 'pod-security.kubernetes.io/enforce=privileged';
    return {
      fix: "The speaker needs the nodes' network, so allow that in its namespace:",
      command: command('kubectl', 'label', 'namespace', namespace, label, '--overwrite'),
    };
  }
  return {
    fix: 'Its events, or those of its Pods, say why:',
    command: command('kubectl', 'describe', 'deployments,daemonsets,pods', '-n', namespace),
  };
}

function checkConfiguration({ pools, states, namespace }: MetalLBEvidence): Check[] {
  const overlaps = pools.flatMap((pool, index) => {
    const overlapping = pools
      .slice(index + 1)
      .find((other) => rangesOf(pool).some((range) => rangesOf(other).some((it) => overlap(range, it))));
    if (!overlapping) return [];
    return fault(
      'provider',
      doctorReasons.PoolsOverlap(
        `The pools ${pool.metadata.name} and ${overlapping.metadata.name} overlap, so MetalLB ignores every change to its configuration.`,
        {
          fix: 'Take the shared addresses out of one. Deleting a pool that is in use takes its addresses away at once.',
          command: command('kubectl', 'get', 'ipaddresspools', '-n', namespace),
        },
      ),
    );
  });
  const invalid = states.find(({ status }) => status?.result === 'Invalid');
  if (overlaps.length > 0 || !invalid) return overlaps;
  return [
    fault(
      'provider',
      doctorReasons.ConfigurationInvalid(
        `MetalLB rejects its configuration, and goes on with the last good one: ${invalid.status?.errorSummary}`,
        {
          fix: 'Correct the object that it names. Each part of MetalLB reports in:',
          command: command('kubectl', 'get', 'configurationstates', '-n', namespace, '-o', 'yaml'),
        },
      ),
    ),
  ];
}

function checkStrictARP({ l2 }: MetalLBEvidence, { kubeProxy }: Evidence): Check[] {
  if (l2.advertisements.length === 0 || kubeProxy?.mode !== 'ipvs' || kubeProxy.strictARP) return [];
  return [
    fault(
      'provider',
      doctorReasons.StrictARPOff(
        "kube-proxy runs in ipvs mode without strictARP, so every node answers ARP for MetalLB's addresses.",
        {
          fix: 'Set ipvs.strictARP: true (in Kubespray, kube_proxy_strict_arp) and restart kube-proxy. Any externalIPs that worked by accident then stop.',
        },
      ),
      [
        'kubectl edit configmap kube-proxy -n kube-system',
        'kubectl rollout restart daemonset kube-proxy -n kube-system',
      ],
    ),
  ];
}
