// The account of every AKS cluster in a subscription, from Azure alone. It lists the clusters, the IPs and the NAT
// gateways once each, so what it costs grows only with the pages of those lists.
import { listAll as listNatGateways } from '@azure/arm-network/api/natGateways';
import { listAll as listIPs } from '@azure/arm-network/api/publicIPAddresses';
import { groupIn, lastSegment, sameName } from '../../azure/arm/ids.ts';
import { attachmentOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { namesIP, outboundPathOf } from '../../azure/outbound/path.ts';
import { azureWithoutChart, checkAzureFlags } from '../../config/load.ts';
import { type AzureFacts, byGroup, readPrefixes } from '../shared/account-facts.ts';
import { type Account, accountOf } from '../shared/account.ts';
import { installationOf } from '../shared/installation.ts';
import { IPS, missingRights } from '../shared/rights.ts';
import type { Flags } from '../usage.ts';
import { type Listing, rowsOf } from './listing.ts';

const READS = [`${IPS}/read`, 'Microsoft.ContainerService/managedClusters/read', 'Microsoft.Network/natGateways/read'];

export async function readAllClusters(flags: Flags<'list'>): Promise<Listing> {
  checkAzureFlags(flags);
  const { arm } = await installationOf({ config: azureWithoutChart(flags) }, flags).azure();
  const [clusters, ips, gateways, missing] = await Promise.all([
    arm.listClusters(),
    Array.fromAsync(listIPs(arm.network)) as Promise<PublicIP[]>,
    Array.fromAsync(listNatGateways(arm.network)),
    missingRights(arm, [{ scope: `/subscriptions/${arm.subscriptionID}`, actions: READS }]),
  ]);
  // Azure's lists leave out, with no error, whatever the caller may not read.
  if (clusters.length + ips.length === 0) {
    throw new Error(
      `You can see no cluster and no public IP in the subscription ${arm.subscriptionID}. If it has some, that needs the role Reader on it.`,
    );
  }
  const paths = clusters.map((cluster) => outboundPathOf(cluster, gateways));
  const prefixes = await readPrefixes(arm, [...new Set(paths.flatMap(({ sources }) => sources))]);

  const why = `That needs the role Reader on the whole subscription ${arm.subscriptionID}.`;
  const hidden = missing.length > 0 ? (['inbound', 'outbound'] as const) : [];
  const unseen = hidden.map((hides) => ({ what: `${hides} addresses in groups that you may not read`, why, hides }));
  const listing: Listing = { of: 'subscription', rows: [], unseen };
  const left = new Set(ips.filter(ownerOf));
  for (const path of paths) {
    const { nodeResourceGroup, clusterID } = path;
    const cluster = `${groupIn(clusterID)}/${lastSegment(clusterID)}`;
    const placesOf = (ip: PublicIP): (string | undefined)[] => [
      groupIn(ip.id),
      groupIn(attachmentOf(ip)?.id ?? ''),
      holderOf(ip),
    ];
    const own = ips.filter((ip) => namesIP(path, ip.id) || placesOf(ip).some((it) => sameName(it, nodeResourceGroup)));
    for (const ip of own) left.delete(ip);
    const { addresses, unseen } = accountAmong(own, { nodeGroups: [nodeResourceGroup], paths: [path], prefixes });
    listing.rows.push(...rowsOf(addresses).map((row) => ({ ...row, item: { ...row.item, cluster } })));
    listing.unseen.push(...unseen.map((it) => ({ ...it, what: `${it.what} in ${cluster}` })));
  }
  // These are reserved for a cluster that is gone, or yet to be made.
  const { addresses } = accountAmong([...left], { nodeGroups: [], paths: [], prefixes: [] });
  const rows = rowsOf(addresses.map((it) => ({ ...it, isOurs: true })));
  listing.rows.push(...rows.map((row) => ({ ...row, item: { ...row.item, leftBehind: !!row.item.holder } })));
  return listing;
}

/** No chart is read, so any group of these IPs may be a class's. */
function accountAmong(all: PublicIP[], place: Pick<AzureFacts, 'nodeGroups' | 'paths' | 'prefixes'>): Account {
  const ips = byGroup(all);
  const azure = { ...place, ips, classGroups: [...ips.keys()], unread: new Map<string, string>(), clusters: [] };
  return accountOf({ azure, unseen: [] });
}
