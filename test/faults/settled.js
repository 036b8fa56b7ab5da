// What must hold once faults have stopped: all that can bind is bound, and all else says why (promise 5).
import assert from 'node:assert/strict';
import { isIP } from 'node:net';
import { keyOf } from '../sandbox/kube/objects.ts';
import { ADDRESS, addressesOf, bindingOf, conditionOf, MARKER } from '../support/manifests.js';
import { assertStatusRules } from '../support/status-rules.js';
import { entitlementOf, hasDuplicate } from './entitlement.js';
import {
  addressesRemembering,
  claimsOf,
  consentOf,
  environmentOf,
  fullClaimOf,
  holderOf,
  isHeld,
  knownAddressOf,
  namePrefixOf,
  namesIn,
  ONE_APPLY_MS,
  pinsOf,
  rememberedBy,
} from './facts.js';

const isWatched = (service) =>
  service.spec.type === 'LoadBalancer' || claimsOf(service).length > 0 || !!service.metadata.annotations?.[MARKER];

/** Throws unless the site is as it should end up. Gives each object's reason. */
export async function assertSettled(site, { azure, addresses, liveNodeGroups }) {
  // Kubernetes waits some seconds before it empties a deleted namespace, and until then all in it looks settled.
  const going = (await site.api.list('Namespace')).filter(({ metadata }) => metadata.deletionTimestamp);
  assert.deepEqual(going.map(keyOf), [], `${site.name} has a namespace that is stuck in deletion`);

  const [reservations, services] = await Promise.all([site.api.list('ReservedIP'), site.api.list('Service')]);
  const view = { site, azure, addresses, liveNodeGroups, reservations, services };
  const judge = (check) => (object) => {
    try {
      return `${object.kind} ${check(object, view)}`;
    } catch (error) {
      const { metadata, spec, status } = object;
      const shown = JSON.stringify({ ...metadata, managedFields: undefined, spec, status });
      throw new Error(`${site.name}'s ${object.kind} ${keyOf(object)}: ${error.message}\n${shown}`, { cause: error });
    }
  };
  return [...reservations.map(judge(checkReservation)), ...services.filter(isWatched).map(judge(checkService))];
}

function assertSays(object, type, status, ...reasons) {
  const condition = conditionOf(object, type);
  assert(
    condition?.status === status && reasons.includes(condition.reason) && condition.message,
    `Never silent: ${type} should be ${status} with ${reasons.join(' or ')}, and is ${condition?.status} with ${condition?.reason}`,
  );
  return condition.reason;
}

function checkReservation(reservation, view) {
  const { metadata, spec, status } = reservation;
  const { ip, obstacle } = entitlementOf(reservation, view);
  assertStatusRules(reservation);
  assert.equal(status.observedGeneration, metadata.generation, 'its status is of an older generation');
  assert.equal(Boolean(metadata.finalizers), spec.reclaimPolicy === 'Delete', 'only Delete has a finalizer');
  checkClaimants(reservation, view);

  if (obstacle === 'ReservationTerminating') {
    assert(ip?.properties.ipConfiguration && holderOf(ip) === view.site.nodeGroup, 'nothing keeps it from going');
    return assertSays(reservation, 'Reconciling', 'True', 'StillAttached');
  }
  if (obstacle === 'CreationFailedElsewhere') return assertSays(reservation, 'Ready', 'False', obstacle);
  assert.equal(conditionOf(reservation, 'Reconciling'), undefined, 'it is still Reconciling');
  if (obstacle && obstacle !== 'HeldByAnotherCluster') {
    assertSays(reservation, 'Stalled', 'True', obstacle);
    return assertSays(reservation, 'Ready', 'False', obstacle);
  }
  checkReady(reservation, ip, view);
  return obstacle ? checkStandby(reservation) : checkHeld(reservation, ip, view);
}

function checkReady(reservation, ip, view) {
  const { metadata, status } = reservation;
  assert(ip, 'nothing keeps it from creating an IP');
  assertSays(reservation, 'Ready', 'True', hasDuplicate(ip, view) ? 'DuplicateOwner' : 'Reserved');
  assert.equal(conditionOf(reservation, 'Stalled'), undefined, 'it is Stalled');
  assert.equal(status.address, ip.properties.ipAddress, "its address is not the IP's");
  assert.equal(metadata.annotations?.[ADDRESS], status.address, 'a restore would lose its address');
}

function checkStandby(reservation) {
  assert(reservation.status.azure.takesOver, 'it says that it would not take over');
  return assertSays(reservation, 'Active', 'False', 'HeldByAnotherCluster');
}

