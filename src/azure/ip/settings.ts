// The settings of a public IP that a user can choose, as one table. The body of a new IP, each update, the report of a
// setting that cannot be changed, the manifests that commands print and the reference all follow from its rows.
import { isDeepStrictEqual } from 'node:util';
import type { PublicIPAddress } from '@azure/arm-network';
import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP, ReservedIPSpec } from '../../api/reserved-ip.ts';
import type { AzureClass } from '../../config/schema.ts';
import { sameName } from '../arm/ids.ts';
import { azureReasons } from '../reasons.ts';
import {
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  holderOf,
  mergeTags,
  OWNER_TAG,
  type PublicIP,
  SINCE_TAG,
  tagOf,
  type Tags,
} from './model.ts';
import { specialSKU } from './plan.ts';
import type { Situation } from './situation.ts';

/** The part of a situation that the body of an IP is made from. */
export type Wanted = Pick<Situation, 'reservation' | 'settings' | 'clusterInfo' | 'environment' | 'now'>;
/** The part that chooses the settings: the ReservedIP and its class. */
type Specs = Pick<Situation, 'reservation' | 'settings'>;

export function newIP(wanted: Wanted): PublicIPAddress {
  const { reservation, clusterInfo } = wanted;
  const plain: PublicIPAddress = {
    location: clusterInfo.location,
    sku: { name: 'Standard', tier: 'Regional' },
    publicIPAllocationMethod: 'Static',
    publicIPAddressVersion: reservation.spec.ipFamily,
    tags: { [OWNER_TAG]: keyOf(reservation) },
  };
  // All that is chosen is sent, even where it is Azure's default, because a policy reads only the request.
  const atCreation = SETTINGS.filter((it) => it.timing !== 'deferred' && valueOf(it, wanted) !== undefined);
  return withHolderTags(withSettings(plain, atCreation, wanted), wanted);
}

/** The IP with what the spec sets, but for `omitted`, and with all else as it was: a PUT drops what it leaves out. */
export function withSpec(ip: PublicIPAddress, wanted: Wanted, omitted: Setting[] = []): PublicIPAddress {
  const changed = unmet(ip, wanted, 'changeable').filter((it) => !omitted.includes(it));
  return withHolderTags(withSettings(ip, changed, wanted), wanted);
}

export function withSettings(ip: PublicIPAddress, settings: Setting[], specs: Specs): PublicIPAddress {
  return settings.reduce(
    (body, it) => ({ ...body, ...it.write(body, valueOf(it, specs), specs.reservation.spec) }),
    ip,
  );
}

/** The settings of one timing that are chosen, and that the IP does not have. */
export function unmet(ip: PublicIPAddress, specs: Specs, timing: Timing): Setting[] {
  return SETTINGS.filter((it) => {
    const value = it.timing === timing ? valueOf(it, specs) : undefined;
    return value !== undefined && !it.isMet(ip, value);
  });
}

/** `spec.azure` for the manifest of an IP that exists. Applying it changes nothing. */
export function azureSpecOf(ip: PublicIP): AzureSpec {
  const parts = [{ name: ip.name }, ...SETTINGS.map((it) => it.read?.(ip) ?? {})];
  const fields = parts.flatMap((part) => Object.entries(part)).filter(([, value]) => value !== undefined);
  // In the API server's order, so that the manifest reads the same once it is stored.
  return Object.fromEntries(fields.sort(([a], [b]) => a.localeCompare(b, 'en')));
}

/** `reserved` says where the address is. */
export function fixedDifference(ip: PublicIP, specs: Specs, reserved: string): Finding | undefined {
  const differences = unmet(ip, specs, 'fixed').map((it) => {
    const [has = "Azure's default"] = Object.values(it.read?.(ip) ?? {})
      .flat()
      .filter((value) => typeof value === 'string');
    return `${it.field} is ${String(valueOf(it, specs))}, but the IP has ${has}.`;
  });
  if (differences.length === 0) return undefined;
  return azureReasons.FixedSettingDiffers(
    `${reserved} ${differences.join(' ')} Azure sets that only when it creates an IP, so nothing is changed.`,
    {
      fix: 'To keep the address, set reclaimPolicy: Retain and then recreate the ReservedIP without that field. To get the setting, reserve a new address under another name.',
    },
  );
}

export function fieldsOf(settings: Setting[], { spec }: ReservedIP): string {
  return settings.map(({ field }) => field.replace('.N.', `.${spec.className}.`)).join(', ');
}

function valueOf(setting: Setting, { reservation, settings }: Specs): unknown {
  return setting.wanted(reservation.spec, settings);
}

