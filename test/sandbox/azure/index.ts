import { randomUUID } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import type { Server } from 'node:https';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { makeCertificate } from '../tls.ts';
import { Cloud } from './cloud.ts';
import { createCluster, deleteCluster } from './clusters.ts';
import type { ClusterFacts, ClusterOptions } from './clusters.ts';
import type { Fault, LoggedRequest } from './faults.ts';
import { ensureGroup, removeGroup, storeGroup } from './groups.ts';
import type { Group, GroupOptions } from './groups.ts';
import { createPrincipal, ensureIdentity, EXCHANGE_AUDIENCE, IDENTITY_TYPE, storeCredential } from './identities.ts';
import type { Principal } from './identities.ts';
import { detachIP, removeIP, setHolder } from './ip-lifecycle.ts';
import type { AddressEvent } from './ip-lifecycle.ts';
import { BALANCER_TYPE } from './load-balancers.ts';
import type { LoadBalancer } from './load-balancers.ts';
import { restrictNodeGroup } from './lockdown.ts';
import type { RestrictionLevel } from './lockdown.ts';
import type { Lock } from './locks.ts';
import { NAT_GATEWAY_TYPE, storeNatGateway } from './nat-gateways.ts';
import type { NatGatewayOptions } from './nat-gateways.ts';
import { addSubnet, createNodeNetwork } from './node-network.ts';
import { setOutbound } from './outbound.ts';
import type { Outbound } from './outbound.ts';
import { createDdosPlan } from './ddos-plans.ts';
import { createPrefix } from './prefixes.ts';
import type { HeaderMap } from './protocol.ts';
import { createIP, IP_TYPE } from './public-ips.ts';
import type { IPOptions, PublicIP } from './public-ips.ts';
import { ResourceManager } from './resource-manager.ts';
import type { AnswerListener } from './resource-manager.ts';
import { grantRole } from './role-assignments.ts';
import type { AssignmentBody } from './role-assignments.ts';
import { defineBuiltInRoles } from './role-definitions.ts';
import { listen } from './server.ts';
import { defaultSettings } from './settings.ts';
import type { Settings } from './settings.ts';

export type { AddressEvent, ClusterFacts, ClusterOptions, Fault, LoggedRequest, Outbound, PublicIP, Settings };

/** A value as a client would receive it: detached from the store, and without unset fields. */
function overTheWire<Value>(value: Value): Value {
  return value === undefined ? value : (JSON.parse(JSON.stringify(value)) as Value);
}

/**
 * A simulated Azure subscription. `call` and HTTPS go through ARM's rules. The other methods act as an outsider:
 * at once, unlogged, and past rights, locks and faults. Those that create something make its group if need be.
 */
export class SimulatedAzure {
  readonly settings: Settings;
  readonly url: string;
  readonly caFile: string;
  readonly subscriptionID: string;
  readonly tenantID: string;
  readonly location: string;
  /** Every request to ARM. Sign-ins are not among them. */
  readonly requests: LoggedRequest[];
  readonly history: AddressEvent[];
  readonly #cloud: Cloud;
  readonly #arm: ResourceManager;
  readonly #server: Server;
  readonly #admin: Principal & { secret: string };

  static async start(options: Partial<Settings> = {}): Promise<SimulatedAzure> {
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    const cloud = new Cloud({ ...defaultSettings(), ...Object.fromEntries(given) });
    const arm = new ResourceManager(cloud);
    const { certPem, keyPem } = await makeCertificate('Simulated Azure');
    const caFile = join(await mkdtemp(join(tmpdir(), 'simulated-azure-')), 'ca.pem');
    await writeFile(caFile, certPem);
    return new SimulatedAzure(cloud, arm, await listen(cloud, arm, { cert: certPem, key: keyPem }), caFile);
  }