function checkHeld(reservation, ip, { azure, site }) {
  const { spec, status } = reservation;
  const served = status.services?.filter(({ reason }) => reason === 'Bound').map(({ name }) => name) ?? [];
  assert.deepEqual(
    served.filter((name) => !rememberedBy(ip).includes(name)),
    [],
    'its IP does not remember them',
  );
  assert.equal(holderOf(ip), site.nodeGroup, `it has not taken over from ${holderOf(ip)}`);
  assert.equal(environmentOf(ip), site.settings.environment, "its IP lacks the cluster's environment");
  assert.equal(ip.properties.provisioningState, 'Succeeded', 'its IP is not mended');
  assert.deepEqual({ ...ip.tags, ...site.settings.tags, ...spec.azure?.tags }, ip.tags, 'its tags are not on the IP');
  if (spec.reclaimPolicy === 'Retain') {
    assert.equal(azure.locks(ip.id).length, 1, 'its IP has no lock');
    assertSays(reservation, 'Protected', 'True', 'Locked');
  }
  return assertSays(reservation, 'Active', 'True', 'HeldHere');
}

/**
 * The ReservedIP lists each Service that claims it or is kept on it with no claim, and agrees with it on whether it is
 * served. It also lists each name that matches no LoadBalancer. One that has made way omits the Service that went.
 */
function checkClaimants(reservation, { services, reservations }) {
  const { name, namespace } = reservation.metadata;
  const isNamed = (it) => namesIn(reservation).includes(it.metadata.name) && isWatched(it);
  const isKeptOnIt = (it) =>
    it.spec.type === 'LoadBalancer' &&
    claimsOf(it).length === 0 &&
    it.metadata.annotations?.[MARKER] !== 'bound' &&
    pinsOf(it).addresses.includes(reservation.status.address);
  const hasGoneElsewhere = (it) =>
    !fullClaimOf(it, reservations).names.includes(name) && it.metadata.annotations?.[MARKER] === 'bound';
  const related = services.filter(
    (it) => it.metadata.namespace === namespace && (claimsOf(it).includes(name) || isNamed(it) || isKeptOnIt(it)),
  );
  const gone = related.filter((it) => reservation.metadata.deletionTimestamp && hasGoneElsewhere(it));
  const claimants = related.filter((it) => !gone.includes(it));
  const listed = reservation.status.services ?? [];
  const reasonOf = (service) => {
    const reason = conditionOf(service, 'reservedip.io/Bound')?.reason;
    // A dual-stack Service can be served in this family, and fail to move in the other. One that the operator keeps from
    // moving gives that cause on each of its ReservedIPs.
    const isServedHere =
      service.metadata.annotations?.[MARKER] === 'bound' && addressesOf(service).includes(reservation.status.address);
    return reason === 'FrontendShared' && isServedHere ? 'Bound' : reason;
  };
  assert.deepEqual(
    Object.fromEntries(listed.map((entry) => [entry.name, entry.reason])),
    Object.fromEntries([
      ...namesIn(reservation)
        .filter((it) => !gone.some(({ metadata }) => metadata.name === it))
        .map((it) => [it, 'ServiceNotFound']),
      ...claimants.map((service) => [service.metadata.name, reasonOf(service)]),
    ]),
  );
  const allServed = listed.length > 0 && listed.every(({ reason }) => reason === 'Bound');
  assert.equal(conditionOf(reservation, 'Bound').status, allServed ? 'True' : 'False', 'Bound is wrong');
}

function lastSyncOf(service, { cluster }) {
  return `the sync ${JSON.stringify(cluster.cloudController.attempts.findLast((it) => it.service === keyOf(service)))}`;
}

function checkService(service, view) {
  assert(!service.metadata.deletionTimestamp, `it is stuck in deletion, after ${lastSyncOf(service, view.site)}`);
  const shown = addressesOf(service).toSorted();
  // A claim that comes while the cloud provider attaches an address of its own is held with that address unpublished.
  // The checks after each step make sure that this happens only to a Service that was once without a claim.
  const isUnpublished = (address) => isHeld(service) && !view.addresses.has(address) && !shown.includes(address);
  const attached = view.site.cluster.cloudController.servedAddresses(keyOf(service));
  const served = attached.filter((address) => !isUnpublished(address)).toSorted();
  assert.deepEqual(served, shown, `Never wrong: it shows [${shown}] and is served on [${served}]`);
  if (fullClaimOf(service, view.reservations).names.length === 0) return checkUnclaimed(service, view);

  const says = (status, ...reasons) => assertSays(service, 'reservedip.io/Bound', status, ...reasons);
  const { wanted, obstacles } = prospectsOf(service, view);
  if (wanted && shown.join() === wanted.toSorted().join()) {
    assert.equal(pinsOf(service).names.length, wanted.length, 'it is served, and its binding lacks a name');
    says('True', 'Bound');
    return claimsOf(service).length > 0 ? 'Bound, by its annotation' : 'Bound, by name';
  }
  const reasons = [...obstacles, ...(wanted ? conflictsOf(service, wanted, view) : [])];
  assert(reasons.length > 0, `nothing keeps it from ${wanted}`);
  return says('False', ...reasons);
}

