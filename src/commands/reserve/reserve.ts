// Makes and locks an IP before any cluster exists, as an outbound address must be. Every step starts from a read, so the
// command can be stopped and repeated without making a second address.
import { isIP } from 'node:net';
import type { PublicIPAddress } from '@azure/arm-network';
import { createOrUpdate as putGroup } from '@azure/arm-resources/api/resourceGroups';
import { familyOf, sameAddress } from '../../api/address.ts';
import { command, Failure, printable } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { manifestOf, type ReservedIP, type ReservedIPSpec } from '../../api/reserved-ip.ts';
import { IP_NAME_PATTERN, specSchema } from '../../api/schema.ts';
import type { Arm } from '../../azure/arm/client.ts';
import {
  groupID,
  groupIn,
  type IPLocation,
  locationByClass,
  locationOf,
  sameName,
  subscriptionIn,
} from '../../azure/arm/ids.ts';
import { isLockedBy, scopesOf } from '../../azure/cache/locks.ts';
import { isNodeGroup, regionName } from '../../azure/cluster.ts';
import { grantCommand } from '../../azure/ip/grant.ts';
import {
  describeIP,
  describeIPs,
  environmentOf,
  HOLDER_TAG,
  isBusy,
  ownerOf,
  type PublicIP,
} from '../../azure/ip/model.ts';
import { isOfAnotherEnvironment } from '../../azure/ip/ownership.ts';
import { whyUnusable } from '../../azure/ip/plan.ts';
import { azureSpecOf, newIP, type Wanted } from '../../azure/ip/settings.ts';
import { checkFlag, requireEnvironment, withAzureFlags } from '../../config/load.ts';
import { azureClassSchema, type AzureConfig } from '../../config/schema.ts';
import { AzureState } from '../shared/azure-state.ts';
import { ownerFrom } from '../shared/flags.ts';
import { type Change, runChange } from '../shared/change.ts';
import { installationOf } from '../shared/installation.ts';
import { GROUPS, LOCKS, requireRights, rightsToWrite } from '../shared/rights.ts';
import { printManifests } from '../shared/output.ts';
import { retrying, waitFor, type WaitOptions } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';

export async function reserve(owner: string, options: Flags<'reserve'>): Promise<void> {
  const reservation = { metadata: ownerFrom(owner, 'The ReservedIP'), spec: specFrom(options) };
  const config = withAzureFlags(undefined, options) as AzureConfig;
  const { error } = azureClassSchema.shape.tags.safeParse(options.tag);
  if (error) throw new Error(`--tag is not valid: ${error.issues[0]!.message}.`);
  checkFlag('--prefix-id', options.prefixId, azureClassSchema.shape.prefixID);
  Object.assign(config.classes.default!, { tags: options.tag, prefixID: options.prefixId });

  const environment = requireEnvironment(config);
  const azure = await installationOf({ config }, options).azure();
  const { arm, ui, clock } = azure;
  const classSettings = config.classes.default!;
  const { hasGroup, location } = await readGroup(arm, classSettings.resourceGroup, options.location);
  const clusterInfo = { subscriptionID: arm.subscriptionID, location, nodeResourceGroup: '' };
  const wanted = { reservation, settings: classSettings, clusterInfo, environment, now: new Date(clock.now()) };
  const reserver = new Reserver(arm, wanted, { ...azure, pollMs: POLL_MS });
  await runChange(ui, options, () => reserver.check(hasGroup));
  const { ip } = reserver;
  if (!ip) return;

  const spec = { ...reservation.spec, address: ip.ipAddress, azure: azureSpecOf(ip) };
  printManifests([manifestOf({ ...reservation, spec })], options.output);
  const settings = spec.outbound ? clusterSettings(ip) : [];
  if (settings.length === 0) return;
  if (options.output === 'json') ui.say(settings.join('\n'));
  else console.log(['', ...settings.map((line) => `# ${printable(line)}`.trimEnd())].join('\n'));
}

