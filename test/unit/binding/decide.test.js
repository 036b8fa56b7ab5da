import assert from 'node:assert/strict';
import { familyOf } from '../../../src/api/address.ts';
import { decideStored } from '../../../src/binding/decide.ts';
import { admit } from '../../../src/operator/admit.ts';
import { requestedName, requestedPrefix } from '../../sandbox/cloud-controller/service-fields.ts';
import { addressesOf, bindingOf, CLAIM, conditionOf, CONSENT, GROUP, HELD, MARKER } from '../../support/manifests.js';
import { check } from '../../support/property-check.js';
import { admissionsIn, CLASS_GROUP, CLEANUP, IPS, isPublic, lives, targetsOf, UNRESERVED } from './service-lives.js';

const ACTIONS = ['bind', 'hold', 'keep', 'unbind', 'refuse', 'warn', 'ignore'];

const CONTROLLER = { by: 'controller' };
const all = (state) => ({ states: IPS.map(() => state), isListed: true });
const patch = (changes) => ({ by: 'user', isPatch: true, type: 'LoadBalancer', ...changes });

/** A life by hand, for a case that the generator seldom meets. */
function lifeOf(claim, ...events) {
  return { cluster: { families: ['IPv4'] }, inputs: all('ready'), first: patch({ claim }), events };
}

function checkAdmissions(cases, holds) {
  return check(lives, cases, (life, reach) => {
    for (const admission of admissionsIn(life)) holds(admission, reach, life);
  });
}

/** Leaves out the writes that were denied. */
function checkStored(cases, holds) {
  return checkAdmissions(cases, (admission, ...rest) => admission.result && holds(admission, ...rest));
}

const claimOf = (service) => service.metadata.annotations[CLAIM];
const decidedPartOf = (service) => ({ ...bindingOf(service), marker: service.metadata.annotations[MARKER] });
const reservedTargetsOf = (service) =>
  (service && isPublic(service) ? targetsOf(service) : []).filter(({ ip }) => ip.name);

describe('applying a decision twice changes nothing', () => {
  test('when the API server calls the webhook again for the same write', async () => {
    await checkStored(ACTIONS, ({ stored, view, verdict }, reach) => {
      reach(verdict.decision);
      assert.deepEqual(admit({ service: verdict.service, stored }, view).service, verdict.service);
    });
  });

  test("when it does so for the controller's request to hold a bound Service again", () => {
    const [admitted, heldAgain] = admissionsIn(lifeOf('a', { by: 'cluster', inputs: all('standby') }, CONTROLLER));
    expect([admitted.verdict.decision, heldAgain.verdict.decision]).toEqual(['bind', 'hold']);
    const { verdict, stored, view } = heldAgain;
    expect(admit({ service: verdict.service, stored }, view).service).toEqual(verdict.service);
  });

  test('when the controller decides again', async () => {
    await checkAdmissions(ACTIONS, ({ stored, view }, reach) => {
      if (!stored) return;
      const { action, service } = decideStored(stored, view);
      reach(action);
      assert.deepEqual(decideStored(service, view).service, service);
    });
  });

  test("when the webhook answers the controller's request", async () => {
    await checkAdmissions(['bind', 'hold', 'keep', 'refuse', 'unbind'], ({ by, stored, view, verdict }, reach) => {
      if (by !== 'controller') return;
      const { action, service } = decideStored(stored, view);
      reach(action);
      assert.equal(verdict.message, undefined);
      assert.deepEqual(decidedPartOf(verdict.service), decidedPartOf(service));
    });
  });
});

test("no Service is stored with the class's group and a family that names no IP", async () => {
  await checkAdmissions([...ACTIONS, 'deny'], ({ verdict, result }, reach) => {
    reach(verdict.decision);
    if (!result || !isPublic(result)) return;
    assert.deepEqual(
      targetsOf(result).filter(({ isOurGroup, ip }) => isOurGroup && ip === 'new'),
      [],
    );
  });
});

test('a hold is whole, and a binding has the address of every family', async () => {
  await checkStored(['hold', 'IPv4', 'IPv6', 'IPv4,IPv6'], ({ verdict, result }, reach, { cluster }) => {
    if (verdict.decision === 'hold') {
      reach('hold');
      const { group, ...pins } = bindingOf(result);
      assert.deepEqual(pins, HELD);
      // A group of the owner's may stay, since the placeholder names no IP in it.
      assert.notEqual(group?.trim().toLowerCase(), CLASS_GROUP);
    }
    if (verdict.decision !== 'bind') return;
    const targets = targetsOf(result);
    reach(targets.map(({ family }) => family).join());
    const { ipv4, ipv6, loadBalancerIP } = bindingOf(result);
    const addresses = targets.map(({ ip }) => ip.ipAddress);
    assert.deepEqual([ipv4, ipv6].filter(Boolean), addresses);
    assert.equal(loadBalancerIP, cluster.setLoadBalancerIP ? addresses[0] : undefined);
  });
});

test('a new Service with a claim is bound or held', async () => {
  await checkStored(['bind', 'hold'], ({ stored, verdict, result }, reach) => {
    if (stored || claimOf(result) === undefined || !isPublic(result)) return;
    reach(verdict.decision);
    assert(['bind', 'hold'].includes(verdict.decision));
  });
});

