import { readFileSync } from 'node:fs';
import { PROGRAM } from '../sandbox/paths.ts';
import { Tenant } from '../support/tenant.js';
import { leaveAddresses } from './recovery.js';
import { memoryRow, row, seconds } from './report.js';
import { namesOf, Rig, WITH_LOCK, withSandbox } from './rig.js';

const GROUPS = 10;
const NAMESPACES = 100;
const SERVICES_PER_RESERVATION = 20_000 / 8000;
/** What docs/rules/limits.md says to give it. */
const LIMIT_MIB = 512;
const READ_BUCKET = 'reads:{size:250,perSecond:25,';

/** At its own pace the operator would need over ten minutes for the reads, which are not what this measures. */
function programWithUnpacedReads({ host }) {
  const program = readFileSync(PROGRAM, 'utf8');
  if (!program.includes(READ_BUCKET)) throw new Error(`The built program has no ${READ_BUCKET}.`);
  return host.write('unpaced.mjs', program.replace(READ_BUCKET, 'reads:{size:250,perSecond:25000,'));
}

/** Ten full groups. The IPs exist already and are this cluster's, and Azure's rate limits are off. */
export function measureFleet(perGroup) {
  return withSandbox({ rateLimits: false, ipQuota: Infinity }, async (sandbox) => {
    const classes = namesOf('class', GROUPS);
    const program = programWithUnpacedReads(sandbox);
    const rig = await Rig.start(sandbox, { classes, program, memoryLimit: LIMIT_MIB, start: false });
    const namespaces = namesOf('team', NAMESPACES);
    for (const namespace of namespaces) await Tenant.create(rig.cluster, namespace);
    const inNamespace = (name, index) => `${namespaces[index % NAMESPACES]}/${name}`;
    const byClass = classes.map((name) => namesOf(name, perGroup).map(inNamespace));
    for (const [index, group] of classes.entries()) await leaveAddresses(rig.azure, byClass[index], group);
    await rig.operator.start();

    const names = byClass.flat();
    const services = Math.round(names.length * SERVICES_PER_RESERVATION);
    await rig.reserve(names, WITH_LOCK, (index) => ({ className: classes[Math.floor(index / perGroup)] }));
    await rig.serve(names);
    await rig.addBystanders(services - names.length, namespaces);
    await rig.untilIdle();
    const size = `${names.length} reservations in ${GROUPS} groups and ${services} Services`;
    const running = memoryRow(`Memory, ${size}, under a limit of ${LIMIT_MIB} MiB`, rig.memory, LIMIT_MIB);
    const startSeconds = await rig.restart();
    return [
      running,
      memoryRow('Memory, after a restart at that size', rig.memory, LIMIT_MIB),
      row('From start to serving at that size', seconds(startSeconds)),
    ];
  });
}
