// MetalLB's part in `plan`. Our pools go with the old cluster, and the user's own are taken to come back.
import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { canonicalAddress } from '../../api/address.ts';
import { Failure, kubectlOn } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { type Service, splitList } from '../../api/service.ts';
import { portKeysOf } from '../../api/trim.ts';
import type { MetalLBConfig } from '../../config/schema.ts';
import { hasStatus } from '../../kube/client.ts';
import { NODES } from '../../kube/resources.ts';
import { planPool } from '../../metallb/plan.ts';
import {
  addressRequests,
  advertisementFor,
  L2_ADVERTISEMENTS,
  ownerOf,
  type Pool,
  POOLS,
  poolsContaining,
  requestedPool,
  reservedAddress,
  sharingKeyOf,
} from '../../metallb/pool.ts';
import { notInstalled } from '../../metallb/provider.ts';
import { metallbRules } from '../../metallb/service-rules.ts';
import { readFacts } from '../shared/account-facts.ts';
import { type AccountedAddress, accountOf } from '../shared/account.ts';
import type { ProviderPlan, ProviderRequest, Refusal, ReservationOutcome } from './provider.ts';

const metadata = z.object({ name: z.string(), labels: z.record(z.string(), z.string()).optional() });
const poolManifest = z.object({
  metadata,
  spec: z.object({ addresses: z.array(z.string()), autoAssign: z.boolean().optional() }),
});

const NO_CLUSTER =
  'No cluster was read, so the addresses are those that the input pins. One that it lacks is not seen.';

export async function planOnMetalLB(config: MetalLBConfig, request: ProviderRequest): Promise<ProviderPlan> {
  const { installation, reservations, files } = request;
  const { kube } = installation;
  const { namespace } = config.metallb;
  const [facts, nodes = [], notes] = await Promise.all([
    readFacts(installation),
    kube?.list(NODES),
    kube ? advertisementNotes(config, request) : [NO_CLUSTER],
  ]);
  const account = accountOf(facts);
  const present = new Set(account.addresses.map(({ address }) => address));

  const livePools = (facts.pools ?? []).filter((pool) => !ownerOf(pool));
  const givenPools = files?.manifestsOf(POOLS, poolManifest) ?? livePools;
  const pools = new Map<string, Pool>(
    [...livePools, ...givenPools].map((it) => [it.metadata.name, { ...it, metadata: { ...it.metadata, namespace } }]),
  );
  const ownPools = new OwnPools(kube || pools.size > 0 ? [...pools.values()] : undefined, givenPools);
  const reservationOutcomes = new Map<string, ReservationOutcome>();
  for (const reservation of reservations) {
    // Each is planned as it arrives, so the first to ask for an address has it.
    const observed = { config, pools: [...pools.values()], nodes, reservations: [], servicesShowing: () => [] };
    const plan = planPool(reservation, observed);
    if (plan.step === 'refuse') {
      reservationOutcomes.set(keyOf(reservation), { result: 'blocked', finding: plan.finding });
      continue;
    }
    pools.set(plan.pool.metadata.name, plan.pool);
    const address = reservedAddress(plan.pool)!;
    ownPools.reserved.set(address, keyOf(reservation));
    const result = !kube || present.has(address) ? 'same' : 'new';
    reservationOutcomes.set(keyOf(reservation), { result, facts: { address } });
    if (!kube) account.addresses.push({ ...PINNED, address, owner: keyOf(reservation) });
  }
  if (!kube) {
    const requests = files!.services.flatMap((service) =>
      requestedBy(service).map((address) => ({ address, service })),
    );
    for (const [address, asking] of Map.groupBy(requests, (it) => it.address)) {
      if (!ownPools.mayHave(address)) continue;
      account.addresses.push({ ...PINNED, address, services: asking.map(({ service }) => service) });
    }
  }

  const rules = metallbRules({
    namespace,
    poolNamed: (name) => pools.get(name),
    speakerInputsOf: () => ({ slices: [], nodes, advertisements: undefined, announced: false }),
  });
  return {
    facts,
    account,
    reservationOutcomes,
    rulesFor: () => rules,
    serve: (service, reserved) => (reserved.length > 0 ? [] : ownPools.serve(service)),
    doubtOn: (address) => ownPools.doubtOn(address),
    notes,
  };
}

