import { clipped, copyOf, identityOf } from '../../../api/abridge.ts';
import { PROGRAM } from '../../../api/names.ts';
import { byTime } from '../../../kube/events.ts';
import type { InformerOptions } from '../../../kube/informer.ts';
import type { KubeEvent } from '../../../kube/resources.ts';
import { parseSyncError, type SyncError } from './sync-error.ts';

export const SYNC_STARTED = 'EnsuringLoadBalancer';
export const SYNC_FAILED = 'SyncLoadBalancerFailed';
const SYNC_SUCCEEDED = ['EnsuredLoadBalancer', 'DeletedLoadBalancer'];

/** Kept from each end of a long message. The cloud provider's own are shorter than the two together. */
const MESSAGE_END = 2048;
const LONGEST_NAME = 253;

const isSuccess = ({ reason = '' }: KubeEvent): boolean => SYNC_SUCCEEDED.includes(reason);
export const isFailure = ({ reason }: KubeEvent): boolean => reason === SYNC_FAILED;

/** The API server does not bound an Event's name, and the cloud provider's are short. */
const isOutcome = (event: KubeEvent): boolean =>
  (isSuccess(event) || isFailure(event)) && event.metadata.name.length <= LONGEST_NAME;

/** Follows the events in which the cloud provider says how a sync ended, by the UID of their Service. */
export const SYNC_OUTCOMES: InformerOptions<KubeEvent> = {
  selection: { fieldSelector: `involvedObject.kind=Service,source!=${PROGRAM},reason!=${SYNC_STARTED}` },
  trim: (event) => (isOutcome(event) ? abridgeEvent(event) : undefined),
  index: ({ involvedObject }) => [involvedObject.uid ?? ''],
};

/** Anyone who can write in a namespace can write an Event, of any size. */
function abridgeEvent({ metadata, involvedObject, reason, lastTimestamp, message = '' }: KubeEvent): KubeEvent {
  const { name = '', uid = '' } = involvedObject;
  const isLong = message.length > 2 * MESSAGE_END;
  return {
    metadata: identityOf(metadata),
    involvedObject: { namespace: metadata.namespace, name: clipped(name), uid: clipped(uid) },
    reason,
    lastTimestamp,
    message: isLong ? copyOf(`${message.slice(0, MESSAGE_END)} ${message.slice(-MESSAGE_END)}`) : message,
  };
}

/** Why a Service's syncs fail. A warning outlasts its cause, so none before the last success counts, nor our own hold. */
export function currentSyncError(events: KubeEvent[]): SyncError | undefined {
  const inOrder = events.toSorted(byTime);
  return inOrder
    .slice(inOrder.findLastIndex(isSuccess) + 1)
    .filter(isFailure)
    .map(({ message = '' }) => parseSyncError(message))
    .findLast(({ cause }) => cause !== 'held');
}