function withHolderTags(ip: PublicIPAddress, { clusterInfo, environment, now }: Wanted): PublicIPAddress {
  const missing: Tags = {
    ...(!sameName(holderOf(ip), clusterInfo.nodeResourceGroup) && { [HOLDER_TAG]: clusterInfo.nodeResourceGroup }),
    ...(!environmentOf(ip) && { [ENVIRONMENT_TAG]: environment }),
    ...(!tagOf(ip, SINCE_TAG) && { [SINCE_TAG]: now.toISOString() }),
  };
  return { ...ip, tags: mergeTags(ip.tags, missing) };
}

type AzureSpec = NonNullable<ReservedIPSpec['azure']>;

/**
 * - `fixed`: sent at creation. A difference is reported, and nothing is written or recreated.
 * - `initial`: sent at creation, and says nothing about an IP that exists.
 * - `changeable`: sent at creation, and put right whenever it differs.
 * - `deferred`: put right in a write of its own once the address is ready, because Azure may refuse it for long.
 */
export type Timing = 'fixed' | 'initial' | 'changeable' | 'deferred';

export interface Setting<Value = unknown> {
  field: string;
  /** Azure's name for it. */
  property: string;
  timing: Timing;
  /** Undefined leaves the IP as it is. */
  wanted(spec: ReservedIPSpec, ipClass: AzureClass): Value | undefined;
  isMet(ip: PublicIPAddress, value: Value): boolean;
  /** The properties to replace. Each must keep the parts that are not this setting's. */
  write(ip: PublicIPAddress, value: Value, spec: ReservedIPSpec): PublicIPAddress;
  /** What a manifest says of an IP that exists. Azure's default is left undefined. */
  read?(ip: PublicIPAddress): AzureSpec;
}

const setting = <Value>(row: Setting<Value>): Setting => row;

const DEFAULT_IDLE_MINUTES = 4;
const ROUTING_TAG = 'RoutingPreference';
const DDOS_MODES = { Inherited: 'VirtualNetworkInherited', Enabled: 'Enabled', Disabled: 'Disabled' };

/** Azure takes two zones for all of them, and makes an IP with none zone-redundant. */
const onlyZone = (zones: string[] | undefined): string[] | undefined => (zones?.length === 1 ? zones : undefined);
const absolute = (name = ''): string => name.toLowerCase().replace(/[^.]$/, '$&.');
const routingOf = ({ ipTags }: PublicIPAddress): string | undefined =>
  ipTags?.find(({ ipTagType }) => sameName(ipTagType, ROUTING_TAG))?.tag;

const tagging: Pick<Setting<Tags>, 'property' | 'timing' | 'isMet' | 'write'> = {
  property: 'tags',
  timing: 'changeable',
  isMet: (ip, tags) => isDeepStrictEqual(mergeTags(ip.tags, tags), mergeTags(ip.tags)),
  write: (ip, tags) => ({ tags: mergeTags(ip.tags, tags) }),
};

