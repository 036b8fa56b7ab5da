import {
  AuthorizationManagementClient,
  type RoleAssignment,
  type RoleAssignmentCreateParameters,
} from '@azure/arm-authorization';
import type { ManagedCluster } from '@azure/arm-containerservice';
import { createContainerService } from '@azure/arm-containerservice/api';
import { get as getCluster, list as listClusters } from '@azure/arm-containerservice/api/managedClusters';
import { ManagementLockClient } from '@azure/arm-locks';
import type { PublicIPAddress } from '@azure/arm-network';
import { createNetworkManagement, type NetworkManagementContext } from '@azure/arm-network/api';
import { $delete, createOrUpdate, get as getIP, list as listIPs } from '@azure/arm-network/api/publicIPAddresses';
import type { ResourceGroup } from '@azure/arm-resources';
import { createResourceManagement, type ResourceManagementContext } from '@azure/arm-resources/api';
import { get as getGroup } from '@azure/arm-resources/api/resourceGroups';
import type { TokenCredential } from '@azure/core-auth';
import { PROGRAM } from '../../api/names.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { PublicIP } from '../ip/model.ts';
import { AzureError, hasCode } from './errors.ts';
import { groupIn, ipID, type IPLocation, lastSegment, locationOf } from './ids.ts';
import { type ClientOptions, OUR_API_VERSION, setApiVersion } from './pipeline.ts';

export type { ManagedCluster, RoleAssignment };

/** The name of our lock on each IP. */
export const LOCK_NAME = PROGRAM;
const LOCK_NOTES = 'This address cannot be had again once deleted. To give it up, run: reserved-ip release';

export interface Lock {
  /** As Azure spells it, which az insists on. */
  id: string;
  name: string;
  /** The id of what it locks, in lower case. */
  scope: string;
}

/**
 * The calls that we make to Resource Manager, in one subscription. Each is one request, or one for each
 * page. A write to an IP returns once it is accepted: the caller polls the IP itself, because the
 * operation's own URL lies outside the group that we have rights on.
 */
export class Arm {
  readonly subscriptionID: string;
  readonly credential: TokenCredential;
  readonly options: ClientOptions;
  readonly clock: Clock;
  readonly authorization: AuthorizationManagementClient;
  readonly network: NetworkManagementContext;
  readonly resources: ResourceManagementContext;
  readonly #locks: ManagementLockClient['managementLocks'];

  constructor(credential: TokenCredential, subscriptionID: string, options: ClientOptions) {
    this.subscriptionID = subscriptionID;
    this.credential = credential;
    this.options = options;
    this.clock = options.clock;
    this.authorization = new AuthorizationManagementClient(credential, subscriptionID, options);
    this.network = createNetworkManagement(credential, subscriptionID, options);
    this.resources = createResourceManagement(credential, subscriptionID, options);
    this.#locks = new ManagementLockClient(credential, subscriptionID, options).managementLocks;
  }

  /** Undefined only when Azure says that it does not exist. */
  getGroup(name: string): Promise<ResourceGroup | undefined> {
    return unlessMissing(getGroup(this.resources, name), 'ResourceGroupNotFound');
  }

  /** `newestVersion` shows fields that our API version lacks, and fails in a region that lags. */
  getCluster(id: string, { newestVersion = false } = {}): Promise<ManagedCluster | undefined> {
    const clusters = createContainerService(this.credential, this.subscriptionID, this.options);
    if (newestVersion) clusters.pipeline.removePolicy(setApiVersion);
    return unlessMissing(
      getCluster(clusters, groupIn(id) ?? '', lastSegment(id)),
      'ResourceNotFound',
      'ResourceGroupNotFound',
    );
  }

  /** Leaves out, with no error, those that the caller may not read. */
  listClusters(): Promise<ManagedCluster[]> {
    return Array.fromAsync(listClusters(createContainerService(this.credential, this.subscriptionID, this.options)));
  }

  getIP({ group, name }: IPLocation): Promise<PublicIP | undefined> {
    return unlessMissing(getIP(this.network, group, name) as Promise<PublicIP>, 'ResourceNotFound', 'NotFound');
  }

