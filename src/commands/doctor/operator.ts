// Whether the operator runs and can sign in, and whether the API server reaches its webhook.
import { command, type Finding } from '../../api/finding.ts';
import { PROGRAM, SIGN_IN_FAULT } from '../../api/names.ts';
import { annotationOf } from '../../api/object.ts';
import { type Check, fault, findingIn, hint, ok } from './check.ts';
import { type Evidence, type OperatorEvidence, readyCount } from './evidence.ts';
import { doctorReasons } from './reasons.ts';

/** The Lease's times are from another machine's clock. */
const CLOCK_SLACK_MS = 60_000;
const BLOCKED = 'Until that is fixed, a Service with a claim cannot be created. Other Services are not affected.';

/** `needed` says whether anything that is being examined has a claim or a reservation. */
export function checkOperator(evidence: Evidence, needed: boolean): Check[] {
  const { config, operator } = evidence;
  if (isAbsent(evidence)) return [needed ? notInstalled() : ok('operator', 'Not installed.')];
  if (!needed && !config && !operator.deployment && !operator.webhook) return [];
  const results = [checkLeader(evidence), checkSignIn(evidence), checkReplicas(operator), checkWebhook(operator)];
  return [...results, checkPolicy(operator)].filter((result) => !!result);
}

function checkPolicy({ policy, webhook }: OperatorEvidence): Check | undefined {
  if (webhook === null || !policy?.includes(null)) return undefined;
  const cause = `The ValidatingAdmissionPolicy ${PROGRAM} or its binding does not exist, so while the webhook is down a new Service that a ReservedIP names can get a wrong address.`;
  const fix = 'Upgrade the Helm release, which puts it back.';
  return fault('webhook', doctorReasons.AdmissionPolicyMissing(cause, { fix }));
}

/** Uninstalling leaves the Lease behind, so it is no sign of an installation. */
export function isAbsent(evidence: Evidence): boolean {
  const { deployment, webhook } = evidence.operator;
  return !evidence.config && deployment === null && webhook === null && !hasLeader(evidence);
}

function notInstalled(): Check {
  return fault(
    'operator',
    doctorReasons.OperatorNotInstalled(
      `${PROGRAM} is not installed, so nothing acts on ReservedIPs and claims. Bound Services keep their address, but a new one may get any.`,
      {
        fix: `Install the ${PROGRAM} Helm chart.`,
      },
    ),
  );
}

function hasLeader({ operator, now }: Evidence): boolean {
  const { holderIdentity, renewTime = '', leaseDurationSeconds = 0 } = operator.lease?.spec ?? {};
  const isCurrent = now < Date.parse(renewTime) + leaseDurationSeconds * 1000 + CLOCK_SLACK_MS;
  return !!holderIdentity && isCurrent && !wasJustKilled(operator);
}

/** Such a leader still has its Lease. */
function wasJustKilled({ deployment, admission }: OperatorEvidence): boolean {
  return !!deployment && readyCount(deployment) === 0 && !!admission && 'failure' in admission;
}

function checkLeader(evidence: Evidence): Check | undefined {
  const { lease, deployment, namespace } = evidence.operator;
  if (hasLeader(evidence)) return ok('operator', `Running in namespace ${namespace}.`);
  if (lease === undefined && (!deployment || readyCount(deployment) > 0)) return undefined;
  const cause = `The operator is not running. ${signsOfOutage(evidence.operator)} Bound Services keep serving, but nothing new is reserved or bound, and statuses may be out of date.`;
  if (deployment?.spec.replicas !== 0)
    return fault('operator', doctorReasons.OperatorNotRunning(cause, SEE_PODS), lookAtPods(namespace));
  const scale = command('kubectl', 'scale', 'deployment', deployment.metadata.name, '-n', namespace, '--replicas=2');
  return fault('operator', doctorReasons.OperatorNotRunning(cause, { fix: 'Scale it up again:', command: scale }));
}

