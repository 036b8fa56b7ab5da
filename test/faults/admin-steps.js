// What an administrator does, with Helm and the command line.
import assert from 'node:assert/strict';
import { CLAIM } from '../support/manifests.js';
import { BY_HAND, CLASS_GROUP, holderOf, isOfAnotherEnvironment, ownerOf } from './facts.js';
import { apply, IPV4_RESERVATIONS, NAMESPACES, reservationFor, serviceFor, somePolicy } from './files.js';

const PREFIXES = ['', 'new-', 'staging-'];

/** Any cluster may get any template, so an environment meets the others' IPs under its own names too. */
export function someClass(site, dice) {
  return {
    nameTemplate: dice.pick(
      PREFIXES.map((prefix) => `${prefix}{namespace}_{name}`).filter((it) => it !== site.settings.nameTemplate),
    ),
    create: site.role !== 'staging' || dice.chance(0.8),
    tags: { 'cost-centre': dice.pick(['north', 'south']) },
  };
}

function editClass({ trial, site, dice, note }) {
  const edit = someClass(site, dice);
  note(JSON.stringify(edit));
  return trial.reconfigure(site, edit);
}

/** Most owners have an address already, and must be refused another. Either way the ReservedIP is applied. */
async function importIP({ trial, azure, site, dice, note }) {
  const namespace = dice.pick(NAMESPACES);
  const name = dice.pick(dice.chance(0.6) ? ['legacy', 'older'] : IPV4_RESERVATIONS);
  const key = `${namespace}/${name}`;
  const ipName = `${BY_HAND}${trial.stepsTaken}`;
  note(ipName, 'as', key);
  azure.createIP(CLASS_GROUP, ipName);
  const { status, stdout, stderr } = await site.cli('import', ipName, '--as', key, '--timeout', '60', '-o', 'json');
  if (status !== 0) {
    assert.match(stderr, /already has|never changes/);
    note('(refused)');
    const ip = azure.ip(CLASS_GROUP, ipName);
    assert.equal(ownerOf(ip), undefined, `One address: import refused ${ipName}, and left it to ${key}`);
    if (!holderOf(ip)) azure.destroyIP(CLASS_GROUP, ipName);
  }
  const printed = status === 0 && dice.chance(0.3) ? JSON.parse(stdout).spec : {};
  const reservation = reservationFor(namespace, name, { ...printed, ...somePolicy(dice) });
  if (!site.reservations.get(key)) await apply(site, reservation, serviceFor(namespace, 'api', { [CLAIM]: name }));
  return status === 0;
}

/** Files that pin an IP by its name lead to it whatever the cluster's template is. */
async function applyAnothersFiles({ azure, site, dice, note }) {
  const isWanted = (ip) => isOfAnotherEnvironment(ip, site) && IPV4_RESERVATIONS.includes(ownerOf(ip).split('/')[1]);
  const ip = dice.pick(azure.ips(CLASS_GROUP).filter(isWanted));
  if (!ip) return false;
  const key = ownerOf(ip);
  const [namespace, name] = key.split('/');
  note(key, ip.name);
  if (site.reservations.get(key)) await site.api.delete('ReservedIP', key);
  const reservation = reservationFor(namespace, name, { azure: { name: ip.name }, ...somePolicy(dice) });
  return apply(site, reservation, serviceFor(namespace, 'web', { [CLAIM]: name }));
}

export const ADMIN_STEPS = [
  { name: "apply another environment's files", weight: 5, run: applyAnothersFiles },
  { name: 'edit a class', weight: 1, run: editClass },
  { name: 'import an IP', weight: 4, run: importIP },
];
