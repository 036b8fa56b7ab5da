import { createHash, randomUUID } from 'node:crypto';
import { AddressPool } from './address-pool.ts';
import type { Cluster } from './clusters.ts';
import type { Group } from './groups.ts';
import type { FederatedCredential, Identity, Principal } from './identities.ts';
import type { AddressEvent } from './ip-lifecycle.ts';
import { LaggingTable } from './lagging-table.ts';
import type { LoadBalancer } from './load-balancers.ts';
import type { DenyAssignment } from './lockdown.ts';
import type { Lock } from './locks.ts';
import type { Move } from './moves.ts';
import type { NatGateway } from './nat-gateways.ts';
import { Operations } from './operations.ts';
import type { Prefix } from './prefixes.ts';
import { gatewayError } from './protocol.ts';
import type { PublicIP } from './public-ips.ts';
import { groupNameOf, sameID, Table } from './resource-ids.ts';
import type { Assignment } from './role-assignments.ts';
import type { Role } from './role-definitions.ts';
import type { SecurityGroup } from './security-groups.ts';
import type { Settings } from './settings.ts';
import type { Subnet } from './subnets.ts';
import type { AccessToken } from './token-endpoint.ts';

/** All that the simulated Azure holds: one tenant with one subscription. */
export class Cloud {
  url = '';
  readonly settings: Settings;
  readonly subscriptionID: string;
  readonly tenantID: string;
  readonly location = 'westeurope';
  readonly operations: Operations;
  readonly addresses = new AddressPool();
  readonly history: AddressEvent[] = [];
  /** Those that are under way. */
  readonly moves = new Set<Move>();

  readonly groups = new Table<Group>();
  readonly ips = new Table<PublicIP>();
  readonly listedIPs = new LaggingTable(this.ips);
  readonly prefixes = new Table<Prefix>();
  readonly ddosPlans = new Table<{ id: string }>();
  readonly loadBalancers = new Table<LoadBalancer>();
  readonly natGateways = new Table<NatGateway>();
  readonly securityGroups = new Table<SecurityGroup>();
  readonly subnets = new Table<Subnet>();
  readonly clusters = new Table<Cluster>();
  readonly identities = new Table<Identity>();
  readonly credentials = new Table<FederatedCredential>();
  readonly locks = new Table<Lock>();
  readonly assignments = new Table<Assignment>();
  readonly denyAssignments = new Table<DenyAssignment>();
  readonly roles = new Table<Role>();
  readonly principals = new Table<Principal>();

  /** Public keys by issuer URL, standing in for each issuer's discovery document. */
  readonly issuerKeys = new Map<string, string>();
  readonly assertions: string[] = [];
  readonly tokens = new Map<string, AccessToken>();

  readonly #seed: string;
  #guidsMade = 0;

  constructor(settings: Settings) {
    this.settings = settings;
    this.#seed = String(settings.seed ?? randomUUID());
    this.subscriptionID = this.guid();
    this.tenantID = this.guid();
    this.operations = new Operations(settings);
  }

  get subscriptionScope(): string {
    return `/subscriptions/${this.subscriptionID}`;
  }

  get resourceTables(): Table<{ id: string }>[] {
    const network = [this.ips, this.prefixes, this.loadBalancers, this.natGateways, this.securityGroups, this.subnets];
    return [...network, this.ddosPlans, this.clusters, this.identities];
  }

  guid(): string {
    const hex = createHash('sha256').update(`${this.#seed}:${this.#guidsMade++}`).digest('hex');
    return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
  }

  etag(): string {
    return `W/"${this.guid()}"`;
  }

  groupID(name: string): string {
    return `${this.subscriptionScope}/resourceGroups/${name}`;
  }

  resourceID(group: string, type: string, name: string): string {
    return `${this.groupID(group)}/providers/${type}/${name}`;
  }

  /** The group that an id lies in, or Azure's 404. */
  groupOf(id: string): Group {
    const name = groupNameOf(id) ?? '';
    const group = this.groups.get(this.groupID(name));
    if (!group) throw gatewayError(404, 'ResourceGroupNotFound', `Resource group '${name}' could not be found.`);
    return group;
  }

  /** A resource, or Azure's 404. */
  find<Row extends { id: string }>(table: Table<Row>, id: string): Row {
    const row = table.get(id);
    if (row) return row;
    const resource = id.replace(/^.*?\/providers\//i, '');
    const message = `The Resource '${resource}' under resource group '${this.groupOf(id).name}' was not found.`;
    throw gatewayError(404, 'ResourceNotFound', message);
  }

  /** Locks and role assignments need something to be attached to. */
  requireScope(scope: string): void {
    if (sameID(scope, this.subscriptionScope) || this.groups.get(scope)) return;
    this.find(this.resourceTables.find((table) => table.get(scope)) ?? this.ips, scope);
  }

  /** Locks and role assignments end with their scope. */
  forgetScope(scope: string): void {
    this.locks.deleteWithin(scope);
    this.assignments.deleteWithin(scope);
    this.denyAssignments.deleteWithin(scope);
  }
}
