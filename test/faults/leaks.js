import assert from 'node:assert/strict';
import { frontendUses } from '../sandbox/azure/load-balancer-parts.ts';
import { lastSegment } from '../sandbox/azure/resource-ids.ts';
import { deleteLeftovers } from '../support/leftovers.js';
import { addressesOf } from '../support/manifests.js';
import { isHeld, namePrefixOf } from './facts.js';

/** Its sync attached an address and then failed, so it was held as one that had none. A hold detaches nothing. */
const wasNeverPublished = (service) => isHeld(service) && addressesOf(service).length === 0;

/** Azure's cloud controller leaves rules and frontends behind when sharers come and go, and when a sync fails halfway. */
async function hasLeaks(azure, { api, nodeGroup }) {
  const { properties } = azure.loadBalancer(nodeGroup, 'kubernetes');
  const services = await api.list('Service');
  // A replace drops the finalizer of a Service that has no claim, and that Service is still served.
  const balanced = services.filter(({ metadata, spec }) => spec.type === 'LoadBalancer' || metadata.finalizers);
  const prefixes = balanced.filter((service) => !wasNeverPublished(service)).map(namePrefixOf);
  const inUse = frontendUses(properties).map((use) => lastSegment(use.frontendID));
  return (
    properties.loadBalancingRules.some(({ name }) => !prefixes.some((prefix) => name.startsWith(prefix))) ||
    properties.frontendIPConfigurations.some(({ name }) => !inUse.includes(name))
  );
}

/** Runs the commands that doctor prints, and fails unless they remove every leak. Gives how many went. */
export async function clearLeaks(azure, site) {
  if (!(await hasLeaks(azure, site))) return 0;
  await site.cluster.cloudController.pause();
  try {
    const deleted = await deleteLeftovers(azure, site.cluster);
    assert(
      !(await hasLeaks(azure, site)),
      `Never silent: doctor's commands left a leak on ${site.name}'s load balancer`,
    );
    return deleted;
  } finally {
    site.cluster.cloudController.resume();
  }
}