test("a Service is bound only to its own namespace's Ready and Active reservations, which it claims and may use", async () => {
  await checkStored(['bind'], ({ verdict, result, view }, reach) => {
    if (verdict.decision !== 'bind') return;
    reach('bind');
    for (const { ip } of targetsOf(result)) {
      assert.equal(ip.namespace, 'shop');
      assert(claimOf(result).split(',').includes(ip.reservation));
      const reservation = view.reservations.get(`shop/${ip.reservation}`);
      assert.equal(conditionOf(reservation, 'Ready').status, 'True');
      assert.equal(conditionOf(reservation, 'Active').status, 'True');
      assert(!reservation.metadata.deletionTimestamp && !reservation.spec.allowedServices);
    }
  });
});

test("no write of any kind gets a Service another namespace's IP", async () => {
  await checkAdmissions(['asked'], ({ service, result }, reach) => {
    if (bindingOf(service).group && bindingOf(service).name === 'mail_a') reach('asked');
    assert.deepEqual(
      reservedTargetsOf(result).filter(({ ip }) => ip.namespace !== 'shop'),
      [],
    );
  });
});

test('keep leaves the binding as it was, also through a replace', async () => {
  await checkStored(['stripped'], ({ service, stored, verdict, result }, reach) => {
    if (verdict.decision !== 'keep') return;
    if (bindingOf(stored).group && !bindingOf(service).group) reach('stripped');
    assert.deepEqual(bindingOf(result), bindingOf(stored));
  });
});

test('a live Service that claims is never put on hold', async () => {
  await checkStored(['live'], ({ stored, verdict }, reach) => {
    if (!stored || !isPublic(stored) || addressesOf(stored).length === 0 || bindingOf(stored).name === HELD.name)
      return;
    reach('live');
    assert.notEqual(verdict.decision, 'hold');
  });
});

test('a live address that is not reserved goes only with consent, or when the operator came late', async () => {
  await checkStored(['kept', 'agreed', 'late'], ({ stored, verdict, result, view }, reach, life) => {
    if (!stored || !isPublic(stored)) return;
    const inUse = targetsOf(stored).flatMap(({ family, ip }) => (ip === 'new' ? UNRESERVED[family] : []));
    const replaced = reservedTargetsOf(result).map(({ family }) => UNRESERVED[family]);
    const atRisk = addressesOf(stored).filter((address) => inUse.includes(address));
    if (atRisk.length > 0 && verdict.decision === 'keep') reach('kept');
    const lost = atRisk.filter((address) => replaced.includes(address));
    if (verdict.decision !== 'bind' || lost.length === 0) return;
    if (lost.every((address) => result.metadata.annotations[CONSENT]?.includes(address))) return reach('agreed');

    reach('late');
    assert(life.predatesWebhook, 'the webhook has seen every write of this Service');
    for (const { ip } of targetsOf(result)) {
      assert(view.reservations.get(`shop/${ip.reservation}`).status.reservedAt < stored.metadata.creationTimestamp);
    }
  });
});

test('a binding names an IP only once the Service shows it, or to beat a prefix', async () => {
  await checkStored(['unnamed', 'shown', 'prefix'], ({ stored, verdict, result }, reach) => {
    if (verdict.decision !== 'bind') return;
    for (const { family, ip } of targetsOf(result)) {
      const isShown = !!stored && isPublic(stored) && addressesOf(stored).includes(ip.ipAddress);
      const cause = (isShown && 'shown') || (requestedPrefix(result, family) && 'prefix');
      reach(cause || 'unnamed');
      assert.equal(requestedName(result, family), cause ? ip.name : undefined);
    }
  });
});

test('a live Service that has lost its claim leaves a reserved address only with consent', async () => {
  await checkStored(['kept', 'agreed'], ({ stored, result }, reach) => {
    if (claimOf(result) !== undefined || !stored?.metadata.annotations[MARKER]) return;
    const addressesAskedFor = (service) => reservedTargetsOf(service).map(({ ip }) => ip.ipAddress);
    for (const address of addressesAskedFor(stored).filter((it) => addressesOf(stored).includes(it))) {
      // Giving up a family gives up its address.
      if (isPublic(result) && !result.spec.ipFamilies.includes(familyOf(address))) continue;
      const stays = addressesAskedFor(result).includes(address);
      reach(stays ? 'kept' : 'agreed');
      assert(stays || result.metadata.annotations[CONSENT]?.includes(address));
    }
  });
});

test('unbinding leaves no marker and no hold', async () => {
  await checkStored(['unbind'], ({ verdict, result }, reach) => {
    if (verdict.decision !== 'unbind') return;
    reach('unbind');
    const { marker, name, ipv4 } = decidedPartOf(result);
    assert(marker === undefined && name !== HELD.name && ipv4 !== HELD.ipv4);
  });
});

test('unbinding leaves no hold on a Service that was given the group while the webhook did not see it', () => {
  const unseen = patch({ claim: 'missing', type: 'ClusterIP', annotations: { [GROUP]: CLASS_GROUP } });
  const [, { result }] = admissionsIn(lifeOf('missing', unseen, patch({ claim: undefined })));
  expect(bindingOf(result)).toEqual({});
});

test("the load balancer's finalizer survives every write", async () => {
  await checkStored(['dropped'], ({ service, stored, result }, reach) => {
    if (!stored?.metadata.finalizers) return;
    if (!service.metadata.finalizers) reach('dropped');
    assert.deepEqual(result.metadata.finalizers, [CLEANUP]);
  });
});

test('whatever is not bound as it asks comes with a warning that says why', async () => {
  await checkStored(['hold', 'keep', 'refuse', 'warn'], ({ verdict }, reach) => {
    if (!['hold', 'keep', 'refuse', 'warn'].includes(verdict.decision)) return;
    reach(verdict.decision);
    assert.match(verdict.warnings[0], /^[A-Z]\w+: \S/);
  });
});
