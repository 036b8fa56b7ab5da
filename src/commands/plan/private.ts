import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import { INTERNAL_SUBNET, requestedAddress, settingOf } from '../../azure/service/fields.ts';
import { currentSyncError, explainPrivateError } from '../../azure/service/sync-errors.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { EVENTS } from '../../kube/resources.ts';
import { namesSubnet, privateRisksOf, type SubnetUsers } from '../shared/private.ts';
import type { PrivateRisks } from './provider.ts';

/** The new cluster is taken to have the subnets of the one that it replaces. */
export async function checkPrivate(
  services: Service[],
  liveServices: Service[],
  kube: KubeClient | undefined,
  users: SubnetUsers | undefined,
): Promise<PrivateRisks> {
  const named = services.filter(namesSubnet).map(keyOf);
  const live = new Map(liveServices.map((it) => [keyOf(it), it]));
  const warnings: PrivateRisks['warnings'] = new Map();
  for (const service of services) {
    const present = live.get(keyOf(service));
    const errors = present && requestOf(present) === requestOf(service) ? await errorsOf(present, kube!) : [];
    warnings.set(keyOf(service), [...errors, ...privateRisksOf({ ...service, status: present?.status }, users)]);
  }
  const unseen = `No cluster could be read in Azure, so whether Nodes or Pods share the subnet of Service ${named.join(', ')} is not checked.`;
  return { warnings, notes: named.length > 0 && !users ? [unseen] : [] };
}

function unlessRefused(error: unknown): undefined {
  if (hasStatus(error, 403)) return undefined;
  throw error;
}

function requestOf(service: Service): string {
  return [
    settingOf(service, INTERNAL_SUBNET),
    requestedAddress(service, 'IPv4'),
    requestedAddress(service, 'IPv6'),
  ].join();
}

/** What Azure refuses the live Service, it may well refuse the same manifest again. */
async function errorsOf({ metadata: { namespace, uid } }: Service, kube: KubeClient): Promise<Finding[]> {
  const events = await kube
    .list(EVENTS, { namespace, fieldSelector: `involvedObject.uid=${uid}` })
    .catch(unlessRefused);
  const error = currentSyncError(events ?? []);
  const finding = error && explainPrivateError(error);
  return finding ? [finding] : [];
}
