// On MetalLB an address must leave its pool before it can have its own, and that pool is the user's, usually kept in
// git. So `adopt` changes nothing here. It works out the ReservedIPs, the classes and the pools, and a safe order.
import ipaddr from 'ipaddr.js';
import { familyOf, inRanges, parseRange, rangeOf, sameAddress } from '../../api/address.ts';
import { kubectlOn, messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { isTrue, knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { type ClusterView, indexed, namespaceTerm } from '../../binding/view.ts';
import { isOpenTo } from '../../config/classes.ts';
import type { MetalLBConfig } from '../../config/schema.ts';
import { listReservations } from '../../kube/resources.ts';
import { ownerOf, type Pool, poolsContaining } from '../../metallb/pool.ts';
import type { Cluster } from '../shared/installation.ts';
import { MetalLBInventory } from '../shared/metallb-inventory.ts';
import { listed } from '../shared/output.ts';
import { serviceNamesWith } from '../shared/service-names.ts';
import type { Flags } from '../usage.ts';
import { describe, type Outcome, type Sharers } from './adoption.ts';
import { conflictingClaim } from './discover.ts';

type Context = Cluster & { config: MetalLBConfig; flags: Flags<'adopt'> };

export async function adoptOnMetalLB(sets: Sharers[], context: Context): Promise<Outcome> {
  const { kube, config, flags, ui } = context;
  const [pools, existing] = await Promise.all([new MetalLBInventory(config, kube).pools(), listReservations(kube)]);
  const stored = indexed(existing);
  const findings: string[] = [];
  const reservations = sets.flatMap((sharers) => {
    try {
      return reservationFor(sharers, pools, stored, context);
    } catch (error) {
      findings.push(`${describe({ sharers })} is left as it is. ${messageOf(error)}`);
      return [];
    }
  });

  const open = reservations.filter((it) => !isInPlace(it, stored.get(keyOf(it))));
  if (sets.length === 0) ui.say('There is no address to adopt.');
  else if (open.length === 0 && findings.length === 0) ui.say('These addresses are adopted already.');
  if (open.length === 0) return { reservations, failures: findings };
  const steps = stepsFor(open, pools, config);
  if (flags.dryRun) ui.say(steps);
  return { reservations, failures: flags.dryRun ? findings : [...findings, steps] };
}

/** The one that has the address already, or else a new one with the name of the oldest Service. Throws if none can have it. */
function reservationFor(
  sharers: Sharers,
  pools: Pool[],
  stored: ClusterView['reservations'],
  context: Context,
): ReservedIP {
  const services = sharers.map(({ service }) => service);
  const [address, ...others] = new Set(sharers.flatMap(({ addresses }) => addresses));
  const { name, namespace } = services[0]!.metadata;
  if (others.length > 0)
    throw new Error("MetalLB takes both of a Service's addresses from one pool. Use one Service for each family.");
  if (services.some(({ metadata }) => metadata.namespace !== namespace)) {
    throw new Error('It is shared across namespaces, and a reserved address belongs to one.');
  }
  const owner = poolsContaining(address!, pools).map(ownerOf).find(Boolean) ?? `${namespace}/${name}`;
  const hasAddress = (it: ReservedIP): boolean => sameAddress(knownAddress(it) ?? it.spec.address, address);
  const existing = stored.find(namespaceTerm(services[0]!)).find(hasAddress);
  if (!existing && (stored.get(owner) ?? !owner.startsWith(`${namespace}/`))) {
    throw new Error(`It would be called ${owner}, which is taken. Write its ReservedIP by hand, with spec.address.`);
  }
  const metadata = existing?.metadata ?? { namespace, name: owner.split('/')[1]! };
  const conflict = services.map((it) => conflictingClaim(it, [metadata.name], stored)).find(Boolean);
  if (conflict) throw new Error(conflict);
  const spec = existing?.spec ?? {
    className: classFor(address!, namespace, context),
    ipFamily: familyOf(address!),
    reclaimPolicy: 'Retain',
  };
  return { metadata, spec: { ...spec, address, serviceNames: serviceNamesWith(services, spec.serviceNames) } };
}

/** The one of --class, or one that has the address already, or the only one, or else default. */
function classFor(address: string, namespace: string, { config: { classes }, flags }: Context): string {
  const open = Object.keys(classes).filter((name) => isOpenTo(classes[name]!, namespace));
  const chosen =
    flags.class ??
    open.find((name) => inRanges(address, classes[name]!.addresses)) ??
    (open.length === 1 ? open[0]! : 'default');
  if (open.includes(chosen)) return chosen;
  throw new Error(
    open.length > 0
      ? `Give --class one of those that are open to the namespace ${namespace}: ${open.join(', ')}.`
      : `The namespace ${namespace} may use no class. Add it to a class's namespaces in the chart's values.`,
  );
}

/** Whether the ReservedIP is Ready, and has each Service as one that claims it. */
function isInPlace({ spec }: ReservedIP, stored: ReservedIP | undefined): boolean {
  if (!stored || !isTrue(stored, 'Ready')) return false;
  const claiming = [...(stored.spec.serviceNames ?? []), ...(stored.status?.services ?? []).map(({ name }) => name)];
  return (spec.serviceNames ?? []).every((name) => claiming.includes(name));
}

/** The pools come last. Until a ReservedIP names a Service, nothing keeps MetalLB from giving it another address. */
function stepsFor(open: ReservedIP[], pools: Pool[], { classes }: MetalLBConfig): string {
  const addresses = open.map(({ spec }) => spec.address!);
  const outside = open.filter(({ spec }) => !inRanges(spec.address!, classes[spec.className]?.addresses ?? []));
  const values = [...Map.groupBy(outside, ({ spec }) => spec.className)].flatMap(([name, some]) => {
    const ranges = [...(classes[name]?.addresses ?? []), ...some.map(({ spec }) => `${spec.address}-${spec.address}`)];
    return [`    ${name}:`, `      addresses: ${JSON.stringify(ranges)}`];
  });
  const oldPools = new Set(addresses.flatMap((it) => poolsContaining(it, pools)).filter((pool) => !ownerOf(pool)));

  const steps = [
    values.length > 0 && ['Upgrade the chart with these values:', '  classes:', ...values],
    ['Apply the printed ReservedIPs, and commit them. The Services keep serving, and need no edit.'],
    oldPools.size > 0 && [
      'Wait until each says AddressInOtherPool and tells you to take its address out. The webhook has then recorded its Services:',
      '  kubectl describe reservedips -A',
    ],
    ...[...oldPools].map((pool) => stepForPool(pool, addresses)),
  ].filter((step) => !!step);
  return [
    `${listed(addresses)} ${addresses.length > 1 ? 'are' : 'is'} not adopted yet, and nothing was changed. In this order:`,
    ...steps.map((lines, index) => `  ${index + 1}. ${lines.join('\n     ')}`),
  ].join('\n');
}

function stepForPool(pool: Pool, taken: string[]): string[] {
  const addresses = (pool.spec.addresses ?? []).flatMap((range) => rangesWithout(range, taken));
  const outage = 'in your files too. Its adopted Services are unreachable until the operator has made their pools:';
  if (addresses.length === 0) {
    return [
      `Delete the pool ${pool.metadata.name}, which has no other address, ${outage}`,
      `  ${kubectlOn('delete', 'ipaddresspool', pool)}`,
    ];
  }
  const patch = kubectlOn(
    'patch',
    'ipaddresspool',
    pool,
    '--type=merge',
    '-p',
    JSON.stringify({ spec: { addresses } }),
  );
  return [`Change the pool ${pool.metadata.name}, ${outage}`, `  ${patch}`];
}

/** What is left of a pool's range without these addresses. One that has none of them stays as it is written. */
export function rangesWithout(text: string, addresses: string[]): string[] {
  const range = parseRange(text);
  const holes = addresses
    .filter((it) => inRanges(it, [text]))
    .map((it) => rangeOf(it).first)
    .sort((a, b) => Number(a - b));
  if (!range || holes.length === 0) return [text];
  const addressAt = (number: bigint): string => {
    const hex = number.toString(16).padStart(range.family === 'IPv4' ? 8 : 32, '0');
    return ipaddr.fromByteArray([...Buffer.from(hex, 'hex')]).toString();
  };
  const bounds = [range.first - 1n, ...holes, range.last + 1n];
  return bounds.slice(1).flatMap((end, index) => {
    const [first, last] = [bounds[index]! + 1n, end - 1n];
    return first <= last ? `${addressAt(first)}-${addressAt(last)}` : [];
  });
}
