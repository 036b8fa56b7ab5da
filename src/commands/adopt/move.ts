// Asks Azure to move IPs to another resource group, waits for the end of that, and repairs what the move leaves behind.
import { Failure, messageOf } from '../../api/finding.ts';
import { AzureError, isTransient } from '../../azure/arm/errors.ts';
import { groupID, groupIn, ipID, sameName } from '../../azure/arm/ids.ts';
import { OUR_API_VERSION } from '../../azure/arm/pipeline.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { counted } from '../shared/output.ts';
import { waitFor } from '../shared/steps.ts';
import type { Context } from './adoption.ts';
import type { State } from './plan.ts';

/** Azure's documented limit. */
const LONGEST_MOVE_MS = 4 * 3_600_000;
const POLL_MS = 1000;
const UNDER_WAY = 'This usually takes minutes.';
/** After so many polls in a row with no answer, the IPs themselves must tell what has happened. */
const MAX_UNANSWERED_POLLS = 10;

export interface MoveFailure {
  message: string;
  /** False when Azure turned the request down before it looked at the IPs, as for a missing right or a lock. */
  isAboutTheIPs: boolean;
}

interface MoveContext extends Context {
  /** Runs while Azure works: each second at first, and ever more rarely. */
  meanwhile?: () => Promise<void>;
}

export function validateMove(ips: PublicIP[], group: string, context: Context): Promise<MoveFailure | undefined> {
  return request('validateMoveResources', ips, group, context);
}

/** All in one call, since each call freezes both groups. After a refusal, some of them may have moved. */
export function moveIPs(ips: PublicIP[], group: string, context: MoveContext): Promise<MoveFailure | undefined> {
  return request('moveResources', ips, group, context);
}

/** Throws a transient error if the outcome is unknown. */
async function request(
  action: 'validateMoveResources' | 'moveResources',
  ips: PublicIP[],
  group: string,
  context: MoveContext,
): Promise<MoveFailure | undefined> {
  const { resources, subscriptionID } = context.arm;
  const source = groupID(subscriptionID, groupIn(ips[0]!.id)!);
  const body = { resources: ips.map(({ id }) => id), targetResourceGroup: groupID(subscriptionID, group) };
  let location: string | undefined;
  try {
    location = (await resources.pathUnchecked(`${source}/${action}`).post({ body, ...OUR_API_VERSION })).headers
      .location;
  } catch (error) {
    if (!(error instanceof AzureError) || isTransient(error)) throw error;
    return { message: wordsOf(error), isAboutTheIPs: error.answer.status === 400 };
  }
  const what = action === 'moveResources' ? 'Azure to move' : 'Azure to validate the move of';
  const ending = location ? await endOf(location, `${what} ${counted(ips.length, 'IP')}`, context) : undefined;
  if (!ending) return undefined;
  if (ending instanceof AzureError && [400, 409].includes(ending.answer.status) && !isTransient(ending)) {
    return { message: wordsOf(ending), isAboutTheIPs: true };
  }
  throw new Failure(azureReasons.AzureBusy(`Azure did not say how the move ended. ${messageOf(ending)}`));
}

/** Polls until the operation ends, and gives the error that it ended with. The token goes only to our own endpoint. */
async function endOf(location: string, what: string, context: MoveContext): Promise<Failure | undefined> {
  const { arm, clock, meanwhile } = context;
  const { pathname, search } = new URL(location);
  const startedAt = clock.monotonic();
  let [pollAt, meanwhileAt] = [startedAt, startedAt];
  let unanswered = 0;
  let ending: Failure | undefined;
  await waitFor(what, { ...context, timeoutMs: LONGEST_MOVE_MS, pollMs: POLL_MS }, async () => {
    const now = clock.monotonic();
    if (now >= meanwhileAt) {
      await meanwhile?.();
      meanwhileAt = now + (now - startedAt) / 10;
    }
    if (now < pollAt) return UNDER_WAY;
    try {
      const { status, headers } = await arm.resources.pathUnchecked(pathname + search).get();
      unanswered = 0;
      pollAt = now + (Number(headers['retry-after']) || 0) * 1000;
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

function wordsOf({ answer: { code, detail } }: AzureError): string {
  return `Azure said (${code}): ${detail.slice(0, 1500)}`;
}

/** As Azure sends it, so that writing it back drops nothing. */
interface LoadBalancer {
  id: string;
  etag: string;
  properties: {
    provisioningState?: string;
    frontendIPConfigurations?: { properties: { publicIPAddress?: { id: string } } }[];
  };
}

/**
 * Nobody has seen whether a frontend follows its IP to another group. If two are left with old ids, the cloud provider
 * cannot write the load balancer again, since each of its syncs corrects only one. If they follow, this writes nothing.
 */
export function repairFrontends(states: State[], context: Context): Promise<void> {
  const { arm, clusterInfo } = context;
  const currentIDs = currentIDsOf(states, context);
  const path = `${groupID(arm.subscriptionID, clusterInfo.nodeResourceGroup)}/providers/Microsoft.Network/loadBalancers`;

  return waitFor('the load balancer to refer to the moved IPs', context, async () => {
    let finding: string | undefined;
    for (const balancer of await listLoadBalancers(path, context)) {
      const references = balancer.properties.frontendIPConfigurations?.flatMap(
        (it) => it.properties.publicIPAddress ?? [],
      );
      const outdated = references?.filter(({ id }) => currentIDs.has(id.toLowerCase())) ?? [];
      if (outdated.length === 0) continue;
      for (const reference of outdated) reference.id = currentIDs.get(reference.id.toLowerCase())!;
      await arm.network
        .pathUnchecked(balancer.id)
        .put({ body: balancer, headers: { 'If-Match': balancer.etag }, ...OUR_API_VERSION });
      finding = `${balancer.id} still has their old ids.`;
    }
    return finding;
  });
}

/** By the id, in lower case, that each IP had or would have in the other group. */
function currentIDsOf(states: State[], { arm, clusterInfo }: Context): Map<string, string> {
  const entries = states.flatMap(({ adoption, ips }) =>
    ips.flatMap(({ id, name }) =>
      [clusterInfo.nodeResourceGroup, adoption.group]
        .map((group) => ipID(arm.subscriptionID, { group, name }))
        .filter((other) => !sameName(other, id))
        .map((other): [string, string] => [other.toLowerCase(), id]),
    ),
  );
  return new Map(entries);
}

async function listLoadBalancers(path: string, context: Context): Promise<LoadBalancer[]> {
  const response = await context.arm.network.pathUnchecked(path).get(path.includes('?') ? {} : OUR_API_VERSION);
  const { value, nextLink } = response.body as { value: LoadBalancer[]; nextLink?: string };
  if (!nextLink) return value;
  const { pathname, search } = new URL(nextLink);
  return [...value, ...(await listLoadBalancers(pathname + search, context))];
}
