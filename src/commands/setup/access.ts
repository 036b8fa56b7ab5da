import type { RoleDefinition } from '@azure/arm-authorization';
import { type FederatedIdentityCredential, type Identity, ManagedServiceIdentityClient } from '@azure/arm-msi';
import { createOrUpdate as putGroup } from '@azure/arm-resources/api/resourceGroups';
import { messageOf } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { type Arm, unlessMissing } from '../../azure/arm/client.ts';
import { hasCode } from '../../azure/arm/errors.ts';
import { derivedGUID, groupIn, lastSegment, sameName } from '../../azure/arm/ids.ts';
import { roleDefinitionID } from '../../azure/ip/grant.ts';
import { sideBySide, type UserInterface, waitFor } from '../shared/steps.ts';
import {
  assignOnly,
  type CustomRole,
  customRole,
  type Existing,
  hasRole,
  type OperatorIdentity,
  type Right,
  rightsOf,
  rolesOf,
  type Step,
  trusts,
  type Wanted,
} from './plan.ts';

const AUDIENCE = 'api://AzureADTokenExchange';
/** What Azure answers while something that was just made has not reached all its replicas. */
const NOT_REPLICATED = ['RoleDefinitionDoesNotExist', 'PrincipalNotFound', 'ResourceGroupNotFound'];
/** The same for a managed identity and its federated credentials, where it can last four minutes. */
const IDENTITY_NOT_REPLICATED = ['NotFound', 'ParentResourceNotFound'];
const REPLICATION_MS = 5 * 60_000;
const POLL_MS = 2000;

/** Reads and makes the operator's identity and rights. */
export class Access {
  readonly #arm: Arm;
  readonly #wanted: Wanted;
  readonly #ui: UserInterface;
  readonly msi: ManagedServiceIdentityClient;
  readonly #subscription: string;
  #identity: OperatorIdentity | undefined;

  constructor(arm: Arm, wanted: Wanted, ui: UserInterface) {
    this.#arm = arm;
    this.#ui = ui;
    this.#wanted = wanted;
    this.msi = new ManagedServiceIdentityClient(arm.credential, arm.subscriptionID, arm.options);
    this.#subscription = `/subscriptions/${arm.subscriptionID}`;
  }

  /** Undefined until it is found or made. */
  get clientID(): string | undefined {
    return this.#identity?.clientID;
  }

