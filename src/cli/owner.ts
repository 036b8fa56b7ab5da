import type { Namespaced } from '../api/object.ts';

const OWNER = /^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)\/([a-z0-9](?:[a-z0-9.-]{0,61}[a-z0-9])?)$/;

/** The ReservedIP that an argument names. `what` begins the error. */
export function ownerFrom(text: string, what: string): Namespaced {
  const [, namespace, name] = OWNER.exec(text) ?? [];
  if (!namespace || !name) throw new Error(`${what} must be NAMESPACE/NAME in lower case, such as shop/web.`);
  return { namespace, name };
}
