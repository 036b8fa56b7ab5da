// Asks Azure to move IPs to another resource group, waits for the end of that, and repairs what the move leaves behind.
import { Failure, messageOf } from '../../api/finding.ts';
import { AzureError, hasCode, isTransient } from '../../azure/arm/errors.ts';
import { groupID, groupIn, ipID, sameName } from '../../azure/arm/ids.ts';
import { OUR_API_VERSION } from '../../azure/arm/pipeline.ts';
import { cloudProviderTagOf, type PublicIP } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { readAtRest } from '../shared/change-ip.ts';
import { counted } from '../shared/output.ts';
import { isIn } from '../shared/rescue.ts';
import { waitFor } from '../shared/steps.ts';
import type { Context } from './adoption.ts';
import type { State } from './plan.ts';

/** Azure gives its own verdict after four hours, which is worth waiting for. */
const LONGEST_MOVE_MS = 4.5 * 3_600_000;
export const MOST_IN_ONE_MOVE = 800;
const POLL_MS = 1000;
const UNDER_WAY = 'This usually takes minutes.';
/** After so many polls in a row with no answer, the IPs themselves must tell what has happened. */
const MAX_UNANSWERED_POLLS = 10;

/** Gives Azure's refusal, if any, after which some of the IPs may have moved. Throws a transient error if the outcome is unknown. */
export async function requestMove(
  action: 'validateMoveResources' | 'moveResources',
  ips: PublicIP[],
  group: string,
  context: Context,
): Promise<AzureError | undefined> {
  const { resources, subscriptionID } = context.arm;
  const source = groupID(subscriptionID, groupIn(ips[0]!.id)!);
  const body = { resources: ips.map(({ id }) => id), targetResourceGroup: groupID(subscriptionID, group) };
  let headers: Record<string, string | undefined>;
  try {
    ({ headers } = await resources.pathUnchecked(`${source}/${action}`).post({ body, ...OUR_API_VERSION }));
  } catch (error) {
    if (!(error instanceof AzureError) || isTransient(error) || error.answer.status === 401) throw error;
    return error;
  }
  const what = action === 'moveResources' ? 'Azure to move' : 'Azure to validate the move of';
  const ending = headers.location ? await endOf(headers, `${what} ${counted(ips.length, 'IP')}`, context) : undefined;
  if (!ending) return undefined;
  const status = ending instanceof AzureError ? ending.answer.status : 0;
  if (status === 401) throw ending;
  if ([400, 409].includes(status) && !isTransient(ending)) return ending as AzureError;
  throw new Failure(azureReasons.AzureBusy(`Azure did not say how the move ended. ${messageOf(ending)}`));
}

/** Polls until the operation ends, and gives the error that it ended with. The token goes only to our own endpoint. */
async function endOf(
  accepted: Record<string, string | undefined>,
  what: string,
  context: Context,
): Promise<Failure | undefined> {
  const { arm, clock } = context;
  const { pathname, search } = new URL(accepted.location!);
  const nextPollAfter = (headers: typeof accepted): number =>
    clock.monotonic() + (Number(headers['retry-after']) || 0) * 1000;
  let pollAt = nextPollAfter(accepted);
  let unanswered = 0;
  let ending: Failure | undefined;
  await waitFor(what, { ...context, timeoutMs: LONGEST_MOVE_MS, pollMs: POLL_MS }, async () => {
    if (clock.monotonic() < pollAt) return UNDER_WAY;
    try {
      const { status, headers } = await arm.resources.pathUnchecked(pathname + search).get();
      unanswered = 0;
      pollAt = nextPollAfter(headers);
      return status === '202' ? UNDER_WAY : undefined;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const isFinal = error instanceof AzureError && error.answer.status === 409;
      if (isTransient(error) && !isFinal && ++unanswered < MAX_UNANSWERED_POLLS) throw error;
      ending = error;
      return undefined;
    }
  });
  return ending;
}

/** `busy` ends by itself. `attached` may end if the IP is detached. Nothing that `adopt` can do ends `final`. */
export interface Refusal {
  kind: 'busy' | 'attached' | 'final';
  message: string;
}

const BUSY = /^(DeploymentActive|AnotherOperationInProgress|RequestConflict|ResourcesBeingMoved)$/i;
const NOT_SUCCEEDED = /NotInSucceededState$/i;
const ATTACHED = /^(CannotMoveResource|MoveNotSupported|MissingMoveDependentResources)$/i;

