import { IDENTITY_TYPE, type Identity as IdentityResource } from './azure/identities.ts';
import type { SimulatedAzure } from './azure/index.ts';
import type { Cluster } from './cluster.ts';
import { ENVIRONMENT, needsEnvironment, type Values } from './operator/release.ts';
import { CHART, PROGRAM } from './paths.ts';

export interface Identity {
  id: string;
  clientID: string;
  principalID: string;
}

interface Request {
  namespace: string;
  /** The ServiceAccount's user name. */
  subject: string;
  /** The test's values, of which the later ones win. */
  layers: Values[];
  identity?: Identity;
  setupArgs?: string[];
  program?: string;
  chart?: string;
}

const DEFAULT_GROUP = 'my-ips';

function groupsByClass(layers: Values[]) {
  const groups = new Map([['default', DEFAULT_GROUP]]);
  for (const [name, settings] of layers.flatMap(({ classes }) => Object.entries(classes ?? {}))) {
    if (settings === null) groups.delete(name);
    else if (settings.resourceGroup) groups.set(name, settings.resourceGroup);
  }
  return [...groups];
}

async function findIdentity(azure: SimulatedAzure, clientID: string): Promise<Identity> {
  let link: string | undefined = `/subscriptions/${azure.subscriptionID}/providers/${IDENTITY_TYPE}`;
  while (link) {
    const page: { body: { value: IdentityResource[]; nextLink?: string } } = await azure.call('admin', 'GET', link);
    const found = page.body.value.find(({ properties }) => properties.clientId === clientID);
    if (found) return { id: found.id, clientID, principalID: found.properties.principalId };
    link = page.body.nextLink;
  }
  throw new Error(`setup printed the client id ${clientID}, which no identity has.`);
}

/** The operator's Azure identity and the Helm values for it. Its rights are what `reserved-ip setup` grants. */
export async function provideIdentity(cluster: Cluster, request: Request) {
  const { sandbox } = cluster;
  const { azure } = sandbox;
  const { namespace, subject, identity, setupArgs = [], program = PROGRAM, chart = CHART } = request;
  const groups = groupsByClass(request.layers);

  if (identity) {
    azure.federate(identity.id, { issuer: cluster.issuerURL, subject });
    const classes = Object.fromEntries(groups.map(([name, resourceGroup]) => [name, { resourceGroup }]));
    return { identity, values: [{ azure: { clientID: identity.clientID }, classes }] };
  }

  const environment = request.layers.findLast((it) => it.environment)?.environment ?? ENVIRONMENT;
  const naming = needsEnvironment(chart) ? ['--environment', environment] : [];
  const values: (Values & { azure: { clientID: string } })[] = [];
  for (const [name, group] of groups) {
    const target = ['--cluster', cluster.aks.id, '--resource-group', group, '--class', name, '--namespace', namespace];
    const args = ['setup', ...target, ...naming, '--endpoint', azure.url, '-o', 'json', ...setupArgs];
    values.push(JSON.parse((await sandbox.cli(args, { cluster, program })).stdout) as (typeof values)[number]);
  }
  const [clientID = '', ...others] = new Set(values.map((printed) => printed.azure.clientID));
  if (others.length > 0) throw new Error('setup gave the classes different identities, but an operator has only one.');
  return { identity: await findIdentity(azure, clientID), values };
}
