import { command, type Finding } from '../api/finding.ts';
import { reasons } from '../api/reasons.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';

/** What the classes of every provider have. */
interface AnyClass {
  namespaces?: string[];
}

/** A class by a name that a user chose, which may be `constructor`. */
export function classNamed<Class>(classes: Record<string, Class>, name: string): Class | undefined {
  return Object.hasOwn(classes, name) ? classes[name] : undefined;
}

export function isOpenTo({ namespaces }: AnyClass, namespace: string): boolean {
  return namespaces?.includes(namespace) ?? true;
}

/** Why the reservation may not use the class that it names. */
export function whyClassIsClosed(
  { spec: { className }, metadata: { namespace } }: ReservedIP,
  classes: Record<string, AnyClass>,
): Finding | undefined {
  const found = classNamed(classes, className);
  if (!found) {
    return reasons.ClassNotFound(`There is no class "${className}".`, {
      fix: `Add it to the operator's values under classes, or recreate the ReservedIP with one of: ${Object.keys(classes).join(', ')}.`,
    });
  }
  if (!isOpenTo(found, namespace)) {
    return reasons.NamespaceNotAllowed(`Namespace ${namespace} may not use class ${className}.`, {
      fix: `An administrator can add it to classes.${className}.namespaces.`,
    });
  }
  return undefined;
}

/**
 * Why the reservation may have no new address. Otherwise a namespace that creates and deletes ReservedIPs in a loop
 * would use up what all share. `retained` has the owner of each address of its namespace that has no ReservedIP.
 */
export function tooManyRetained(
  { spec: { className }, metadata: { namespace } }: ReservedIP,
  { maxRetainedPerNamespace: limit }: { maxRetainedPerNamespace: number },
  retained: string[] = [],
): Finding | undefined {
  if (retained.length === 0 || retained.length < limit) return undefined;
  const examples = retained.toSorted().slice(0, 3).join(', ');
  return reasons.TooManyRetained(
    `Nothing is created: this cluster has ${retained.length} of namespace ${namespace}'s addresses with no ReservedIP, such as for ${examples}, and class ${className} stops at ${limit}.`,
    {
      fix: `Apply one of those ReservedIPs again, with reclaimPolicy: Delete if its address is not to be kept, or raise classes.${className}.maxRetainedPerNamespace. This lists them:`,
      command: command('reserved-ip', 'list', '--unused', '-n', namespace),
    },
  );
}