function signsOfOutage({ lease, deployment }: OperatorEvidence): string {
  const signs = [
    lease === null && 'It has never taken its Lease.',
    lease && `Its Lease was last renewed at ${lease.spec.renewTime?.replace(/\.\d+/, '')}.`,
    deployment === null && 'Its Deployment is missing.',
    deployment && `Its Deployment has ${readyCount(deployment)} of ${deployment.spec.replicas} replicas ready.`,
  ];
  return signs.filter(Boolean).join(' ');
}

/** What the leader says on its Lease, which is true only for as long as it renews it. */
function checkSignIn(evidence: Evidence): Check | undefined {
  const said = annotationOf(evidence.operator.lease ?? undefined, SIGN_IN_FAULT);
  if (!said || !hasLeader(evidence)) return undefined;
  const preface = 'The operator cannot sign in, so it can reserve and take over nothing. ';
  return fault('operator', findingIn(JSON.parse(said) as Finding, preface));
}

/** With no ready replica at all, the operator is either down or runs outside the cluster. */
function checkReplicas({ deployment, namespace, admission }: OperatorEvidence): Check | undefined {
  const ready = deployment ? readyCount(deployment) : 0;
  const wanted = deployment?.spec.replicas ?? 1;
  if (ready === 0 || ready >= wanted || (admission && 'failure' in admission)) return undefined;
  return hint(
    'operator',
    doctorReasons.ReplicasNotReady(
      `Only ${ready} of the operator's ${wanted} replicas ${ready === 1 ? 'is' : 'are'} ready.`,
      SEE_PODS,
    ),
    lookAtPods(namespace),
  );
}

const SEE_PODS = { fix: 'Its Pods and their log say why:' };

function lookAtPods(namespace: string): string[] {
  const pods = ['-n', namespace, '-l', `app.kubernetes.io/name=${PROGRAM}`];
  return [command('kubectl', 'describe', 'pods', ...pods), command('kubectl', 'logs', ...pods)];
}

function checkWebhook(operator: OperatorEvidence): Check | undefined {
  const { admission } = operator;
  if (admission && 'decided' in admission && admission.decided) return ok('webhook', 'It answered a dry run.');
  return checkWebhookConfiguration(operator) ?? checkFailedDryRun(operator);
}

function checkWebhookConfiguration({ webhook }: OperatorEvidence): Check | undefined {
  if (webhook === null) {
    return fault(
      'webhook',
      doctorReasons.WebhookMissing(
        `The MutatingWebhookConfiguration ${PROGRAM} does not exist, so a new Service can get a wrong address before it is bound.`,
        {
          fix: 'Upgrade the Helm release, which puts it back.',
        },
      ),
    );
  }
  if (webhook?.webhooks?.some(({ clientConfig }) => !clientConfig.caBundle)) {
    return fault(
      'webhook',
      doctorReasons.WebhookNotTrusted(`The webhook has no caBundle, so the API server does not trust it. ${BLOCKED}`, {
        fix: 'A running operator writes it. If it goes missing again, tell your GitOps tool to ignore that field.',
      }),
    );
  }
  return undefined;
}

function checkFailedDryRun({ admission, namespace }: OperatorEvidence): Check | undefined {
  if (!admission) return undefined;
  if ('failure' in admission) {
    return fault(
      'webhook',
      doctorReasons.WebhookNotAnswering(
        `A dry run failed: ${admission.failure.replace(/^.*failed to call webhook: /, '')}. ${BLOCKED}`,
        {
          fix: `If the operator runs, check that no NetworkPolicy in namespace ${namespace} and no firewall keeps the API server from its webhook port.`,
        },
      ),
    );
  }
  return fault(
    'webhook',
    doctorReasons.WebhookBypassed(
      'A dry run of a Service with a claim never reached the webhook, so a new Service can get a wrong address.',
      {
        fix: `Install or upgrade the Helm release, and check that nothing edits the MutatingWebhookConfiguration ${PROGRAM}.`,
      },
    ),
  );
}
