import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { reasons } from '../../../src/api/reasons.ts';
import { azureReasons } from '../../../src/azure/reasons.ts';
import { statusAfter, statusWithClaimants } from '../../../src/operator/reservation-status.ts';
import { conditionOf, reservedIP } from '../../support/manifests.js';
import { assertStatusRules } from '../../support/status-rules.js';
import { check, mostly } from '../../support/property-check.js';

const ADDRESS = '203.0.113.1';
const FINDINGS = Object.values({ ...reasons, ...azureReasons }).map((reason) => reason(`Because of ${reason.reason}.`));

const findingOf = (...severities) =>
  fc.oneof(...severities.map((wanted) => fc.constantFrom(...FINDINGS.filter(({ severity }) => severity === wanted))));
const anyFinding = findingOf('good', 'wait', 'retry', 'forbidden', 'stalled');

const outcomes = fc.oneof(
  fc.record({
    facts: fc.constant({ address: ADDRESS }),
    ready: findingOf('good'),
    active: findingOf('good', 'wait'),
    protection: fc.option(anyFinding, { nil: undefined }),
  }),
  fc.record({ ready: findingOf('stalled', 'wait') }),
  fc.record({ pending: findingOf('wait') }),
  fc.record({ failure: findingOf('retry', 'forbidden', 'stalled') }),
);

const passes = fc.record({
  outcome: outcomes,
  findings: fc.array(anyFinding, { maxLength: 3 }),
  specChanges: mostly(false, true),
  minutesLater: mostly(0, 1, 11),
});

function reconciled(reservation, { outcome, findings }, now) {
  const draft = { ...reservation, status: statusAfter(reservation, outcome, now) };
  const claimants = findings.map((finding, index) => ({ name: `service-${index}`, finding }));
  return { ...reservation, status: statusWithClaimants(draft, claimants, undefined, now) };
}

/** Checks each of a series of reconciliations, which start from a new object. */
function checkPasses(cases, holds) {
  return check(fc.array(passes, { minLength: 1, maxLength: 8 }), cases, (series, reach) => {
    let reservation = { ...reservedIP('shop', 'web', {}, { generation: 1 }), status: { observedGeneration: -1 } };
    let now = Date.parse('2030-01-01');
    for (const pass of series) {
      now += pass.minutesLater * 60_000;
      const generation = reservation.metadata.generation + Number(pass.specChanges);
      const before = { ...reservation, metadata: { ...reservation.metadata, generation } };
      reservation = reconciled(before, pass, now);
      holds({ before, after: reservation, pass, now }, reach);
    }
  });
}

const isTrue = (reservation, type) => conditionOf(reservation, type)?.status === 'True';

test("any outcome gives a status that keeps kstatus's rules, for the current generation", async () => {
  await checkPasses(['Stalled', 'Reconciling', 'Ready'], ({ after }, reach) => {
    reach(['Stalled', 'Reconciling', 'Ready'].find((type) => isTrue(after, type)));
    assertStatusRules(after);
    assert.equal(after.status.observedGeneration, after.metadata.generation);
  });
});

test('the same outcome again changes nothing', async () => {
  await checkPasses([], ({ after, pass, now }) => {
    assert.deepEqual(reconciled(after, pass, now + 1000).status, after.status);
  });
});

test('no outcome takes the address away', async () => {
  await checkPasses(['known'], ({ before, after }, reach) => {
    if (!before.status.address) return;
    reach('known');
    assert.equal(after.status.address, ADDRESS);
  });
});

test('a passing fault or unfinished work leaves Ready and Active true', async () => {
  await checkPasses(['retry', 'wait'], ({ before, after, pass: { outcome } }, reach) => {
    const { severity } = outcome.failure ?? outcome.pending ?? {};
    if (!['retry', 'wait'].includes(severity) || !isTrue(before, 'Ready')) return;
    reach(severity);
    assert(isTrue(after, 'Ready'));
    assert.equal(isTrue(after, 'Active'), isTrue(before, 'Active'));
  });
});

test('Stalled is set only when a person must act', async () => {
  await checkPasses(['stalled', 'forbidden'], ({ before, after, pass: { outcome } }, reach) => {
    if (isTrue(before, 'Stalled') || !isTrue(after, 'Stalled')) return;
    const { severity } = outcome.failure ?? outcome.pending ?? outcome.ready;
    reach(severity);
    assert(['stalled', 'forbidden'].includes(severity));
  });
});

test('patience with a refused right counts from the first refusal, and not from other unfinished work', () => {
  const good = reasons.Reserved('It is there.');
  const labelTaken = {
    facts: { address: ADDRESS },
    ready: good,
    active: good,
    unfinished: azureReasons.DNSLabelTaken('Taken.'),
  };
  const refused = { failure: azureReasons.MissingIPRight('Refused.') };
  const unavailable = { failure: azureReasons.AzureUnavailable('No answer.') };
  let reservation = reservedIP('shop', 'web', {}, { generation: 1 });
  const isStalledAfter = (outcome, minute) => {
    reservation = reconciled(reservation, { outcome, findings: [] }, minute * 60_000);
    return isTrue(reservation, 'Stalled');
  };

  expect(isStalledAfter(labelTaken, 0)).toBe(false);
  expect(isStalledAfter(refused, 11)).toBe(false);
  expect(isStalledAfter(unavailable, 15)).toBe(false);
  expect(isStalledAfter(refused, 20)).toBe(false);
  expect(isStalledAfter(refused, 21)).toBe(true);
});

test('Bound is true only when there are Services and all are served', async () => {
  await checkPasses([true, false], ({ after, pass: { findings } }, reach) => {
    reach(isTrue(after, 'Bound'));
    assert.equal(isTrue(after, 'Bound'), findings.length > 0 && findings.every(({ severity }) => severity === 'good'));
  });
});