  async observe(): Promise<Existing> {
    // An earlier run's choice of the cluster's role is not known yet.
    const candidates = [...rolesOf(this.#wanted), customRole(this.#arm.subscriptionID, 'address user')];
    const roles = await Promise.all(candidates.map((role) => this.#getRole(role)));
    this.#identity = await this.#onceReplicated(
      async () => (await this.#identityOfCluster()) ?? (await this.#identityOfGroup()),
    );
    return { roles: roles.filter((role) => !!role), identity: this.#identity };
  }

  /** Each step has a fixed name and content, so repeating it is safe. */
  apply(step: Step): Promise<unknown> {
    return this.#onceReplicated(() => this.#make(step)).catch((error: unknown) => {
      if (!hasCode(error, 'AuthorizationFailed', 'LinkedAuthorizationFailed')) throw error;
      throw new Error(
        `Azure lists this right as yours, but refused it, as it does under a condition on your role. Have an Owner of the subscription run this.\n  Azure said: ${error.answer.detail}`,
      );
    });
  }

  async #onceReplicated<T>(request: () => Promise<T>): Promise<T> {
    const options = { clock: this.#arm.clock, ui: this.#ui, timeoutMs: REPLICATION_MS, pollMs: POLL_MS };
    let hasWaited = false;
    let answer: T;
    await waitFor('Azure', options, async () => {
      try {
        answer = await request();
        return undefined;
      } catch (error) {
        if (!hasCode(error, ...NOT_REPLICATED, ...IDENTITY_NOT_REPLICATED)) throw error;
        if (!hasWaited) this.#ui.say('    Waiting for Azure to spread what was just made, for up to 5 minutes.');
        hasWaited = true;
        return messageOf(error);
      }
    });
    return answer!;
  }

  #getRole({ guid, subscriptionID }: CustomRole): Promise<RoleDefinition | undefined> {
    const request = this.#arm.authorization.roleDefinitions.get(`subscriptions/${subscriptionID}`, guid);
    return unlessMissing(request, 'RoleDefinitionDoesNotExist');
  }

  /**
   * Anyone with a group of their own can make an identity that trusts this cluster. Only one that an
   * administrator of the subscription has set up before may be given more rights.
   */
  async #identityOfCluster(): Promise<OperatorIdentity | undefined> {
    const observer = customRole(this.#arm.subscriptionID, 'observer');
    const [assignments, identities] = await Promise.all([
      this.#arm.listAssignments(this.#subscription),
      Array.fromAsync(this.msi.userAssignedIdentities.listBySubscription()),
    ]);
    const setUp = assignments.filter((found) => hasRole(found, observer));
    const areTrusting = await sideBySide(identities, async (identity) => {
      const isListed = setUp.some(({ principalId }) => sameName(principalId, identity.principalId));
      const isSetUp = isListed || (await this.#wasJustSetUp(identity, observer));
      return isSetUp && trusts(await this.#credentialsOf(identity), this.#wanted);
    });
    const identity = identities[areTrusting.indexOf(true)];
    return identity && this.#describe(identity);
  }

  /** The list of assignments can lag by minutes, and the run for a second class often follows the first at once. */
  async #wasJustSetUp({ name, principalId = '' }: Identity, observer: CustomRole): Promise<boolean> {
    if (!sameName(name, this.#wanted.identityName)) return false;
    const found = await this.#arm.getAssignment(
      this.#subscription,
      derivedGUID(this.#subscription, principalId, observer.guid),
    );
    return !!found && hasRole(found, observer) && sameName(found.principalId, principalId);
  }

  async #identityOfGroup(): Promise<OperatorIdentity | undefined> {
    for (const { name } of this.#wanted.groups.filter(({ exists }) => exists)) {
      const request = this.msi.userAssignedIdentities.get(name, this.#wanted.identityName);
      const identity = await unlessMissing(request, 'ResourceNotFound');
      if (identity) return this.#describe(identity);
    }
    return undefined;
  }

  async #describe(identity: Identity): Promise<OperatorIdentity> {
    const { id, clientID, principalID } = idsOf(identity);
    const elsewhere = rightsOf(this.#wanted).filter(
      ({ role }) => !sameName(role.subscriptionID, this.#arm.subscriptionID),
    );
    const scopes = [this.#subscription, ...elsewhere.map(({ scope }) => scope)];
    const [credentials, ...assignments] = await Promise.all([
      this.#credentialsOf(identity),
      ...scopes.map((scope) => this.#arm.listAssignments(scope, principalID)),
    ]);
    return { id, clientID, principalID, credentials, assignments: assignments.flat() };
  }

  #credentialsOf({ id = '' }: Identity): Promise<FederatedIdentityCredential[]> {
    return Array.fromAsync(this.msi.federatedIdentityCredentials.list(groupIn(id)!, lastSegment(id)));
  }

  async #make(step: Step): Promise<unknown> {
    const { location, identityName, issuer, subject } = this.#wanted;
    switch (step.make) {
      case 'group':
        return putGroup(this.#arm.resources, step.group, { location });
      case 'identity': {
        const made = await this.msi.userAssignedIdentities.createOrUpdate(step.group, identityName, { location });
        return (this.#identity = { ...idsOf(made), credentials: [], assignments: [] });
      }
      case 'role':
        return this.#defineRole(step.role);
      case 'assignment':
        return this.#assign(step.right, step.name);
      case 'credential': {
        const { id } = this.#identity!;
        const trust = { issuer, subject, audiences: [AUDIENCE] };
        return this.msi.federatedIdentityCredentials.createOrUpdate(groupIn(id)!, lastSegment(id), step.name, trust);
      }
    }
  }

  #defineRole({ guid, name, description, actions, subscriptionID }: CustomRole): Promise<unknown> {
    return this.#arm.authorization.roleDefinitions.createOrUpdate(`subscriptions/${subscriptionID}`, guid, {
      roleName: name,
      roleType: 'CustomRole',
      description,
      permissions: [{ actions }],
      assignableScopes: [`/subscriptions/${subscriptionID}`],
    });
  }

  #assign({ role, scope, mayAssign }: Right, name: string | undefined): Promise<unknown> {
    const { principalID } = this.#identity!;
    return this.#arm.createAssignment(scope, name ?? derivedGUID(scope, principalID, role.guid), {
      roleDefinitionId: roleDefinitionID(role.subscriptionID, role.guid),
      principalId: principalID,
      principalType: 'ServicePrincipal',
      description: `Made by ${PROGRAM} setup for the operator`,
      ...(mayAssign && { condition: assignOnly(mayAssign, principalID), conditionVersion: '2.0' }),
    });
  }
}

function idsOf({
  id = '',
  clientId = '',
  principalId = '',
}: Identity): Omit<OperatorIdentity, 'credentials' | 'assignments'> {
  return { id, clientID: clientId, principalID: principalId };
}
