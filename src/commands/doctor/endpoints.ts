// Whether a Service leads to any ready Pod.
import { stringify } from 'yaml';
import { command, kubectlOn } from '../../api/finding.ts';
import { type KubeObject, selects as selectsObject } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import { metallbReasons } from '../../metallb/reasons.ts';
import { counted, listed } from '../shared/output.ts';
import { type Check, fault, hint, ok } from './check.ts';
import { type Evidence, type Fleet, type GameServer, type Pod, readyEndpoints } from './evidence.ts';
import { doctorReasons } from './reasons.ts';

export function checkEndpoints(service: Service, evidence: Evidence): Check[] {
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

function noPod(service: Service): Check {
  const { namespace } = service.metadata;
  return fault(
    'endpoints',
    doctorReasons.SelectorMatchesNoPod(
      `The selector ${selectorText(service)} matches no Pod in namespace ${namespace}, so no connection is answered.`,
      {
        fix: 'Start the Pods, or make the selector agree with their labels:',
        command: command('kubectl', 'get', 'pods', '-n', namespace, '--show-labels'),
      },
    ),
  );
}

function noneReady(service: Service, pods: Pod[] | undefined): Check {
  if (!service.spec.selector) {
    const message = 'The Service has no selector, and no EndpointSlice gives it a ready endpoint.';
    return fault(
      'endpoints',
      metallbReasons.NoReadyEndpoint(message, { fix: 'Give it a selector, or an EndpointSlice of its own.' }),
    );
  }
  const matched = pods ? ` Its selector matches ${listed(pods.map(({ metadata }) => metadata.name))}.` : '';
  return fault(
    'endpoints',
    metallbReasons.NoReadyEndpoint(`No Pod of the Service is ready, so no connection is answered.${matched}`, {
      fix: 'Find out why from their events and readiness probes:',
      command: command('kubectl', 'describe', 'pods', '-n', service.metadata.namespace, '-l', selectorText(service)),
    }),
  );
}

/** A container may listen on a port that it does not declare, but a name must be declared to mean anything. */
function checkTargetPorts(service: Service, pods: Pod[]): Check[] {
  const declared = pods
    .flatMap(({ spec }) => [...spec.containers, ...(spec.initContainers ?? [])])
    .flatMap(({ ports = [] }) => ports);
  const known = [...new Set(declared.map(({ name, containerPort }) => `${containerPort}${name ? ` (${name})` : ''}`))];
  return (service.spec.ports ?? []).flatMap(({ port, targetPort = port }) => {
    const isNamed = typeof targetPort === 'string';
    const isDeclared = declared.some(({ name, containerPort }) => [name, containerPort].includes(targetPort));
    if (isDeclared || (isNamed ? pods : declared).length === 0) return [];
    return (isNamed ? fault : hint)(
      'endpoints',
      doctorReasons.TargetPortNotDeclared(
        `Port ${port} goes to targetPort ${targetPort}, but the Pods declare ${listed(known) || 'no port'}.`,
        {
          fix: 'Set targetPort to the port that the Pods listen on:',
          command: kubectlOn('edit', 'service', service),
        },
      ),
    );
  });
}

const FLEET_LABEL = 'agones.dev/fleet';

/** For a selector that matches no Pod: whether its labels are on Agones's objects, which do not hand them down. */
function checkAgonesLabels(service: Service, { fleets = [], gameServers = [] }: Evidence): Check | undefined {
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

function checkFleet(service: Service, fleet: Fleet): Check | undefined {
  if (selects(service, podLabelsOf(fleet))) return undefined;
  return misplaced(service, `Fleet ${fleet.metadata.name}`, {
    fix: 'Put it in the inner template of the Fleet, spec.template.spec.template, from which the Pods take theirs. Allocated GameServers keep their old Pods until they end.',
    manifest: { spec: { template: { spec: { template: { metadata: { labels: service.spec.selector } } } } } },
  });
}

function checkGameServers(service: Service, gameServers: GameServer[]): Check | undefined {
  const server = gameServers.find(
    ({ metadata, spec }) => selects(service, metadata.labels) && !selects(service, spec.template?.metadata?.labels),
  );
  if (!server) return undefined;
  return misplaced(service, `GameServer ${server.metadata.name}`, {
    fix: 'Recreate the GameServer with it in spec.template, from which the Pod takes its labels. In a Fleet, that is the inner template, spec.template.spec.template.',
    manifest: { spec: { template: { metadata: { labels: service.spec.selector } } } },
  });
}

function misplaced(service: Service, owner: string, { fix, manifest }: { fix: string; manifest: object }): Check {
  return fault(
    'endpoints',
    doctorReasons.LabelNotOnPods(
      `The selector ${selectorText(service)} matches no Pod, so no connection is answered. ${owner} has that label, but not where Agones passes it on to Pods.`,
      {
        fix,
      },
    ),
    stringify(manifest).trimEnd().split('\n'),
  );
}

function selects({ spec }: Service, labels: Record<string, string> | undefined): boolean {
  return selectsObject({ matchLabels: spec.selector }, { metadata: { name: '', labels } });
}

function selectorText({ spec }: Service): string {
  return Object.entries(spec.selector ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}
