// Reading one IP, and changing its tags, with no other writer's change lost.
import type { Arm } from '../../azure/arm/client.ts';
import { type IPLocation, sameName } from '../../azure/arm/ids.ts';
import { isBusy, mergeTags, type PublicIP, type Tags } from '../../azure/ip/model.ts';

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
  if (!ip) throw new Error(`The resource group ${location.group} no longer has the IP ${location.name}.`);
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
 * Writes the tags that `wanted` gives for the IP as it is now, if it gives any. A write that loses a race, or whose
 * answer is lost, throws a transient error, and is safe to repeat.
 */
export async function changeTags(
  arm: Arm,
  location: IPLocation,
  wanted: (ip: PublicIP) => Tags | undefined,
): Promise<void> {
  const before = await readExisting(arm, location);
  const tags = wanted(before);
  if (!tags) return;
  await arm.putIP(location, { ...before, tags });
  if (!wanted(await readExisting(arm, location))) return;
  throw new Error(`The tags of ${location.name} did not stay as written. Find what resets them, such as a policy.`);
}
