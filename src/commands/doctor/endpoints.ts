import { stringify } from 'yaml';
import { type KubeObject, selects as selectsObject } from '../../api/object.ts';
import { command, kubectlOn } from '../../api/finding.ts';
import type { Service } from '../../api/service.ts';
import { counted, listed } from '../shared/output.ts';
import {
  type Evidence,
  fault,
  type Fleet,
  type GameServer,
  hint,
  ok,
  type Pod,
  readyEndpoints,
  type Result,
} from './evidence.ts';

export function checkEndpoints(service: Service, evidence: Evidence): Result[] {
  if (service.spec.type === 'ExternalName') return [];
  const ready = readyEndpoints(service, evidence);
  const pods = selectedPods(service, evidence);
  const ports = checkTargetPorts(service, pods ?? []);

  if (ready?.size) return [ok('endpoints', `${counted(ready.size, 'endpoint')} ready.`), ...ports];
  if (pods?.length === 0) return [checkAgonesLabels(service, evidence) ?? noPod(service)];
  // A named port that no Pod declares is a cause of having no endpoint.
  return ready ? [...ports, noneReady(service, pods)] : [];
}

/** Undefined with no selector, or if Pods may not be read. */
function selectedPods(service: Service, { pods }: Evidence): Pod[] | undefined {
  if (!pods || !service.spec.selector) return undefined;
  return (pods.get(service.metadata.namespace) ?? []).filter(({ metadata }) => selects(service, metadata.labels));
}

function noPod(service: Service): Result {
  const { namespace } = service.metadata;
  return fault('endpoints', {
    reason: 'SelectorMatchesNoPod',
    message: `The selector ${selectorText(service)} matches no Pod in namespace ${namespace}, so no connection is answered.`,
    fix: 'Start the Pods, or make the selector agree with their labels:',
    paste: [command('kubectl', 'get', 'pods', '-n', namespace, '--show-labels')],
  });
}

function noneReady(service: Service, pods: Pod[] | undefined): Result {
  const reason = 'NoReadyEndpoint';
  if (!service.spec.selector) {
    const message = 'The Service has no selector, and no EndpointSlice gives it a ready endpoint.';
    return fault('endpoints', { reason, message, fix: 'Give it a selector, or an EndpointSlice of its own.' });
  }
  const matched = pods ? ` Its selector matches ${listed(pods.map(({ metadata }) => metadata.name))}.` : '';
  return fault('endpoints', {
    reason,
    message: `No Pod of the Service is ready, so no connection is answered.${matched}`,
    fix: 'Find out why from their events and readiness probes:',
    paste: [command('kubectl', 'describe', 'pods', '-n', service.metadata.namespace, '-l', selectorText(service))],
  });
}

/** A container may listen on a port that it does not declare, but a name must be declared to mean anything. */
function checkTargetPorts(service: Service, pods: Pod[]): Result[] {
  const declared = pods
    .flatMap(({ spec }) => [...spec.containers, ...(spec.initContainers ?? [])])
    .flatMap(({ ports = [] }) => ports);
  const known = [...new Set(declared.map(({ name, containerPort }) => `${containerPort}${name ? ` (${name})` : ''}`))];
  return (service.spec.ports ?? []).flatMap(({ port, targetPort = port }) => {
    const isNamed = typeof targetPort === 'string';
    const isDeclared = declared.some(({ name, containerPort }) => [name, containerPort].includes(targetPort));
    if (isDeclared || (isNamed ? pods : declared).length === 0) return [];
    return (isNamed ? fault : hint)('endpoints', {
      reason: 'TargetPortNotDeclared',
      message: `Port ${port} goes to targetPort ${targetPort}, but the Pods declare ${listed(known) || 'no port'}.`,
      fix: 'Set targetPort to the port that the Pods listen on:',
      paste: [kubectlOn('edit', 'service', service)],
    });
  });
}

const FLEET_LABEL = 'agones.dev/fleet';

/** For a selector that matches no Pod: whether its labels are on Agones's objects, which do not hand them down. */
export function checkAgonesLabels(service: Service, { fleets = [], gameServers = [] }: Evidence): Result | undefined {
  const isNeighbour = ({ metadata }: KubeObject): boolean => metadata.namespace === service.metadata.namespace;
  const fleet = fleets
    .filter(isNeighbour)
    .find((it) => selects(service, podLabelsOf(it)) || selects(service, allLabelsOf(it)));
  return fleet ? checkFleet(service, fleet) : checkGameServers(service, gameServers.filter(isNeighbour));
}

function podLabelsOf({ spec }: Fleet): Record<string, string> | undefined {
  return spec.template.spec?.template?.metadata?.labels;
}

function allLabelsOf(fleet: Fleet): Record<string, string> {
  const { metadata, spec } = fleet;
  return { ...podLabelsOf(fleet), ...metadata.labels, ...spec.template.metadata?.labels, [FLEET_LABEL]: metadata.name };
}

function checkFleet(service: Service, fleet: Fleet): Result | undefined {
  if (selects(service, podLabelsOf(fleet))) return undefined;
  return misplaced(service, `Fleet ${fleet.metadata.name}`, {
    fix: 'Put it in the inner template of the Fleet, spec.template.spec.template, from which the Pods take theirs. Allocated GameServers keep their old Pods until they end.',
    manifest: { spec: { template: { spec: { template: { metadata: { labels: service.spec.selector } } } } } },
  });
}

function checkGameServers(service: Service, gameServers: GameServer[]): Result | undefined {
  const server = gameServers.find(
    ({ metadata, spec }) => selects(service, metadata.labels) && !selects(service, spec.template?.metadata?.labels),
  );
  if (!server) return undefined;
  return misplaced(service, `GameServer ${server.metadata.name}`, {
    fix: 'Recreate the GameServer with it in spec.template, from which the Pod takes its labels. In a Fleet, that is the inner template, spec.template.spec.template.',
    manifest: { spec: { template: { metadata: { labels: service.spec.selector } } } },
  });
}

function misplaced(service: Service, owner: string, { fix, manifest }: { fix: string; manifest: object }): Result {
  return fault('endpoints', {
    reason: 'LabelNotOnPods',
    message: `The selector ${selectorText(service)} matches no Pod, so no connection is answered. ${owner} has that label, but not where Agones passes it on to Pods.`,
    fix,
    paste: stringify(manifest).trimEnd().split('\n'),
  });
}

export function selects({ spec }: Service, labels: Record<string, string> | undefined): boolean {
  return selectsObject({ matchLabels: spec.selector }, { metadata: { name: '', labels } });
}

export function selectorText({ spec }: Service): string {
  return Object.entries(spec.selector ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}
