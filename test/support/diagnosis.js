import { randomUUID } from 'node:crypto';

/** The faults and hints that doctor gives for one of the tenant's Services, apart from its having no Pods. */
export async function problemsOf({ cluster, namespace }, name) {
  const { sandbox } = cluster;
  const args = ['doctor', `svc/${name}`, '-n', namespace, '--endpoint', sandbox.azure.url, '-o', 'json'];
  const { stdout } = await sandbox.cli(args, { cluster, allowFailure: true });
  const { subjects } = JSON.parse(stdout);
  return subjects
    .filter(({ kind }) => kind === 'Service')
    .flatMap(({ results }) => results.filter(({ status, link }) => status !== 'ok' && link !== 'endpoints'));
}

/** A warning of the cloud provider's that the simulated one has no cause to give. */
export function recordWarning({ api }, { metadata: { namespace, name, uid } }, reason, message) {
  return api.create({
    kind: 'Event',
    metadata: { namespace, name: `${name}.${randomUUID()}` },
    involvedObject: { apiVersion: 'v1', kind: 'Service', namespace, name, uid },
    source: { component: 'service-controller' },
    type: 'Warning',
    reason,
    message,
  });
}

/** What doctor knows of Azure with no login. */
export function unreadAzure() {
  return {
    nodeResourceGroup: 'mc_blue',
    nodeGroups: ['mc_blue'],
    classGroups: [],
    unread: new Map(['mc_blue', 'my-ips'].map((group) => [group, 'Run az login.'])),
    ...Object.fromEntries(['ips', 'assignments', 'grantees'].map((name) => [name, new Map()])),
    ...Object.fromEntries(['clusters', 'paths', 'prefixes', 'unseen'].map((name) => [name, []])),
  };
}