function checkKeptWithNoClaim(service) {
  const unconsented = addressesOf(service).filter((address) => !consentOf(service).includes(address));
  assert(unconsented.length > 0, 'it has no claim and no address to lose, and is still bound');
  return assertSays(service, 'reservedip.io/Bound', 'False', 'ClaimRemoved');
}

function checkUnclaimed(service, { addresses, site, azure }) {
  if (bindingOf(service).group) return checkKeptWithNoClaim(service);
  if (addressesRemembering(service, site, azure).some((address) => !consentOf(service).includes(address))) {
    assert(isHeld(service) || addressesOf(service).length > 0, 'an address remembers it, and it is not held');
    return assertSays(service, 'reservedip.io/Bound', 'False', 'AddressRemembered');
  }
  const traces = [
    ...Object.values(bindingOf(service)),
    service.metadata.annotations?.[MARKER],
    conditionOf(service, 'reservedip.io/Bound'),
  ];
  assert.deepEqual(traces.filter(Boolean), [], 'it has no claim, and is not unbound');
  const shown = addressesOf(service);
  assert(
    shown.length > 0 && !shown.some((address) => addresses.has(address)),
    `it has no address of its own, after ${lastSyncOf(service, site)}`,
  );
  return 'without a claim';
}

/** The addresses that the Service could have, and what stands in its way apart from ports. */
function prospectsOf(service, view) {
  const { namespace } = service.metadata;
  const { names, conflicts } = fullClaimOf(service, view.reservations);
  const claimed = names.map((name) => view.reservations.find((it) => keyOf(it) === `${namespace}/${name}`));
  if (service.spec.type !== 'LoadBalancer') return { obstacles: ['NotLoadBalancer'] };
  if (conflicts) return { obstacles: ['ConflictingClaims'] };
  if (claimed.includes(undefined)) return { obstacles: ['ReservationNotFound'] };
  if (claimed.length < service.spec.ipFamilies.length) return { obstacles: ['FamilyNotReserved'] };
  const obstacles = claimed.flatMap((reservation) => entitlementOf(reservation, view).obstacle ?? []);
  if (obstacles.length > 0) return { obstacles };

  const needsConsent = !isHeld(service) && claimed.some((next) => mustAskToMove(service, next, view));
  return { wanted: claimed.map(knownAddressOf), obstacles: needsConsent ? ['WouldReplaceAddress'] : [] };
}

function mustAskToMove(service, next, { addresses, site, azure }) {
  const wanted = knownAddressOf(next);
  const present = addressesOf(service).find((address) => isIP(address) === isIP(wanted));
  if (!present || present === wanted || consentOf(service).includes(present)) return false;
  const isAnnotated = claimsOf(service).length > 0;
  if (addresses.has(present)) return !isAnnotated || addresses.get(present).owner === keyOf(next);
  if (addressesRemembering(service, site, azure).includes(wanted)) return false;
  const writes = next.metadata.managedFields.filter(({ fieldsV1 }) => fieldsV1['f:spec']);
  const oneApplyEnds = Date.parse(service.metadata.creationTimestamp) + ONE_APPLY_MS;
  return isAnnotated || writes.some(({ time }) => Date.parse(time) > oneApplyEnds);
}

function conflictsOf(service, wanted, view) {
  return [
    ...(hasPortRival(service, wanted, view) ? ['PortConflict'] : []),
    ...(wouldDropSharedFrontend(service, wanted, view) ? ['FrontendShared'] : []),
  ];
}

/** Going by Azure: another Service is on its own frontend, and what it wants in that family is on a different one. */
function wouldDropSharedFrontend(service, wanted, { azure, services }) {
  const frontendOf = (address) =>
    azure.ips().find(({ properties }) => properties.ipAddress === address)?.properties.ipConfiguration?.id;
  const isOwn = (address) => frontendOf(address)?.includes(namePrefixOf(service));
  const isShared = (address) => services.some((other) => other !== service && addressesOf(other).includes(address));
  const joined = wanted.filter((address) => frontendOf(address) && !isOwn(address));
  // The frontend keeps the Service's name even while that shows no address, as after a time as a ClusterIP.
  return services
    .flatMap(addressesOf)
    .some((address) => isOwn(address) && isShared(address) && joined.some((target) => isIP(target) === isIP(address)));
}

function hasPortRival(service, wanted, { services }) {
  return services.some(
    (other) =>
      other !== service &&
      other.spec.ports[0].port === service.spec.ports[0].port &&
      addressesOf(other).some((address) => wanted.includes(address)),
  );
}
