import { until } from '../sandbox/until.ts';
import { addressesOf, loadBalancer } from './manifests.js';

export const SERVICES_TAG = 'reservedip-services';

/**
 * Names Services as a person would who comes back an hour after making them. The API server dates a Service by its
 * own clock, so it is the name that is dated later, through the managed fields. The write that changes the names would
 * take them from that entry, so they are written first, while a selector keeps them from having any effect.
 */
export async function nameAnHourLater(tenant, reservation, serviceNames) {
  const entry = {
    manager: 'an-hour-later',
    operation: 'Update',
    apiVersion: 'reservedip.io/v1alpha1',
    time: new Date(Date.now() + 3_600_000).toISOString().replace(/\.\d+/, ''),
    fieldsType: 'FieldsV1',
    fieldsV1: { 'f:spec': { 'f:serviceNames': {} } },
  };
  await tenant.changeSpec(reservation, { serviceNames, allowedServices: { matchLabels: { matches: 'nothing' } } });
  return tenant.api.patch('ReservedIP', tenant.key(reservation), {
    metadata: { managedFields: [entry] },
    spec: { allowedServices: null },
  });
}

/** A ReservedIP `web`, and a Service `app` with no annotation that is served on it. Gives the address. */
export async function servingNamed(tenant, spec, options) {
  const address = await tenant.reserved('web', { ...spec, serviceNames: ['app'] });
  await tenant.expose('app', options);
  await tenant.untilReason('web', 'Bound', 'Bound');
  await tenant.untilServiceReason('app', 'Bound');
  return address;
}

/** What a Service has shown over its lives, with '' for no address. `recorded` is from `cluster.record('Service')`. */
export function historyOf(recorded, tenant, name) {
  const shown = recorded.versions
    .filter(({ metadata }) => metadata.namespace === tenant.namespace && metadata.name === name)
    .map((service) => addressesOf(service).join());
  return shown.filter((address, at) => address !== shown[at - 1]);
}

/** Waits until a dry run of the named Service is denied, and gives the message. The policy takes a while to load. */
export function untilDenied(tenant, name) {
  const attempt = () => tenant.api.create(loadBalancer(tenant.namespace, name), { dryRun: true });
  const denial = () =>
    attempt().then(
      () => false,
      ({ message }) => message,
    );
  return until(denial, { what: `the policy to deny ${tenant.key(name)}` });
}