/** An address that is known only from the input. */
const PINNED: Omit<AccountedAddress, 'address'> = {
  ...{ services: [], remembers: [], inbound: true, outbound: false, isOurs: true },
  ...{ state: 'protected', cause: 'PinnedByService', evidence: 'The input pins it.' },
};

function requestedBy(service: Service): string[] {
  const [request] = service.spec.type === 'LoadBalancer' ? addressRequests(service) : [];
  return request ? splitList(request.value).map((it) => (isIP(it) ? canonicalAddress(it) : it)) : [];
}

/** What MetalLB gives, from the user's own pools, to the Services that have no ReservedIP. */
class OwnPools {
  /** The key of the ReservedIP that has each address, which none of these pools can then give. */
  readonly reserved = new Map<string, string>();
  /** Undefined if neither a cluster nor the input shows any, and so nothing is known of them. */
  readonly #pools: Pool[] | undefined;
  readonly #given: Pool[];
  readonly #users = new Map<string, Service[]>();
  /** Those from which some Service takes whichever address is free. */
  readonly #drawnOn = new Set<string>();

  constructor(pools: Pool[] | undefined, given: Pool[]) {
    this.#pools = pools;
    this.#given = given;
  }

  mayHave(address: string): boolean {
    if (!isIP(address) || this.reserved.has(address)) return false;
    return !this.#pools || poolsContaining(address, this.#pools).length > 0;
  }

  serve(service: Service): Refusal | string[] {
    const refusal = (message: string): Refusal => ({ reason: 'AllocationFailed', message });
    const addresses = requestedBy(service);
    if (addressRequests(service).length > 1) {
      return refusal('MetalLB rejects spec.loadBalancerIP beside the loadBalancerIPs annotation. Remove one.');
    }
    for (const address of addresses) {
      const owner = this.reserved.get(address);
      if (owner) return refusal(`It asks for ${address}, which only a Service that claims ${owner} may have.`);
      if (!this.mayHave(address)) return refusal(`It asks for ${address}, and no pool of yours has that address.`);
      const other = this.#users.get(address)?.find((it) => !mayShare(it, service));
      if (other) return refusal(`It asks for ${address}, and cannot share that with Service ${keyOf(other)}.`);
    }
    for (const address of addresses) this.#users.set(address, [...(this.#users.get(address) ?? []), service]);

    const wanted = requestedPool(service);
    for (const { metadata, spec } of addresses.length === 0 ? (this.#pools ?? []) : []) {
      if (wanted ? wanted === metadata.name : spec.autoAssign !== false) this.#drawnOn.add(metadata.name);
    }
    return addresses;
  }

  doubtOn(address: string): string | undefined {
    const [pool] = poolsContaining(address, this.#given);
    if (!pool) return 'Its Service asks for it, but its IPAddressPool is not in the input. Add that.';
    return this.#drawnOn.has(pool.metadata.name)
      ? 'Its Service asks for it, but one that asks for no address may get it first. Pin those too.'
      : undefined;
  }
}

function mayShare(one: Service, other: Service): boolean {
  const ports = new Set(portKeysOf(one));
  return (
    !!sharingKeyOf(one) && sharingKeyOf(one) === sharingKeyOf(other) && !portKeysOf(other).some((it) => ports.has(it))
  );
}

/** The operator makes each class's advertisement once, and leaves later edits alone. */
async function advertisementNotes(config: MetalLBConfig, { installation, files }: ProviderRequest): Promise<string[]> {
  const { namespace } = config.metallb;
  const live = await installation.kube!.list(L2_ADVERTISEMENTS, { namespace }).catch((error: unknown) => {
    throw hasStatus(error, 404) ? new Failure(notInstalled(namespace)) : error;
  });
  const given = files?.manifestsOf(L2_ADVERTISEMENTS, z.object({ metadata })).map((it) => it.metadata.name) ?? [];
  return Object.keys(config.classes).flatMap((className) => {
    const made = advertisementFor(className, namespace);
    const { name } = made.metadata;
    const found = live.find((it) => it.metadata.name === name);
    if (!found || given.includes(name) || isDeepStrictEqual(found.spec, made.spec)) return [];
    const print = kubectlOn('get', 'l2advertisement', found, '-o', 'yaml');
    return `The L2Advertisement ${name} was edited, and a new cluster gets it without the edit. Commit it: ${print}`;
  });
}
