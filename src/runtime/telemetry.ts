import { pino } from 'pino';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { escapeInvisibleInJSON, messageOf } from '../api/finding.ts';

/** JSON lines on stdout. Silent until the operator sets a level, so that commands can share its code. */
export const log = pino({
  level: 'silent',
  base: undefined,
  timestamp: pino.stdTimeFunctions.isoTime,
  formatters: { level: (level) => ({ level }) },
  // Only the message: the errors of HTTP clients carry their request, with its token.
  serializers: { error: messageOf },
  hooks: { streamWrite: escapeInvisibleInJSON },
});

export const registry = new Registry();

const registers = [registry];
const buckets = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60];

export function counter<Label extends string>(name: string, help: string, ...labelNames: Label[]): Counter<Label> {
  return new Counter({ name, help, labelNames, registers });
}

export function gauge<Label extends string>(name: string, help: string, ...labelNames: Label[]): Gauge<Label> {
  return new Gauge({ name, help, labelNames, registers });
}

function histogram<Label extends string>(name: string, help: string, ...labelNames: Label[]): Histogram<Label> {
  return new Histogram({ name, help, labelNames, buckets, registers });
}

/** The names without our prefix are controller-runtime's, so that its dashboards work. */
export const metrics = {
  reconciles: counter('controller_runtime_reconcile_total', 'Reconciliations, by result.', 'controller', 'result'),
  reconcileErrors: counter('controller_runtime_reconcile_errors_total', 'Reconciliations that failed.', 'controller'),
  reconcileSeconds: histogram('controller_runtime_reconcile_time_seconds', 'Time of one reconciliation.', 'controller'),
  activeWorkers: gauge('controller_runtime_active_workers', 'Reconciliations under way.', 'controller'),
  queueDepth: gauge('workqueue_depth', 'Keys that wait for a worker.', 'name'),
  queueAdds: counter('workqueue_adds_total', 'Keys added to the queue.', 'name'),
  queueRetries: counter('workqueue_retries_total', 'Keys put back after a failure.', 'name'),
  queueSeconds: histogram('workqueue_queue_duration_seconds', 'Time that a key waited for a worker.', 'name'),
  workSeconds: histogram('workqueue_work_duration_seconds', 'Time that a worker spent on a key.', 'name'),
  kubeRequests: counter('rest_client_requests_total', 'Requests to the API server.', 'code', 'method'),
  leader: gauge('leader_election_master_status', '1 on the replica that holds the Lease.', 'name'),
  condition: gauge(
    'reservedip_condition',
    '1 for each condition of each ReservedIP. From the leader only.',
    'namespace',
    'name',
    'type',
    'status',
    'reason',
  ),
  servicePending: gauge(
    'reservedip_service_pending',
    '1 for each claiming Service that is not served on its reserved address. From the leader only.',
    'namespace',
    'name',
    'reason',
  ),
  unusedAddress: gauge(
    'reservedip_unused_address',
    '1 for each address of a class that nothing uses, with or without a ReservedIP. From the leader only.',
    'name',
    'address',
    'owner',
  ),
  leftBehindAddress: gauge(
    'reservedip_left_behind_address',
    '1 for each address whose cluster is gone, and which no ReservedIP here claims. From the leader only.',
    'name',
    'address',
    'owner',
  ),
  duplicateAddress: gauge(
    'reservedip_duplicate_address',
    '1 for each address that shares its owner with another in the same environment. From the leader only.',
    'name',
    'address',
    'owner',
  ),
  backgroundErrors: counter(
    'reservedip_background_errors_total',
    'Failures that nothing handled. Each is logged as an error.',
  ),
  admissions: counter('reservedip_admissions_total', 'Admission reviews, by decision.', 'decision'),
  admissionSeconds: histogram('reservedip_admission_duration_seconds', 'Time to answer an admission review.'),
  certificateExpiry: gauge(
    'reservedip_webhook_certificate_expiry_timestamp_seconds',
    'When the certificate that the webhook serves expires.',
  ),
};