  private constructor(cloud: Cloud, arm: ResourceManager, server: Server, caFile: string) {
    this.#cloud = cloud;
    this.#arm = arm;
    this.#server = server;
    this.caFile = caFile;
    this.settings = cloud.settings;
    this.url = cloud.url;
    this.subscriptionID = cloud.subscriptionID;
    this.tenantID = cloud.tenantID;
    this.location = cloud.location;
    this.requests = arm.requests;
    this.history = cloud.history;
    defineBuiltInRoles(cloud);
    this.#admin = Object.assign(createPrincipal(cloud), { secret: randomUUID(), replicatedAt: 0 });
    this.grant(this.#admin.id, 'Owner', cloud.subscriptionScope);
  }

  get networkThrottledUntil(): number {
    return this.#arm.rateLimits.networkThrottledUntil;
  }

  async stop(): Promise<void> {
    this.clearFaults();
    this.lagLists(0);
    this.finishOperations();
    this.#server.close();
    this.#server.closeAllConnections();
    await rm(dirname(this.caFile), { recursive: true, force: true });
  }

  get adminPrincipalID(): string {
    return this.#admin.id;
  }

  /** Every access token issued so far, for tests that search logs for a leak. */
  get tokens(): string[] {
    return [...this.#cloud.tokens.keys()];
  }

  /** Every federated token that was offered in exchange for one, oldest first. */
  get assertions(): string[] {
    return [...this.#cloud.assertions];
  }

  adminEnv() {
    return this.#envOf(this.#admin);
  }

  /** Someone who can sign in with `env`, and has no rights until `grant` gives some. */
  createLogin() {
    const principal = Object.assign(createPrincipal(this.#cloud), { secret: randomUUID(), replicatedAt: 0 });
    return { principalID: principal.id, env: this.#envOf(principal) };
  }

  #envOf({ clientID, secret }: Principal & { secret: string }) {
    return {
      AZURE_TENANT_ID: this.tenantID,
      AZURE_CLIENT_ID: clientID,
      AZURE_CLIENT_SECRET: secret,
      AZURE_AUTHORITY_HOST: this.url,
      NODE_EXTRA_CA_CERTS: this.caFile,
    };
  }

  /** A request without HTTPS. `path` may be a link from an earlier reply. Rejects if a fault drops the connection. */
  async call<Body = unknown>(
    principalID: string,
    method: string,
    path: string,
    ...[body, headers = {}]: [body?: unknown, headers?: HeaderMap]
  ): Promise<{ status: number; headers: HeaderMap; body: Body }> {
    const url = new URL(path.startsWith(this.url) ? path : this.url + path);
    if (!url.searchParams.has('api-version')) url.searchParams.set('api-version', '2024-05-01');
    const { json, ...answer } = await this.#arm.handle({
      principalID: principalID === 'admin' ? this.#admin.id : principalID,
      method,
      target: url.pathname + url.search,
      headers: Object.fromEntries(new Headers(headers)),
      body: overTheWire(body),
    });
    return { ...answer, body: (json && JSON.parse(json)) as Body };
  }

  groupID(name: string): string {
    return this.#cloud.groupID(name);
  }

  ipID(group: string, name: string): string {
    return this.#cloud.resourceID(group, IP_TYPE, name);
  }

  createGroup(name: string, options?: GroupOptions): Group {
    return overTheWire(storeGroup(this.#cloud, name, options));
  }

  deleteGroup(name: string): void {
    removeGroup(this.#cloud, this.groupID(name));
  }

  createIP(group: string, name: string, options: IPOptions = {}): PublicIP {
    ensureGroup(this.#cloud, group);
    return overTheWire(createIP(this.#cloud, this.ipID(group, name), options));
  }

  ip(group: string, name: string): PublicIP | undefined {
    return overTheWire(this.#cloud.ips.get(this.ipID(group, name)));
  }

  ips(group?: string): PublicIP[] {
    return overTheWire(this.#cloud.ips.within(group === undefined ? '/' : this.groupID(group)));
  }

  changeIP(group: string, name: string, change: (body: PublicIP) => void): void {
    const ip = this.#cloud.find(this.#cloud.ips, this.ipID(group, name));
    change(ip);
    ip.etag = this.#cloud.etag();
  }

  destroyIP(group: string, name: string): void {
    removeIP(this.#cloud, this.ipID(group, name));
  }

  /** Makes lists show the IPs, or those of one group, as they were this long ago. Infinity freezes them, and 0 ends the lag. */
  lagLists(ms: number, group?: string): void {
    this.#cloud.listedIPs.lagBy(ms, group === undefined ? this.#cloud.subscriptionScope : this.groupID(group));
  }

  createPrefix(group: string, name: string, cidr: string): string {
    ensureGroup(this.#cloud, group);
    return createPrefix(this.#cloud, group, name, cidr).id;
  }

  createDdosPlan(group: string, name: string): string {
    if (!this.#cloud.groups.get(this.groupID(group))) this.createGroup(group);
    return createDdosPlan(this.#cloud, group, name);
  }

  attach(ipID: string, holderID: string): void {
    this.detach(ipID);
    setHolder(this.#cloud, ipID, holderID);
  }

  detach(ipID: string): void {
    detachIP(this.#cloud, ipID);
  }

  locks(scope = '/'): Lock[] {
    return overTheWire(this.#cloud.locks.within(scope));
  }

  assignments(scope = '/'): AssignmentBody[] {
    return overTheWire(this.#cloud.assignments.within(scope).map(({ body }) => body));
  }

  /** `role` is a GUID, a role's name, or a list of actions. */
  grant(principalID: string, role: string | string[], scope: string): string {
    return grantRole(this.#cloud, principalID, role, scope);
  }

  revoke(id: string): void {
    if (!this.#cloud.assignments.delete(id)) throw new Error(`There is no role assignment ${id}.`);
  }

  propagate(): void {
    for (const assignment of this.#cloud.assignments.all()) assignment.worksAt = 0;
    for (const principal of this.#cloud.principals.all())
      Object.assign(principal, { replicatedAt: 0, identityHiddenUntil: 0 });
  }

  finishOperations(): void {
    this.#cloud.operations.finishAll();
  }

  createCluster(options: ClusterOptions): ClusterFacts {
    const cluster = createCluster(this.#cloud, options);
    if (options.automatic) this.restrictNodeGroup(cluster, 'ReadOnly');
    return cluster;
  }

  /** Sets or lifts the lockdown of a cluster's node group. AKS Automatic starts with it. */
  restrictNodeGroup(cluster: { id: string; principalID: string }, level: RestrictionLevel): void {
    restrictNodeGroup(this.#cloud, cluster, level);
  }

  /** Freezes a group as somebody else's move does. Returns a function that thaws it. */
  freeze(group: string): () => void {
    const move = { sourceID: this.groupID(group), targetID: this.groupID(group), resources: [] };
    this.#cloud.moves.add(move);
    return () => void this.#cloud.moves.delete(move);
  }

  /** Another subnet in the network of a cluster's Nodes. */
  addSubnet(nodeGroup: string, name: string, cidr: string): void {
    addSubnet(this.#cloud, nodeGroup, name, [cidr]);
  }

  /** A subnet, a security group, and the outbound path: by default a load balancer with an IP that AKS makes. */
  createNodeNetwork(nodeGroup: string, outbound: Outbound = {}): void {
    createNodeNetwork(this.#cloud, nodeGroup, outbound);
  }

  /** Replaces the cluster's outbound profile, as `az aks update` does. */
  setOutbound(clusterID: string, outbound: Outbound): void {
    setOutbound(this.#cloud, this.#cloud.find(this.#cloud.clusters, clusterID), outbound);
  }

  /** Makes or replaces a NAT gateway of the user's, and gives its id. */
  putNatGateway(group: string, name: string, options: NatGatewayOptions = {}): string {
    ensureGroup(this.#cloud, group);
    return storeNatGateway(this.#cloud, this.#cloud.resourceID(group, NAT_GATEWAY_TYPE, name), options).id;
  }

  loadBalancer(group: string, name: string): LoadBalancer | undefined {
    return overTheWire(this.#cloud.loadBalancers.get(this.#cloud.resourceID(group, BALANCER_TYPE, name)));
  }

  deleteCluster(id: string): void {
    deleteCluster(this.#cloud, id);
  }

  createIdentity(group: string, name: string): { id: string; clientID: string; principalID: string } {
    ensureGroup(this.#cloud, group);
    const { id, properties } = ensureIdentity(this.#cloud, this.#cloud.resourceID(group, IDENTITY_TYPE, name));
    return { id, clientID: properties.clientId, principalID: properties.principalId };
  }

  federate(identityID: string, { issuer, subject }: { issuer: string; subject: string }): void {
    const existing = this.#cloud.credentials
      .within(identityID)
      .find(({ properties }) => properties.issuer === issuer && properties.subject === subject);
    const id = existing?.id ?? `${identityID}/federatedIdentityCredentials/${this.#cloud.guid()}`;
    storeCredential(this.#cloud, id, { issuer, subject, audiences: [EXCHANGE_AUDIENCE] });
  }

  /** Is told of each answer as its client gets it, faults included. */
  onAnswer(listener: AnswerListener): void {
    this.#arm.listeners.push(listener);
  }

  /** Returns a function that removes the fault. */
  fault(fault: Fault): () => void {
    return this.#arm.faults.add(fault);
  }

  clearFaults(): void {
    this.#arm.faults.clear();
  }
}
