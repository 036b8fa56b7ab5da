import { trimService } from '../api/trim.ts';
import { Failure, type Finding } from '../api/finding.ts';
import { keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { conditionOf, type ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import {
  type AddressesOfNote,
  askedBy,
  givenUp,
  type Leadership,
  type Pending,
  type Provider,
  type ProviderContext,
  type Released,
  type Report,
  type ServiceRules,
  type Task,
} from '../binding/provider.ts';
import { classNamed } from '../config/classes.ts';
import type { MetalLBConfig } from '../config/schema.ts';
import { hasStatus, KubeError } from '../kube/client.ts';
import { FreshLister } from '../kube/fresh-lister.ts';
import { SERVICES } from '../kube/resources.ts';
import { WriteGuard } from '../runtime/write-guard.ts';
import { MetalLBCache, reportDrift } from './cache.ts';
import { type Plan, planPool } from './plan.ts';
import {
  advertisementFor,
  isUserOf,
  L2_ADVERTISEMENTS,
  ownerOf,
  type Pool,
  poolNameOf,
  POOLS,
  reservedAddress,
  retainedAddressIn,
  SERVICES_ANNOTATION,
} from './pool.ts';
import { metallbReasons } from './reasons.ts';
import { metallbRules } from './service-rules.ts';

/** These wait on a Service with no claim, or on other pools, whose changes are not reported as drift. */
const RECHECKED = [metallbReasons.AddressShownElsewhere, reasons.TooManyRetained];
const RECHECK_MS = 5000;
const STARTING_RECHECK_MS = 1000;
const FIND_WHAT_UNDOES_IT =
  'Look for a GitOps tool, controller or mutating webhook that changes or prunes it, and make that leave it alone.';

/** One MetalLB pool for each address, closed to all but the Services that claim it. */
export class MetalLBProvider implements Provider {
  readonly rules: ServiceRules;
  readonly #config: MetalLBConfig;
  readonly #context: ProviderContext;
  readonly #cache: MetalLBCache;
  readonly #storedServices: FreshLister<Service>;
  readonly #guard: WriteGuard;
  #lastTurn: Promise<unknown> = Promise.resolve();

  constructor(config: MetalLBConfig, context: ProviderContext) {
    this.#config = config;
    this.#context = context;
    this.#cache = new MetalLBCache(context.kube, config);
    this.#storedServices = new FreshLister(context.kube, SERVICES, context.clock, { trim: trimService });
    this.#guard = new WriteGuard(context.clock);
    this.rules = metallbRules(this.#cache);
  }

  start(signal: AbortSignal): Promise<void> {
    return this.#cache.start(signal);
  }

  lead(leadership: Leadership): void {
    reportDrift(this.#cache, this.#context, leadership);
  }

  async ensure(task: Task): Promise<Report | Pending> {
    const { installed, namespace } = this.#cache;
    if (!installed) return { ready: notInstalled(namespace) };
    try {
      return await this.#ensurePool(task);
    } catch (error) {
      if (!isStillStarting(error, task.reservation)) throw error;
      return { pending: { ...error.finding, severity: 'wait' }, recheckMs: STARTING_RECHECK_MS };
    }
  }

  async #ensurePool(task: Task): Promise<Report | Pending> {
    const { reservation } = task;
    const cached = this.#plan(reservation, this.#cache.pools.all());
    // Before the pool, so that one which changes class is never left without an advertisement.
    const unfinished = cached.step === 'refuse' ? undefined : await this.#advertise(task);
    if (cached.step === 'none') this.#guard.noteAsAsked(cached.pool.metadata.name);
    const isSettled = !task.fresh && (cached.step === 'none' || cached.step === 'refuse');
    const plan = isSettled ? cached : await this.#inTurn(() => this.#converge(task));
    return { ...reportOf(plan, reservation), unfinished };
  }

  async release(task: Task): Promise<Released | Pending> {
    const { kube, services, servicesShowing } = this.#context;
    const { address } = task.reservation.spec;
    const kept = { released: reasons.AddressKept('The ReservedIP had no pool of its own, so nothing was deleted.') };
    if (!address || !this.#cache.installed) return kept;
    const isOwn = (pool: Pool | undefined): boolean =>
      pool?.metadata.name === poolNameOf(address) &&
      ownerOf(pool) === keyOf(task.reservation) &&
      !!reservedAddress(pool);

    const shownBy = servicesShowing(address);
    if (shownBy.length > 0 && isOwn(this.#cache.poolNamed(poolNameOf(address)))) return stillUsed(address, shownBy);
    // Deleting a pool takes its address away at once, so the cache alone is not trusted with this.
    const isUser = isUserOf(address);
    const listed = await this.#storedServices.find(isUser);
    return this.#inTurn(async () => {
      const selection = { namespace: this.#cache.namespace, fieldSelector: `metadata.name=${poolNameOf(address)}` };
      const pool = (await kube.list(POOLS, selection)).find(isOwn);
      if (!pool) return kept;
      const users = listed.length > 0 ? listed : services.all().filter(isUser);
      if (users.length > 0) return stillUsed(address, users);
      await task.confirm();
      await kube.delete(POOLS, pool);
      return {
        released: reasons.AddressDeleted(`The pool ${pool.metadata.name} was deleted, which frees ${address}.`),
      };
    });
  }

  async remember(address: string, revise: (remembered: string[]) => string[]): Promise<void> {
    const pool = this.#cache.poolNamed(poolNameOf(address));
    const remembered = pool && retainedAddressIn(pool)?.services;
    const names = remembered && revise(remembered);
    if (!pool || !names || names === remembered) return;
    const annotations = { ...pool.metadata.annotations, [SERVICES_ANNOTATION]: names.join() };
    const revised = { ...pool, metadata: { ...pool.metadata, annotations } };
    try {
      await this.#guard.attempt({ target: `${pool.metadata.name} services`, asked: names }, async () =>
        this.#cache.pools.accept(await this.#context.kube.replace(POOLS, revised)),
      );
    } catch (error) {
      throw explained(error, this.#cache.namespace);
    }
  }

  addressesOfNote(): AddressesOfNote {
    const unused = this.#cache.pools.all().flatMap((pool) => {
      const address = reservedAddress(pool);
      if (!address || this.#context.servicesShowing(address).length > 0) return [];
      return { name: pool.metadata.name, address, owner: ownerOf(pool)! };
    });
    return { unused };
  }

  #plan(reservation: ReservedIP, pools: Pool[]): Plan {
    const { reservations, servicesShowing } = this.#context;
    const nodes = this.#cache.nodes.all();
    return planPool(reservation, {
      config: this.#config,
      pools,
      nodes,
      reservations: reservations.all(),
      servicesShowing,
      hasReservation: (key) => !!reservations.get(key),
    });
  }

  async #converge({ reservation, confirm }: Task): Promise<Plan> {
    const { kube } = this.#context;
    const pools = await kube.list(POOLS, { namespace: this.#cache.namespace });
    const plan = this.#plan(reservation, pools);
    if (plan.step === 'none' || plan.step === 'refuse') return plan;
    const { name } = plan.pool.metadata;
    const stored = pools.find(({ metadata }) => metadata.name === name);
    const write = { target: name, asked: askedBy(reservation), found: [stored?.metadata.labels, stored?.spec] };
    if (!this.#guard.allows(write))
      return { step: 'refuse', finding: givenUp(`The pool ${name}`, FIND_WHAT_UNDOES_IT, reservation) };
    await confirm();
    const pool = await (plan.step === 'create' ? kube.create(POOLS, plan.pool) : kube.replace(POOLS, plan.pool));
    this.#guard.noteAccepted(write);
    return { step: 'none', pool };
  }

  /** Runs `work` alone, whatever its class, so that no write of ours comes between its read of the pools and its own. */
  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const turn = this.#lastTurn.then(work).catch((error: unknown) => {
      throw explained(error, this.#cache.namespace);
    });
    this.#lastTurn = turn.catch(() => undefined);
    return turn;
  }

  /** One that exists is left as it is, so that an administrator can limit it to some nodes or interfaces. */
  async #advertise({ reservation, fresh }: Task): Promise<Finding | undefined> {
    const { className } = reservation.spec;
    const { namespace, advertisements } = this.#cache;
    const wanted = advertisementFor(className, namespace);
    const target = `advertisement ${className}`;
    if (classNamed(this.#config.classes, className)?.advertise !== 'L2') return undefined;
    if (advertisements.get(keyOf(wanted))) return void this.#guard.noteAsAsked(target);
    if (fresh) this.#guard.forget(target);
    try {
      if (await this.#guard.attempt({ target }, () => this.#context.kube.create(L2_ADVERTISEMENTS, wanted)))
        return undefined;
      return givenUp(`The L2Advertisement ${wanted.metadata.name}`, FIND_WHAT_UNDOES_IT, reservation);
    } catch (error) {
      if (hasStatus(error, 409)) return undefined;
      throw explained(error, namespace);
    }
  }
}

/**
 * MetalLB's CRDs come well before its webhook serves. As a mere failure, that would leave the reservation
 * stalled on a cause that has ended, and at the slow pace of one that is stalled.
 */
function isStillStarting(error: unknown, reservation: ReservedIP): error is Failure {
  return (
    error instanceof Failure &&
    error.finding.reason === metallbReasons.MetalLBUnavailable.reason &&
    conditionOf(reservation, 'Ready')?.reason === metallbReasons.MetalLBNotInstalled.reason
  );
}

function reportOf(plan: Plan, { status }: ReservedIP): Report | Pending {
  if (plan.step === 'refuse') {
    const { finding } = plan;
    return RECHECKED.some(({ reason }) => reason === finding.reason)
      ? { pending: finding, recheckMs: RECHECK_MS }
      : { ready: finding };
  }
  const { name, creationTimestamp } = plan.pool.metadata;
  const address = reservedAddress(plan.pool);
  return {
    facts: { address, reservedAt: status?.reservedAt ?? creationTimestamp },
    ready: reasons.Reserved(`${address} is reserved as the MetalLB pool ${name}.`),
    active: reasons.HeldHere('This cluster has the address.'),
  };
}

function stillUsed(address: string, services: Service[]): Pending {
  return {
    pending: reasons.StillAttached(
      `${address} is used by Service ${services.map(keyOf).sort().join(', ')}, so its pool stays.`,
      {
        fix: 'Delete that Service or move it to another address, or set reclaimPolicy: Retain to keep the address.',
      },
    ),
    recheckMs: RECHECK_MS,
  };
}

export function notInstalled(namespace: string): Finding {
  return metallbReasons.MetalLBNotInstalled(`MetalLB is not installed in namespace ${namespace}.`, {
    fix: 'Install version 0.14.9 or later there, or set metallb.namespace to where it runs.',
  });
}

/** Gives a failed request about MetalLB's objects its reason. A conflict only means that the plan was stale. */
export function explained(error: unknown, namespace: string): unknown {
  if (!(error instanceof KubeError) || error.status === 409) return error;
  return new Failure(findingOf(error, namespace));
}

function findingOf({ status, message }: KubeError, namespace: string): Finding {
  if (status === 403 && / cannot \w+ resource /.test(message)) {
    return metallbReasons.MissingMetalLBRight(`The operator has no right to write in namespace ${namespace}.`, {
      fix: "If that namespace was deleted, its Role went with it: once MetalLB is back, run helm upgrade on the operator's release.",
    });
  }
  if ([400, 403, 422].includes(status)) {
    return metallbReasons.MetalLBRefused(`A write in namespace ${namespace} was refused, and will be tried again.`, {
      fix: `Fix what this names: ${message}`,
    });
  }
  return metallbReasons.MetalLBUnavailable('The operator will try again.', {
    fix: `If this lasts, check that MetalLB's controller runs in namespace ${namespace}: ${message}`,
  });
}
