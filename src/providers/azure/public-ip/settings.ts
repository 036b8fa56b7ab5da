import type { PublicIPAddress } from '@azure/arm-network';
import { keyOf } from '../../../api/object.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import type { AzureClass } from '../../../config/schema.ts';
import type { Finding } from '../../../findings/finding.ts';
import { sameName } from '../arm/ids.ts';
import type { ClusterInfo } from '../discovery.ts';
import { azureReasons } from '../reasons.ts';
import {
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  holderOf,
  mergeTags,
  OWNER_TAG,
  SINCE_TAG,
  tagOf,
  type PublicIP,
  type Tags,
} from './model.ts';
import { SETTINGS, type AzureSpec, type Choices, type Setting, type Timing } from './setting-table.ts';

/** What the body of an IP is made from. */
export interface Wanted {
  reservation: ReservedIP;
  settings: AzureClass;
  clusterInfo: ClusterInfo;
  environment?: string;
  now: Date;
  /** Left as they are, because Azure has refused a write that had them. */
  omitted?: Setting[];
}

type Chooser = Pick<Wanted, 'reservation' | 'settings' | 'omitted'>;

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
  const atCreation = chosen(wanted).filter(({ timing }) => timing !== 'deferred');
  return withHolderTags(withSettings(plain, atCreation, wanted), wanted);
}

/** The IP with what the spec sets, and with everything else as it was: a PUT drops what it leaves out. */
export function withSpec(ip: PublicIPAddress, wanted: Wanted): PublicIPAddress {
  return withHolderTags(withSettings(ip, unmet(ip, wanted, 'changeable'), wanted), wanted);
}

export function withSettings(ip: PublicIPAddress, settings: Setting[], chooser: Chooser): PublicIPAddress {
  const choices = choicesOf(chooser);
  return settings.reduce((body, it) => ({ ...body, ...it.write(body, it.wanted(choices), choices) }), ip);
}

/** The settings of one timing that are chosen, and that the IP does not have. */
export function unmet(ip: PublicIPAddress, chooser: Chooser, timing: Timing): Setting[] {
  const choices = choicesOf(chooser);
  return chosen(chooser).filter((it) => it.timing === timing && !it.isMet(ip, it.wanted(choices)));
}

/** `spec.azure` for the manifest of an IP that exists. Applying it changes nothing. */
export function azureSpecOf(ip: PublicIP): AzureSpec {
  const parts = [{ name: ip.name }, ...SETTINGS.map((it) => it.read?.(ip) ?? {})];
  const fields = parts.flatMap((part) => Object.entries(part)).filter(([, value]) => value !== undefined);
  // In the API server's order, so that the manifest reads the same once it is stored.
  return Object.fromEntries(fields.sort(([a], [b]) => a.localeCompare(b, 'en')));
}

/** `reserved` says where the address is. */
export function fixedDifference(ip: PublicIP, chooser: Chooser, reserved: string): Finding | undefined {
  const differences = unmet(ip, chooser, 'fixed').map((it) => {
    const [has = "Azure's default"] = Object.values(it.read?.(ip) ?? {})
      .flat()
      .filter((value) => typeof value === 'string');
    return `${it.field} is ${String(it.wanted(choicesOf(chooser)))}, but the IP has ${has}.`;
  });
  if (differences.length === 0) return undefined;
  return azureReasons.FixedSettingDiffers(
    `${reserved} ${differences.join(' ')} Azure sets that only when it creates an IP, so nothing is changed.`,
    {
      fix: 'To keep the address, make sure that reclaimPolicy is Retain, and then recreate the ReservedIP without that field. To get the setting, reserve a new address under another name.',
    },
  );
}

export function fieldsOf(settings: Setting[], { spec }: ReservedIP): string {
  return settings.map(({ field }) => field.replace('.N.', `.${spec.className}.`)).join(', ');
}

function choicesOf({ reservation: { spec }, settings }: Chooser): Choices {
  return { spec, azure: spec.azure ?? {}, ipClass: settings };
}

function chosen(chooser: Chooser): Setting[] {
  const choices = choicesOf(chooser);
  return SETTINGS.filter((it) => it.wanted(choices) !== undefined && !chooser.omitted?.includes(it));
}

function withHolderTags(ip: PublicIPAddress, wanted: Wanted): PublicIPAddress {
  return { ...ip, tags: mergeTags(ip.tags, missingHolderTags(ip, wanted)) };
}

function missingHolderTags(ip: PublicIPAddress, { clusterInfo, environment, now }: Wanted): Tags {
  return {
    ...(!sameName(holderOf(ip), clusterInfo.nodeResourceGroup) && { [HOLDER_TAG]: clusterInfo.nodeResourceGroup }),
    ...(environment && !environmentOf(ip) && { [ENVIRONMENT_TAG]: environment }),
    ...(!tagOf(ip, SINCE_TAG) && { [SINCE_TAG]: now.toISOString() }),
  };
}
