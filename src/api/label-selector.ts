import { MAX_LABEL_CHARACTERS, MAX_LABELS } from './limits.ts';
import type { KubeObject } from './object.ts';

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist'; values?: string[] }[];
}

/** More than the operator keeps in memory. */
export function hasTooManyLabels({ metadata: { labels = {} } }: KubeObject): boolean {
  return (
    Object.keys(labels).length > MAX_LABELS || Object.entries(labels).flat().join('').length > MAX_LABEL_CHARACTERS
  );
}

/** An empty selector selects everything. */
export function selects({ matchLabels = {}, matchExpressions = [] }: LabelSelector, object: KubeObject): boolean {
  const labels = new Map(Object.entries(object.metadata.labels ?? {}));
  return (
    Object.entries(matchLabels).every(([key, value]) => labels.get(key) === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      const listed = values.some((value) => value === labels.get(key));
      return { In: listed, NotIn: !listed, Exists: labels.has(key), DoesNotExist: !labels.has(key) }[operator];
    })
  );
}
