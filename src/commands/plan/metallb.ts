import { z } from 'zod';
import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { MetalLBConfig } from '../../config/schema.ts';
import { hasStatus } from '../../kube/client.ts';
import { NODES } from '../../kube/resources.ts';
import { planPool } from '../../metallb/plan.ts';
import { ownerOf, type Pool, POOLS, reservedAddress } from '../../metallb/pool.ts';
import { notInstalled } from '../../metallb/provider.ts';
import { metallbRules } from '../../metallb/service-rules.ts';
import type { OldCluster, ProviderPlan, ProviderRequest, ReservationOutcome } from './provider.ts';

const poolManifest = z.object({
  metadata: z.object({ name: z.string(), labels: z.record(z.string(), z.string()).optional() }),
  spec: z.object({ addresses: z.array(z.string()) }),
});

const NO_CLUSTER = 'No cluster was read, so same means only that the manifests pin the address.';

/** Our pools go with the old cluster. The user's own are taken to come back, as the manifests or the cluster have them. */
export async function planOnMetalLB(config: MetalLBConfig, request: ProviderRequest): Promise<ProviderPlan> {
  const { reservations, manifestsOf, old } = request;
  const { namespace } = config.metallb;
  const [livePools, nodes] = old ? await Promise.all([listPools(old, namespace), old.kube.list(NODES)]) : [[], []];
  const present = livePools.flatMap((pool) => {
    const address = reservedAddress(pool);
    return address ? { address, owner: ownerOf(pool) } : [];
  });
  const reservedNow = new Set(present.map(({ address }) => address));

  const given = [...livePools.filter((pool) => !ownerOf(pool)), ...manifestsOf(POOLS, poolManifest)];
  const pools = new Map<string, Pool>(
    given.map((pool) => [pool.metadata.name, { ...pool, metadata: { ...pool.metadata, namespace } }]),
  );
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
    reservationOutcomes.set(keyOf(reservation), {
      result: !old || reservedNow.has(address) ? 'same' : 'new',
      facts: { address },
    });
  }

  const rules = metallbRules({
    namespace,
    poolNamed: (name) => pools.get(name),
    speakerInputsOf: () => ({ slices: [], nodes, advertisements: undefined, announced: false }),
  });
  return {
    reservationOutcomes,
    present,
    rulesFor: () => rules,
    isPrivate: () => false,
    notes: old ? [] : [NO_CLUSTER],
  };
}

function listPools({ kube }: OldCluster, namespace: string): Promise<Pool[]> {
  return kube.list(POOLS, { namespace }).catch((error: unknown) => {
    throw hasStatus(error, 404) ? new Failure(notInstalled(namespace)) : error;
  });
}
