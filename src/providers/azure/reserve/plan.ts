import type { PublicIPAddress } from '@azure/arm-network';
import { keyOf } from '../../../api/object.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import { Failure } from '../../../findings/finding.ts';
import { command } from '../../../findings/shell.ts';
import { groupIn } from '../arm/ids.ts';
import { describeIP, describeIPs } from '../public-ip/describe.ts';
import { unfitness } from '../public-ip/fitness.ts';
import { environmentOf, HOLDER_TAG, type PublicIP } from '../public-ip/model.ts';
import { isOfAnotherEnvironment } from '../public-ip/ownership.ts';
import { newIP, type Wanted } from '../public-ip/settings.ts';

/** Fresh reads. */
export interface Found {
  /** The IPs of the group whose owner tag names the reservation. */
  owned: PublicIP[];
  /** The one under the name that a new IP would get. */
  named: PublicIP | undefined;
}

export type ReservePlan = { step: 'write'; body: PublicIPAddress } | { step: 'done'; ip: PublicIP };

/** Throws rather than give the owner a second address, or use another's. */
export function planReserve({ owned, named }: Found, wanted: Wanted): ReservePlan {
  const { reservation, environment, clusterInfo } = wanted;
  const [ip, ...others] = owned.filter((it) => !environment || !isOfAnotherEnvironment(it, environment));
  if (!ip) {
    if (named) throw nameTaken(named, reservation);
    return { step: 'write', body: withoutHolder(newIP(wanted)) };
  }
  if (others.length > 0) {
    throw new Error(
      `${keyOf(reservation)} already has several addresses: ${describeIPs([ip, ...others])}. Give the --environment of the one that you mean, or release the others.`,
    );
  }
  refuseOtherEnvironment(ip, wanted);
  refuseOtherSKU(ip, reservation);
  const unfit = unfitness(ip, reservation.spec, clusterInfo.location);
  if (unfit) throw new Failure(unfit);
  // Writing a failed IP again repairs it.
  return ip.ipAddress ? { step: 'done', ip } : { step: 'write', body: ip };
}

/** The first cluster that has the ReservedIP becomes the holder. */
function withoutHolder({ tags: { [HOLDER_TAG]: holder, ...tags } = {}, ...body }: PublicIPAddress): PublicIPAddress {
  return { ...body, tags };
}

function nameTaken(ip: PublicIP, reservation: ReservedIP): Error {
  return new Error(
    `The name is taken by ${describeIP(ip)}. Give --name another, or to have that address, run: ${importCommand(ip, reservation)}`,
  );
}

function refuseOtherEnvironment(ip: PublicIP, { reservation, environment }: Wanted): void {
  const its = environmentOf(ip);
  if (its === environment) return;
  const has = `${keyOf(reservation)} already has ${describeIP(ip)}`;
  if (its) throw new Error(`${has}. If that is the one, add --environment ${its}. If not, name this environment.`);
  throw new Error(
    `${has}, which names no environment, so it may be another's. If it is this one's, run: ${importCommand(ip, reservation)} --environment ${environment}`,
  );
}

function refuseOtherSKU(ip: PublicIP, reservation: ReservedIP): void {
  const { sku = ip.sku?.name } = reservation.spec.azure ?? {};
  if (sku === ip.sku?.name) return;
  throw new Error(
    `${keyOf(reservation)} already has ${describeIP(ip)}, whose SKU is ${ip.sku?.name} and cannot change. Reserve under another name.`,
  );
}

function importCommand(ip: PublicIP, reservation: ReservedIP): string {
  return command('reserved-ip', 'import', ip.name, '--as', keyOf(reservation), '-g', groupIn(ip.id)!);
}
