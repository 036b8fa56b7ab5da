import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../sandbox/index.ts';
import { conditionOf, reservedIP } from '../support/manifests.js';
import { row, seconds } from './report.js';
import { inParallel, NAMESPACE, namesOf, PATIENCE, Rig, withSandbox } from './rig.js';

const TARGET_SECONDS = 15;
/** By then every pause between tries is at its longest. */
const OUTAGE_MS = 30_000;
/** The end of the outage, over which its cost is counted. */
const COUNTED_MS = 12_000;
/** With their locks they fit in one burst, so the rate limit adds nothing to the time. */
const FEW = 20;

const failAzure = (rig, then, when = () => true) =>
  rig.azure.fault({
    when: (request) => request.principalID === rig.operator.principalID && when(request),
    times: Infinity,
    then,
  });

const UNAVAILABLE = { status: 503, code: 'ServiceUnavailable' };

/** Each starts a fault, and gives the way to end it. */
const FAULTS = {
  'Entra ID is down at start-up': async ({ azure, operator }) => {
    await operator.stop();
    azure.settings.tokenEndpointDown = true;
    await operator.start();
    return () => (azure.settings.tokenEndpointDown = false);
  },
  'Resource Manager answers 429 with Retry-After: 5': (rig) =>
    failAzure(rig, { status: 429, code: 'TooManyRequests', retryAfter: 5 }),
  'Locks answer 503': (rig) => failAzure(rig, UNAVAILABLE, ({ kind }) => kind === 'lock'),
  "Azure's operations fail": (rig) => failAzure(rig, 'failedOperation', ({ kind, write }) => kind === 'ip' && write),
};

const create = (rig, names) => inParallel(names, (name) => rig.api.create(reservedIP(NAMESPACE, name)));
const isProtected = (rig, name) => conditionOf(rig.reservation(name), 'Protected')?.status === 'True';

async function secondsUntil(check) {
  const startedAt = performance.now();
  await until(check, PATIENCE);
  return (performance.now() - startedAt) / 1000;
}

/** Gives the requests that the operator makes in a second, once the outage has lasted. */
async function sitOut(rig) {
  await sleep(OUTAGE_MS - COUNTED_MS);
  const { requests } = rig.watchAzure();
  await sleep(COUNTED_MS);
  return requests().length / (COUNTED_MS / 1000);
}

function recoveryRow(measure, took, perSecond) {
  const cost = perSecond === undefined ? '' : `; ${perSecond.toFixed(1)} requests a second meanwhile`;
  return row(measure, seconds(took) + cost, `${TARGET_SECONDS} s`, took <= TARGET_SECONDS);
}

async function recoverFrom(rig, [fault, begin], index) {
  const names = namesOf(`fault-${index}`, FEW);
  const end = await begin(rig);
  await create(rig, names);
  const perSecond = await sitOut(rig);
  end();
  const took = await secondsUntil(() => names.every((name) => isProtected(rig, name)));
  return recoveryRow(`${fault}: from its end until ${FEW} that waited are locked`, took, perSecond);
}

async function recoverFromApiServer(rig) {
  const names = namesOf('api-server', FEW);
  await rig.cluster.restartApiServer({ whileDown: () => sleep(OUTAGE_MS) });
  const [took] = await Promise.all([
    secondsUntil(() => names.every((name) => isProtected(rig, name))),
    create(rig, names),
  ]);
  return recoveryRow(`The API server is away: from its return until ${FEW} new ones are locked`, took);
}

/** Azure's rate limit sets when the last of so many is done, so this times the first that shows the work at full pace. */
async function recoverWithMany(rig, count) {
  const names = namesOf('many', count);
  const end = failAzure(rig, UNAVAILABLE, ({ kind }) => kind === 'ip');
  await create(rig, names);
  await until(() => names.every((name) => conditionOf(rig.reservation(name), 'Ready')), PATIENCE);
  const perSecond = await sitOut(rig);
  end();
  const burst = Math.min(count, 80);
  const took = await secondsUntil(() => names.filter((name) => isProtected(rig, name)).length >= burst);
  return [
    recoveryRow(`IPs answer 503 while ${count} wait: from its end until ${burst} are locked`, took),
    row('Its requests during the outage', `${perSecond.toFixed(1)} a second`, '1 a second', perSecond <= 1),
  ];
}

/** How soon the work goes on after a fault has ended. */
export function measureFaults(count) {
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox);
    const rows = [];
    for (const [index, fault] of Object.entries(FAULTS).entries()) rows.push(await recoverFrom(rig, fault, index));
    rows.push(await recoverFromApiServer(rig));
    rows.push(...(await recoverWithMany(rig, count)));
    await rig.close();
    return rows;
  });
}
