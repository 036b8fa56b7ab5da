import { type Field, pathOf } from '../../src/api/service.ts';
import { AZURE_FIELDS } from '../../src/azure/service/fields.ts';
import { KNOWN_KEYS, OUR_KEYS } from '../../src/binding/decide.ts';
import { METALLB_FIELDS } from '../../src/metallb/pool.ts';
import { watchedFields } from '../../src/operator/admit.ts';

function celOf(field: Field, object: string): string {
  const [section, ...rest] = pathOf(field);
  return section === 'spec' ? `${object}.spec.?${rest[0]}` : `${object}.metadata.?${rest[0]}[?'${rest[1]}']`;
}

/** The CEL test of whether the Service in this variable has a key that is meant for us and means nothing. */
function hasMisspeltKey(object: string): string {
  const tests = Object.entries(KNOWN_KEYS).map(
    ([section, known]) =>
      `${object}.metadata.?${section}.orValue({}).exists(key, key.lowerAscii().matches('${OUR_KEYS}') && !(key in ['${known.join("', '")}']))`,
  );
  return `(${tests.join(' || ')})`;
}

/** The parts of the chart's match conditions that follow from the source. */
export function matchConditions(): object {
  return { changedField: changedFieldTests(), misspeltKey: hasMisspeltKey('object') };
}

/** For each provider, the CEL tests of whether a write changes a field that the webhook decides on. */
function changedFieldTests(): Record<string, string[]> {
  const testsFor = (fields: Field[]): string[] => [
    ...fields.map((field) => `${celOf(field, 'object')} != ${celOf(field, 'oldObject')}`),
    `${hasMisspeltKey('object')} != ${hasMisspeltKey('oldObject')}`,
  ];
  return { azure: testsFor(watchedFields(AZURE_FIELDS)), metallb: testsFor(watchedFields(METALLB_FIELDS)) };
}