/** Every setting of a public IP that a user can choose. */
export const SETTINGS: Setting[] = [
  setting<string>({
    field: 'spec.azure.sku',
    property: 'sku.name',
    timing: 'fixed',
    wanted: ({ azure }) => azure?.sku,
    isMet: (ip, name) => ip.sku?.name === name,
    write: ({ sku }, name) => ({ sku: { ...sku, name } }),
    read: (ip) => ({ sku: specialSKU(ip) }),
  }),
  setting<string[]>({
    field: 'spec.azure.zones',
    property: 'zones',
    timing: 'fixed',
    wanted: ({ azure }) => azure?.zones,
    isMet: (ip, zones) => isDeepStrictEqual(onlyZone(ip.zones), onlyZone(zones)),
    write: (_, zones) => ({ zones }),
    read: (ip) => ({ zones: onlyZone(ip.zones) as AzureSpec['zones'] }),
  }),
  setting<string>({
    field: 'spec.azure.routingPreference',
    property: 'ipTags',
    timing: 'fixed',
    wanted: ({ azure }) => azure?.routingPreference,
    isMet: (ip, preference) => sameName(routingOf(ip), preference),
    // Azure refuses a routing preference with no zones, wherever the region has some.
    write: ({ ipTags = [], zones = ['1', '2', '3'] }, tag) => ({
      zones,
      ipTags: [...ipTags, { ipTagType: ROUTING_TAG, tag }],
    }),
    read: (ip) => ({ routingPreference: sameName(routingOf(ip), 'Internet') ? 'Internet' : undefined }),
  }),
  setting<string>({
    field: 'spec.azure.dnsLabel',
    property: 'dnsSettings.domainNameLabel',
    timing: 'changeable',
    wanted: ({ azure }) => azure?.dnsLabel,
    isMet: (ip, label) => ip.dnsSettings?.domainNameLabel === label,
    write: ({ dnsSettings }, domainNameLabel, { azure }) => ({
      // A first label comes with its scope, or the address would get the very name that the scope is there to avoid.
      dnsSettings: dnsSettings?.domainNameLabel
        ? { ...dnsSettings, domainNameLabel, fqdn: undefined }
        : { domainNameLabel, domainNameLabelScope: azure?.dnsLabelScope },
    }),
    read: (ip) => ({ dnsLabel: ip.dnsSettings?.domainNameLabel }),
  }),
  setting<NonNullable<AzureSpec['dnsLabelScope']>>({
    field: 'spec.azure.dnsLabelScope',
    property: 'dnsSettings.domainNameLabelScope',
    timing: 'fixed',
    wanted: ({ azure }) => azure?.dnsLabelScope,
    isMet: ({ dnsSettings }, scope) => !dnsSettings?.domainNameLabel || dnsSettings.domainNameLabelScope === scope,
    write: ({ dnsSettings }, domainNameLabelScope) => ({ dnsSettings: { ...dnsSettings, domainNameLabelScope } }),
    read: (ip) => ({ dnsLabelScope: ip.dnsSettings?.domainNameLabelScope }),
  }),
  setting<string>({
    field: 'spec.azure.reverseFqdn',
    property: 'dnsSettings.reverseFqdn',
    timing: 'deferred',
    wanted: ({ azure }) => azure?.reverseFqdn,
    isMet: (ip, name) => absolute(ip.dnsSettings?.reverseFqdn) === absolute(name),
    write: ({ dnsSettings }, name) => ({ dnsSettings: { ...dnsSettings, reverseFqdn: absolute(name) } }),
    read: (ip) => ({ reverseFqdn: absolute(ip.dnsSettings?.reverseFqdn) || undefined }),
  }),
  setting<number>({
    field: 'spec.azure.idleTimeoutMinutes',
    property: 'idleTimeoutInMinutes',
    timing: 'changeable',
    wanted: ({ azure }) => azure?.idleTimeoutMinutes,
    isMet: (ip, minutes) => ip.idleTimeoutInMinutes === minutes,
    write: (_, idleTimeoutInMinutes) => ({ idleTimeoutInMinutes }),
    read: ({ idleTimeoutInMinutes: minutes }) =>
      minutes === DEFAULT_IDLE_MINUTES ? {} : { idleTimeoutMinutes: minutes },
  }),
  setting<Tags>({
    ...tagging,
    field: 'spec.azure.tags',
    // Where the class has the same key, its value wins.
    wanted: ({ azure: { tags } = {} }, ipClass) =>
      tags &&
      Object.fromEntries(Object.entries(mergeTags(tags, ipClass.tags)).filter(([key]) => Object.hasOwn(tags, key))),
  }),
  setting<Tags>({ ...tagging, field: 'classes.N.tags', wanted: (_, ipClass) => ipClass.tags }),
  // One row for the mode and the plan: enabled without its plan, an IP would be billed by itself.
  setting<{ mode: string; planID?: string }>({
    field: 'classes.N.ddosProtection',
    property: 'ddosSettings',
    timing: 'changeable',
    wanted: (_, { ddosProtection, ddosPlanID }) =>
      ddosProtection && { mode: DDOS_MODES[ddosProtection], planID: ddosPlanID },
    isMet: ({ ddosSettings }, { mode, planID }) =>
      (ddosSettings?.protectionMode ?? DDOS_MODES.Inherited) === mode &&
      (!planID || sameName(ddosSettings?.ddosProtectionPlan?.id, planID)),
    write: ({ ddosSettings }, { mode, planID }) => {
      const plan = planID ? { id: planID } : ddosSettings?.ddosProtectionPlan;
      const ddosProtectionPlan = mode === DDOS_MODES.Enabled ? plan : undefined;
      return { ddosSettings: { ...ddosSettings, protectionMode: mode, ddosProtectionPlan } };
    },
  }),
  setting<string>({
    field: 'classes.N.prefixID',
    property: 'publicIPPrefix',
    timing: 'initial',
    wanted: (_, ipClass) => ipClass.prefixID,
    isMet: (ip, id) => sameName(ip.publicIPPrefix?.id, id),
    write: (_, id, spec) => ({ publicIPPrefix: { id }, ipAddress: spec.address }),
  }),
];