/** What the answer to a call for `all` means for `some` of them. Undefined if it blames only the others. */
export function refusalFor(some: PublicIP[], all: PublicIP[], { answer }: AzureError): Refusal | undefined {
  const causes = answer.causes ?? [{ code: answer.code, text: answer.detail }];
  const own = causes.filter(({ text }) => {
    const words = new Set(text.toLowerCase().split(/\.?(?:[^\w.-]+|$)/));
    const isBlamed = ({ name }: PublicIP): boolean => words.has(name.toLowerCase());
    return some.some(isBlamed) || !all.some(isBlamed);
  });
  const kindOf = ({ code, text }: (typeof causes)[number]): Refusal['kind'] => {
    if (BUSY.test(code) || (NOT_SUCCEEDED.test(code) && !/\b(Failed|Canceled)\b/.test(text))) return 'busy';
    return ATTACHED.test(code) ? 'attached' : 'final';
  };
  // No Service goes down while anything but its attachment is in the way.
  const kind = (['final', 'busy', 'attached'] as const).find((it) => own.map(kindOf).includes(it));
  const said = own.map(({ code, text }) => `(${code}): ${text}`).join(' ');
  return kind && { kind, message: `Azure said ${said.slice(0, 1500)}` };
}

/** Gives the state its IPs as they are now. Only its address proves that an IP is the same one. */
export async function observeIPs(state: State, { arm, clusterInfo }: Context): Promise<void> {
  const reads = state.ips.map(async (last) => {
    const groups = [clusterInfo.nodeResourceGroup, state.adoption.group];
    for (const group of isIn(state.adoption.group, last) ? groups.toReversed() : groups) {
      const ip = await readAtRest(arm, { group, name: last.name });
      if (ip && ip.ipAddress === last.ipAddress) return ip;
    }
    const missing = `Neither ${groups.join(' nor ')} shows an IP ${last.name} with ${last.ipAddress}.`;
    if (cloudProviderTagOf(last)) throw new Error(`${missing} Its Service may have been deleted before it was locked.`);
    throw new Failure(azureReasons.AzureBusy(`${missing} It may be moving.`));
  });
  state.ips = await Promise.all(reads);
}

type Reference = { id: string };

/** As Azure sends it, so that writing it back drops nothing. */
export interface LoadBalancer {
  id: string;
  etag: string;
  properties: {
    provisioningState?: string;
    frontendIPConfigurations?: { properties: { publicIPAddress?: Reference } }[];
    backendAddressPools?: {
      properties?: { loadBalancerBackendAddresses?: { properties?: { virtualNetwork?: Reference } }[] };
    }[];
  };
}

export function listLoadBalancers({ arm, clusterInfo }: Context): Promise<LoadBalancer[]> {
  const group = groupID(arm.subscriptionID, clusterInfo.nodeResourceGroup);
  return arm.listAsSent(`${group}/providers/Microsoft.Network/loadBalancers`);
}

export function ipsOn({ properties }: LoadBalancer): Reference[] {
  return properties.frontendIPConfigurations?.flatMap((it) => it.properties.publicIPAddress ?? []) ?? [];
}

/** The references to the state's IPs that still have the other of its two groups, each with the id that it should have. */
export function outdatedOn(
  balancer: LoadBalancer,
  { adoption, ips }: Pick<State, 'adoption' | 'ips'>,
  context: Context,
): [Reference, string][] {
  const { arm, clusterInfo } = context;
  return ips.flatMap((ip) => {
    const group = isIn(adoption.group, ip) ? clusterInfo.nodeResourceGroup : adoption.group;
    const oldID = ipID(arm.subscriptionID, { group, name: ip.name });
    return ipsOn(balancer).flatMap((it): [Reference, string][] => (sameName(it.id, oldID) ? [[it, ip.id]] : []));
  });
}

/**
 * Nobody has seen whether a frontend follows its IP to another group. If two are left with old ids, the cloud provider
 * cannot write the load balancer again, since each of its syncs corrects only one. If they follow, this writes nothing.
 * `observe` gives the states their IPs as they are now.
 */
export async function repairFrontends(
  states: State[],
  observe: () => Promise<unknown>,
  context: Context,
): Promise<void> {
  const written = new Set<string>();
  await observe();
  await waitFor('the load balancer to refer to the moved IPs', { ...context, pollMs: POLL_MS }, async () => {
    let inTheWay: string | undefined;
    for (const balancer of await listLoadBalancers(context)) {
      const { id, etag, properties } = balancer;
      const outdated = states.flatMap((state) => outdatedOn(balancer, state, context));
      if (outdated.length === 0 && (!written.has(id) || properties.provisioningState === 'Succeeded')) continue;
      inTheWay = `${id} is ${properties.provisioningState}, and has ${counted(outdated.length, 'old id')}.`;
      if (properties.provisioningState === 'Updating') continue;
      for (const [reference, current] of outdated) reference.id = current;
      try {
        await context.arm.network
          .pathUnchecked(id)
          .put({ body: balancer, headers: { 'If-Match': etag }, ...OUR_API_VERSION });
        written.add(id);
      } catch (error) {
        // Another move may have ended since the IPs were read.
        if (!hasCode(error, 'InvalidResourceReference')) throw error;
        await observe();
        return error.message;
      }
    }
    return inTheWay;
  });
}
