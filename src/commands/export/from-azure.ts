// Makes ReservedIPs again from the tags of their IPs, for when the cluster or the files are lost. The tags have the
// owner, the environment and the Services, and the IP has its settings.
import { familyOf } from '../../api/address.ts';
import { messageOf } from '../../api/finding.ts';
import { MAX_NAMED_SERVICES } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { groupIn, nameFromTemplate, sameName } from '../../azure/arm/ids.ts';
import {
  attachmentOf,
  describeIPs,
  environmentOf,
  isGateway,
  ownerOf,
  type PublicIP,
  retainedAddressOf,
} from '../../azure/ip/model.ts';
import { ownershipOf } from '../../azure/ip/ownership.ts';
import { specialSKU } from '../../azure/ip/plan.ts';
import { azureSpecOf } from '../../azure/ip/settings.ts';
import { isOpenTo } from '../../config/classes.ts';
import { withAzureFlags } from '../../config/load.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { AzureState } from '../shared/azure-state.ts';
import { ownerFrom } from '../shared/flags.ts';
import {
  type AzureInstallation,
  clientFor,
  environmentFor,
  groupsOf,
  type Installation,
  installationOf,
  openInstallation,
} from '../shared/installation.ts';
import { listed } from '../shared/output.ts';
import { complain, warn } from '../shared/terminal.ts';
import { readValues } from '../shared/values.ts';
import type { Flags } from '../usage.ts';

export type Exported = Pick<ReservedIP, 'metadata' | 'spec'>;

/** With --values no cluster is read, unless one is named. */
export async function openSource(flags: Flags<'export'>): Promise<Installation> {
  if (!flags.values) return openInstallation(flags);
  const installed = await readValues(flags.values);
  const kube = (flags.context ?? flags.kubeconfig) ? clientFor(flags) : undefined;
  return installationOf({ config: withAzureFlags(installed, flags)!, installed, kube }, flags);
}

/** One for each owner of the environment that `live` lacks. */
export async function reservationsFromAzure(
  azure: AzureInstallation,
  live: ReservedIP[],
  namespace: string | undefined,
): Promise<Exported[]> {
  const { arm, config, installed, clusterInfo } = azure;
  const environment = environmentFor(azure);
  const state = new AzureState(arm);
  const all = (await Promise.all(groupsOf(Object.values(config.classes)).map((group) => state.ips(group)))).flat();
  const keys = new Set(live.map(keyOf));
  const missing = all.filter((ip) => {
    const owner = ownerOf(ip);
    return ip.ipAddress && owner && !keys.has(owner) && (!namespace || owner.startsWith(`${namespace}/`));
  });
  const isOurs = (ip: PublicIP): boolean =>
    ['ours', 'noHolder', 'standby'].includes(ownershipOf(ip, { ...clusterInfo, environment }));

  const undecided = missing.filter((ip) => !isOurs(ip) && !environmentOf(ip));
  if (undecided.length > 0) {
    warn(
      `Left out, as they name no environment: ${describeIPs(undecided)}. Take each that is yours with reserved-ip import.`,
    );
  }
  const others = [...new Set(all.flatMap((ip) => environmentOf(ip) ?? []))];
  if (others.length > 0 && !others.includes(environment)) {
    throw new Error(`No address names the environment ${environment}. They name ${listed(others.sort())}.`);
  }
  if (!installed)
    warn("Each has the class default. If the chart's values have other classes, give them with --values.");

  return [...Map.groupBy(missing.filter(isOurs), ownerOf).values()].flatMap(([ip, ...twins]) => {
    try {
      if (twins.length === 0) return reservationOf(ip!, config);
      throw new Error('Another IP has the same owner. Give one of them another with reserved-ip import.');
    } catch (error) {
      complain(`Left out ${describeIPs([ip!, ...twins])}. ${messageOf(error)}`);
      process.exitCode = 1;
      return [];
    }
  });
}

function reservationOf(ip: PublicIP, { classes }: AzureConfig): Exported {
  const metadata = ownerFrom(ownerOf(ip)!, 'Its owner');
  const open = Object.entries(classes).filter(
    ([, it]) => sameName(it.resourceGroup, groupIn(ip.id)) && isOpenTo(it, metadata.namespace),
  );
  // The class that would give the IP its name is the one that made it.
  const makers = open.filter(([, it]) =>
    sameName(nameFromTemplate(it.nameTemplate, metadata.namespace, metadata.name), ip.name),
  );
  const names = (makers.length > 0 ? makers : open).map(([name]) => name);
  const className = names.includes('default') ? 'default' : names[0];
  if (!className) throw new Error(`No class of its resource group is open to namespace ${metadata.namespace}.`);
  if (names.length > 1)
    warn(`${ownerOf(ip)} is given the class ${className}, though any of ${listed(names)} could have it.`);

  const { name, ...settings } = azureSpecOf(ip);
  const azure = { ...(makers.length === 0 && { name }), ...settings };
  const attachment = attachmentOf(ip);
  const serviceNames = retainedAddressOf(ip).services.slice(0, MAX_NAMED_SERVICES);
  const isOutbound = !!specialSKU(ip) || isGateway(attachment) || attachment?.kind === 'outboundRule';
  if (serviceNames.length === 0 && !isOutbound) {
    warn(
      `${ownerOf(ip)} remembers no Service. Add its serviceNames, or outbound: true if the cluster's traffic is to leave from it.`,
    );
  }
  const spec = {
    className,
    ipFamily: familyOf(ip.ipAddress!),
    address: ip.ipAddress,
    reclaimPolicy: 'Retain',
    ...(serviceNames.length > 0 && { serviceNames }),
    ...(isOutbound && { outbound: true }),
    ...(Object.keys(azure).length > 0 && { azure }),
  } as const;
  return { metadata, spec };
}
