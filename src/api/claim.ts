import { MAX_CLAIM_LENGTH, MAX_CLAIMS_PER_SERVICE } from './limits.ts';
import { CLAIM } from './names.ts';
import { annotationOf } from './object.ts';
import type { Service } from './service.ts';

export const OBJECT_NAME = /^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/;

export function splitList(text: string): string[] {
  return text.split(',').map((item) => item.trim());
}

export function hasClaim(service: Service): boolean {
  return annotationOf(service, CLAIM) !== undefined;
}

/** The names that the Service claims: none if it has no claim, or one that is not valid. */
export function claimedNames(service: Service): string[] {
  const claim = annotationOf(service, CLAIM) ?? '';
  if (claim.length > MAX_CLAIM_LENGTH) return [];
  const names = [...new Set(splitList(claim))];
  return names.length <= MAX_CLAIMS_PER_SERVICE && names.every((name) => OBJECT_NAME.test(name)) ? names : [];
}

/** A claim never reaches beyond the Service's own namespace. */
export function claimedKeys(service: Service): string[] {
  return claimedNames(service).map((name) => `${service.metadata.namespace}/${name}`);
}

export function sameClaim(a: Service, b: Service): boolean {
  return hasClaim(a) === hasClaim(b) && claimedNames(a).sort().join() === claimedNames(b).sort().join();
}