  /** May lag by minutes, so it never proves that an IP is absent. */
  listIPs(group: string): Promise<PublicIP[]> {
    return Array.fromAsync(listIPs(this.network, group)) as Promise<PublicIP[]>;
  }

  /** Replaces the version that has `ip.etag`. Without an etag, it asks Azure to refuse if the IP exists. */
  async putIP(location: IPLocation, ip: PublicIPAddress): Promise<void> {
    // Azure takes on the spelling of the latest write, and the cloud provider needs the one that Services already have.
    const { group, name } = ip.id ? locationOf(ip.id) : location;
    const headers: Record<string, string> = ip.etag ? { 'If-Match': ip.etag } : { 'If-None-Match': '*' };
    await createOrUpdate(this.network, group, name, ip, { requestOptions: { headers } }).submitted();
  }

  async deleteIP({ group, name }: IPLocation, { etag = '' }: PublicIP): Promise<void> {
    await $delete(this.network, group, name, { requestOptions: { headers: { 'If-Match': etag } } }).submitted();
  }

  /** Every page of a list, as Azure's own JSON. The token goes only to our own endpoint. */
  async listAsSent<T>(path: string): Promise<T[]> {
    const response = await this.resources.pathUnchecked(path).get(path.includes('?') ? {} : OUR_API_VERSION);
    const { value = [], nextLink } = response.body as { value?: T[]; nextLink?: string };
    const next = nextLink && new URL(nextLink);
    return next ? [...value, ...(await this.listAsSent<T>(next.pathname + next.search))] : value;
  }

  /** The locks on the group and on everything in it. */
  async listLocks(group: string): Promise<Lock[]> {
    const locks = await Array.fromAsync(this.#locks.listAtResourceGroupLevel(group));
    return locks.map(({ id = '', name = '' }) => ({
      id: id.replaceAll('//', '/'),
      name,
      scope: id.toLowerCase().replaceAll('//', '/').split('/providers/microsoft.authorization/locks/')[0]!,
    }));
  }

  async hasOurLock(location: IPLocation): Promise<boolean> {
    return !!(await unlessMissing(this.#locks.getAtResourceLevel(...lockPath(location)), 'LockNotFound'));
  }

  /** Keeps a turn under the rate limit for a `lockIP` that is to follow. */
  bookLock(location: IPLocation): void {
    const lockID = `${ipID(this.subscriptionID, location)}/providers/Microsoft.Authorization/locks/${LOCK_NAME}`;
    this.options.limiter.book('writes', lockID);
  }

  async lockIP(location: IPLocation): Promise<void> {
    await this.#locks.createOrUpdateAtResourceLevel(...lockPath(location), {
      level: 'CanNotDelete',
      notes: LOCK_NOTES,
    });
  }

  async unlockIP(location: IPLocation): Promise<void> {
    await this.#locks.deleteAtResourceLevel(...lockPath(location));
  }

  /** Those of one principal at, above and below the scope; or with none given, all at and above it. */
  listAssignments(scope: string, principalID?: string): Promise<RoleAssignment[]> {
    const filter = principalID ? `principalId eq '${principalID.replaceAll("'", "''")}'` : 'atScope()';
    return Array.fromAsync(this.authorization.roleAssignments.listForScope(scope.slice(1), { filter }));
  }

  getAssignment(scope: string, name: string): Promise<RoleAssignment | undefined> {
    return unlessMissing(this.authorization.roleAssignments.get(scope.slice(1), name), 'RoleAssignmentNotFound');
  }

  createAssignment(scope: string, name: string, assignment: RoleAssignmentCreateParameters): Promise<RoleAssignment> {
    return this.authorization.roleAssignments.create(scope.slice(1), name, assignment);
  }
}

function lockPath({ group, name }: IPLocation): [string, string, string, string, string, string] {
  return [group, 'Microsoft.Network', '', 'publicIPAddresses', name, LOCK_NAME];
}

export async function unlessMissing<T>(request: Promise<T>, ...codes: string[]): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof AzureError && error.answer.status === 404 && hasCode(error, ...codes)) return undefined;
    throw error;
  }
}