function specFrom({
  outbound,
  sku,
  family,
  class: className,
  name,
  address,
  prefixId,
}: Flags<'reserve'>): ReservedIPSpec {
  if (address !== undefined && !prefixId)
    throw new Error('Azure gives a chosen address only from a prefix. Add --prefix-id.');
  if (address !== undefined && (!isIP(address) || familyOf(address) !== family)) {
    throw new Error(`--address must be one ${family} address. For the other family, give --family.`);
  }
  if (sku === 'StandardV2' && !outbound) {
    throw new Error('No Service can use a StandardV2 IP. If it is for a NAT gateway, add --outbound.');
  }
  if (name !== undefined && !IP_NAME_PATTERN.test(name)) {
    throw new Error('--name must be at most 80 letters, digits and _ . - and start with a letter or a digit.');
  }
  checkFlag('--class', className, specSchema.shape.className);
  return {
    className,
    ipFamily: family,
    address,
    reclaimPolicy: 'Retain',
    ...(outbound && { outbound }),
    azure: { name, sku },
  };
}

const POLL_MS = 1000;
const MOST_WRITES = 3;

async function readGroup(arm: Arm, name: string, given?: string): Promise<{ hasGroup: boolean; location: string }> {
  const group = await arm.getGroup(name);
  if (isNodeGroup(group, undefined)) {
    throw new Error(`${name} is a node resource group, which is deleted with its cluster. Give a group of your own.`);
  }
  const location = given ?? group?.location;
  if (location) return { hasGroup: !!group, location: regionName(location) };
  throw new Error(
    `The subscription ${arm.subscriptionID} has no resource group ${name}. To make it, give --location the cluster's region.`,
  );
}

/** Makes and locks the IP, unless the owner has it already. */
class Reserver {
  /** Set once it is ready to use. */
  ip: PublicIP | undefined;
  readonly #arm: Arm;
  readonly #wanted: Wanted;
  readonly #options: WaitOptions;
  readonly #location: IPLocation;
  readonly #owner: string;
  #writes = 0;

  constructor(arm: Arm, wanted: Wanted, options: WaitOptions) {
    this.#arm = arm;
    this.#wanted = wanted;
    this.#options = options;
    this.#location = locationByClass(wanted.reservation, wanted.settings);
    this.#owner = keyOf(wanted.reservation);
  }

