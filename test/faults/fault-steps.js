// What goes wrong. `meanwhile` takes a few user steps, so that there is something to miss.
import { someClass } from './admin-steps.js';
import { CLASS_GROUP } from './facts.js';
import { applyFiles, filesOf } from './files.js';
import { TRAPS } from './traps.js';

async function rebuild({ trial, site, dice, note, meanwhile }) {
  // The same name gives the same node resource group, which the holder tags still name.
  const keepsName = dice.chance(0.3);
  const settings = { ...site.settings, ...(dice.chance(0.5) && someClass(site, dice)) };
  const files = filesOf(site);
  await site.delete();
  await meanwhile(trial.otherThan(site, dice));
  const rebuilt = await trial.replace(site, { keepsName, settings });
  note('as', rebuilt.name, JSON.stringify(settings));
  // Until the files are in, a crash would only make the webhook refuse them.
  await trial.withoutTraps(() => applyFiles(rebuilt, dice.chance(0.5) ? files : files.toReversed()));
}

function lagLists({ azure, dice, note }) {
  const lagMs = dice.pick([300, 1500, 3000]);
  note(lagMs, 'ms');
  // In a node group, a lag has the cloud provider publish an empty address for a Service that has no claim.
  azure.lagLists(lagMs, CLASS_GROUP);
}

export const TRAP_STEPS = TRAPS.map((trap) => ({
  name: `set a trap: ${trap.name}`,
  weight: trap.weight,
  run: ({ trial, dice }) => trial.traps.set(trap, dice),
}));

export const OUTAGE_STEPS = [
  { name: "let Azure's lists lag for the rest of the round", weight: 3, run: lagLists },
  { name: 'kill the operator at any moment', weight: 2, run: ({ site }) => site.crashOperator() },
  {
    name: "drop the operator's watches",
    weight: 6,
    run: ({ site, meanwhile }) => site.cluster.dropWatches({ whileAway: () => meanwhile(site) }),
  },
  {
    name: "expire the operator's watches with 410",
    weight: 1.2,
    run: ({ site, meanwhile }) => site.cluster.expireWatches({ whileAway: () => meanwhile(site) }),
  },
  {
    name: 'restart the API server',
    weight: 1.2,
    run: ({ trial, site, dice, meanwhile }) =>
      site.cluster.restartApiServer({ whileDown: () => meanwhile(trial.otherThan(site, dice)) }),
  },
  { name: 'delete and rebuild a cluster', weight: 1, run: rebuild },
];
