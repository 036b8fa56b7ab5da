import assert from 'node:assert/strict';
import { keyOf } from '../sandbox/kube/objects.ts';

/** A Service's manifest, changed as the comments in the command's output ask. */
export function withEdits(manifest, printed) {
  const lines = `^# Service ${keyOf(manifest)}: under metadata.annotations, add\n# +(.+): "(.+)"(?:\n# and remove (.+))?$`;
  const [, key, value, obsolete = ''] = new RegExp(lines, 'm').exec(printed) ?? [];
  assert.ok(key, `It should print the edit for ${keyOf(manifest)}:\n${printed}`);
  const kept = Object.entries(manifest.metadata.annotations).filter(([name]) => !obsolete.split(', ').includes(name));
  return {
    ...manifest,
    metadata: { ...manifest.metadata, annotations: { ...Object.fromEntries(kept), [key]: value } },
  };
}