  async check(hasGroup: boolean): Promise<Change> {
    const [arm, { group, name }, { location }] = [this.#arm, this.#location, this.#wanted.clusterInfo];
    const plan = planReserve(hasGroup ? await this.#find() : { owned: [], named: undefined }, this.#wanted);
    const isLocked = plan.step === 'done' && (await this.#isLocked(plan.ip));
    const scope = hasGroup ? groupID(arm.subscriptionID, group) : `/subscriptions/${arm.subscriptionID}`;
    await requireRights(arm, 'reserve', [
      { scope, actions: hasGroup ? [] : [`${GROUPS}/write`] },
      ...(plan.step === 'write' ? rightsToWrite(scope, plan.body) : []),
      { scope, actions: isLocked ? [] : [`${LOCKS}/read`, `${LOCKS}/write`] },
    ]);
    return {
      steps: [
        !hasGroup && `Create the resource group ${group} in ${location}`,
        plan.step === 'write' && `Create the IP ${name} in ${group} for ${this.#owner}`,
        !isLocked && 'Lock the IP',
        "Wait until Azure's lists show the address",
      ].filter((step) => typeof step === 'string'),
      apply: async () => {
        if (!hasGroup) {
          await putGroup(arm.resources, group, { location });
          this.#options.ui.say(`Made the resource group ${group} in ${location}.`);
        }
        this.ip = await this.#run();
      },
      unfinished: () => 'The address is not ready to use yet. Run the same command to go on: it makes no second one.',
    };
  }

  async #run(): Promise<PublicIP> {
    const ip = await this.#provide();
    await retrying('the lock', this.#options, async () => {
      if (!(await this.#isLocked(ip))) await this.#arm.lockIP(locationOf(ip.id));
    });
    // The operator finds an IP by its owner only in a list, and would otherwise create a second one.
    await waitFor(`Azure's list of ${this.#location.group} to show the address`, this.#options, async () => {
      const listed = await this.#arm.listIPs(this.#location.group);
      const isShown = listed.some((it) => sameName(it.id, ip.id) && ownerOf(it) === this.#owner && it.ipAddress);
      return isShown ? undefined : 'Lists can lag by minutes.';
    });
    // A list that shows this IP also shows any that the owner got just before it.
    planReserve(await this.#find(), this.#wanted);
    const is = this.#writes > 0 ? 'is now' : 'was already';
    this.#options.ui.say(`${ip.ipAddress} ${is} reserved for ${this.#owner} in ${ip.location}, and is locked.`);
    return ip;
  }

  async #find(): Promise<Found> {
    const state = new AzureState(this.#arm);
    const named = await state.read(this.#location);
    const listed = await state.ownedBy(this.#owner, this.#location.group, [this.#wanted.settings]);
    const isOwned = !!named && ownerOf(named) === this.#owner;
    return { named, owned: isOwned ? [named, ...listed.filter(({ id }) => !sameName(id, named.id))] : listed };
  }

  /** Each try starts from a read, so a write whose answer was lost is not made twice. */
  async #provide(): Promise<PublicIP> {
    let ip: PublicIP | undefined;
    await waitFor('Azure to make the IP', this.#options, async () => {
      const found = await this.#find();
      if (found.owned.some(isBusy)) return 'It is working on it.';
      const plan = planReserve(found, this.#wanted);
      if (plan.step === 'done') return void (ip = plan.ip);
      if (this.#writes === MOST_WRITES) throw new Error("Azure gave the IP no address. Read the group's activity log.");
      await this.#arm.putIP(this.#location, plan.body);
      this.#writes++;
      return 'It has accepted the request.';
    });
    return ip!;
  }

  async #isLocked(ip: PublicIP): Promise<boolean> {
    return isLockedBy(scopesOf(await this.#arm.listLocks(this.#location.group)), ip);
  }
}

/** Fresh reads. */
export interface Found {
  /** The IPs of the group whose owner tag names the reservation. */
  owned: PublicIP[];
  /** The one under the name that a new IP would get. */
  named: PublicIP | undefined;
}

export type ReservePlan = { step: 'write'; body: PublicIPAddress } | { step: 'done'; ip: PublicIP };

/** Throws rather than give the owner a second address, or use another's. */
export function planReserve({ owned, named }: Found, wanted: Wanted): ReservePlan {
  const { reservation, environment, clusterInfo } = wanted;
  const [ip, ...others] = owned.filter((it) => !isOfAnotherEnvironment(it, environment));
  if (!ip) {
    if (named) throw nameTaken(named, reservation);
    return { step: 'write', body: withoutHolder(newIP(wanted)) };
  }
  if (others.length > 0) {
    throw new Error(
      `${keyOf(reservation)} already has several addresses: ${describeIPs([ip, ...others])}. Release those that you do not mean, or import them into their own environments.`,
    );
  }
  refuseWithoutEnvironment(ip, wanted);
  refuseOtherSKU(ip, reservation);
  refuseOtherAddress(ip, wanted);
  const unusable = whyUnusable(ip, reservation.spec, clusterInfo.location);
  if (unusable) throw new Failure(unusable);
  // Writing a failed IP again repairs it.
  return ip.ipAddress ? { step: 'done', ip } : { step: 'write', body: ip };
}

/** The first cluster that has the ReservedIP becomes the holder. */
function withoutHolder({ tags: { [HOLDER_TAG]: holder, ...tags } = {}, ...body }: PublicIPAddress): PublicIPAddress {
  return { ...body, tags };
}

function nameTaken(ip: PublicIP, reservation: ReservedIP): Error {
  return new Error(
    `The name is taken by ${describeIP(ip)}. Give --name another, or to have that address, run: ${importCommand(ip, reservation)}`,
  );
}

function refuseWithoutEnvironment(ip: PublicIP, { reservation, environment }: Wanted): void {
  if (environmentOf(ip) === environment) return;
  throw new Error(
    `${keyOf(reservation)} already has ${describeIP(ip)}, which names no environment, so it may be another's. If it is this one's, run: ${importCommand(ip, reservation)} --environment ${environment}`,
  );
}

function refuseOtherSKU(ip: PublicIP, reservation: ReservedIP): void {
  const { sku = ip.sku?.name } = reservation.spec.azure ?? {};
  if (sku === ip.sku?.name) return;
  throw new Error(
    `${keyOf(reservation)} already has ${describeIP(ip)}, whose SKU is ${ip.sku?.name} and cannot change. Reserve under another name.`,
  );
}

function refuseOtherAddress(ip: PublicIP, { reservation, settings: { prefixID } }: Wanted): void {
  const { address = ip.ipAddress } = reservation.spec;
  const isOther = !!ip.ipAddress && !sameAddress(address, ip.ipAddress);
  if (!isOther && (!prefixID || sameName(prefixID, ip.publicIPPrefix?.id))) return;
  throw new Error(
    `${keyOf(reservation)} already has ${describeIP(ip)}, which is not ${isOther ? address : 'from that prefix'}. Reserve under another name.`,
  );
}

function importCommand(ip: PublicIP, reservation: ReservedIP): string {
  return command('reserved-ip', 'import', ip.name, '--as', keyOf(reservation), '-g', groupIn(ip.id)!);
}

/** How to create a cluster whose traffic leaves from the IP, with each tool. */
export function clusterSettings(ip: PublicIP): string[] {
  const sections = ip.sku?.name === 'StandardV2' ? forNATGateway(ip.id) : forLoadBalancer(ip.id);
  return [
    `For a new cluster's traffic to leave from ${ip.ipAddress}:`,
    ...Object.entries({ ...grant(ip.id), ...sections }).flatMap(([heading, lines]) => [
      '',
      heading,
      ...lines.map((line) => `  ${line}`),
    ]),
    '',
    `If the API server has authorized IP ranges and the address goes on a NAT gateway, add ${ip.ipAddress} to those.`,
    'For a cluster that exists, apply this ReservedIP and follow its status.',
  ];
}

function grant(id: string): Record<string, string[]> {
  const scope = groupID(subscriptionIn(id)!, groupIn(id)!);
  return {
    "First grant the cluster's identity, if it exists yet. Otherwise LoadBalancer Services fail until the operator has made the grant.":
      [grantCommand(scope, 'PRINCIPAL_ID')],
  };
}

function forLoadBalancer(id: string): Record<string, string[]> {
  return {
    'Then add this to az aks create:': [command('--load-balancer-outbound-ips', id)],
    'or to network_profile in Terraform:': ['load_balancer_profile {', `  outbound_ip_address_ids = ["${id}"]`, '}'],
    'or to networkProfile in Bicep:': [`loadBalancerProfile: { outboundIPs: { publicIPs: [{ id: '${id}' }] } }`],
    ...forOwnGateway(id, 'Standard'),
  };
}

function forNATGateway(id: string): Record<string, string[]> {
  return {
    'Then add this to az aks create, with Azure CLI 2.91 or newer:': [
      command(
        '--outbound-type',
        'managedNATGateway',
        '--outbound-type-sku',
        'StandardV2',
        '--nat-gateway-outbound-ips',
        id,
      ),
    ],
    'or to networkProfile in Bicep, with API version 2026-06-01 or newer:': [
      "outboundType: 'managedNATGateway'",
      `natGatewayProfile: { sku: 'StandardV2', outboundIPs: { publicIPs: ['${id}'] } }`,
    ],
    ...forOwnGateway(id, 'StandardV2'),
  };
}

function forOwnGateway(id: string, sku: string): Record<string, string[]> {
  return {
    [`With a ${sku} NAT gateway of your own, give the IP to that instead. In Terraform:`]: [
      'resource "azurerm_nat_gateway_public_ip_association" "outbound" {',
      '  nat_gateway_id       = azurerm_nat_gateway.outbound.id',
      `  public_ip_address_id = "${id}"`,
      '}',
    ],
  };
}
