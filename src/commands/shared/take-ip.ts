import pRetry from 'p-retry';
import { Arm } from '../../azure/arm/client.ts';
import { isTransient } from '../../azure/arm/errors.ts';
import { type IPLocation, sameName } from '../../azure/arm/ids.ts';
import { cloudProviderTagOf, isBusy, mergeTags, type PublicIP, type Tags } from '../../azure/ip/model.ts';

const POLL_MS = 500;
const OPERATION_DEADLINE_MS = 5 * 60_000;

/** The IP once no operation on it is under way, or undefined if it does not exist. */
export async function readAtRest(arm: Arm, location: IPLocation): Promise<PublicIP | undefined> {
  const deadline = arm.clock.now() + OPERATION_DEADLINE_MS;
  for (;;) {
    const ip = await arm.getIP(location);
    if (!ip || !isBusy(ip)) return ip;
    if (arm.clock.now() > deadline)
      throw new Error(`Azure is still working on the IP ${location.name}. Try again later.`);
    await arm.clock.sleep(POLL_MS);
  }
}

export async function readExisting(arm: Arm, location: IPLocation): Promise<PublicIP> {
  const ip = await readAtRest(arm, location);
  if (!ip) throw new Error(`The group ${location.group} no longer has the IP ${location.name}.`);
  return ip;
}

/** The IP's tags with these set, or removed where the value is undefined. */
export function tagsWith(ip: PublicIP, changes: Partial<Tags>): Tags {
  const entries = Object.entries(changes);
  const isRemoved = (key: string): boolean => entries.some(([it, value]) => value === undefined && sameName(it, key));
  const merged = mergeTags(ip.tags, changes as Tags);
  return Object.fromEntries(Object.entries(merged).filter(([key]) => !isRemoved(key)));
}

export function changedMeanwhile({ name }: { name: string }): Error {
  return new Error(`Someone changed ${name} meanwhile, so this stopped. Run it again to see how things stand.`);
}

/**
 * Writes the tags that `wanted` gives for the IP as it is now, until it gives none. A write that
 * loses a race, or whose answer is lost, is planned again from a fresh read.
 */
export function changeTags(
  arm: Arm,
  location: IPLocation,
  wanted: (ip: PublicIP) => Tags | undefined,
): Promise<PublicIP> {
  const attempt = async (): Promise<PublicIP> => {
    const before = await readExisting(arm, location);
    const tags = wanted(before);
    if (!tags) return before;
    await arm.putIP(location, { ...before, tags });
    const after = await readExisting(arm, location);
    if (!wanted(after)) return after;
    throw new Error(`The tags of ${location.name} did not stay as written. Find what resets them, such as a policy.`);
  };
  return pRetry(attempt, { retries: 5, minTimeout: POLL_MS, shouldRetry: ({ error }) => isTransient(error) });
}

/** When the cloud provider's tags went. It is on the IP so that an interrupted import knows how long is left. */
export const UNTAGGED_TAG = 'reservedip-untagged-at';

const LEFT_BY_AKS = /^(service|k8s-azure-.*|kubernetes-(cluster-name|dns-label-service)|aks-managed-.*)$/i;

export function tagsLeftByAKS(ip: PublicIP): string[] {
  return cloudProviderTagOf(ip) ? Object.keys(ip.tags ?? {}).filter((key) => LEFT_BY_AKS.test(key)) : [];
}
