import { planRelease } from '../../src/azure/ip/release.ts';
import { checkAttachment } from '../../src/commands/doctor/azure-ips.ts';
import { checkDeletion, checkSync } from '../../src/commands/doctor/azure-services.ts';
import { fault } from '../../src/commands/doctor/check.ts';
import { unreadAzure } from '../support/diagnosis.js';
import { doctorOn } from '../support/doctor.js';
import { sharedInstallation } from '../support/installation.js';
import { CLAIM, PIP_NAME } from '../support/manifests.js';
import { OtherCluster } from '../support/other-cluster.js';
import { paste, tryPrinted } from '../support/printed-commands.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation();

async function lifetimeOf({ namespace }) {
  const { results } = await doctorOn(shared.cluster, ['svc/web', '-n', namespace]);
  return results.filter(({ link }) => link === 'lifetime');
}

test.concurrent("an IP that only has AKS's outbound tag gets the step that lets adopt take it", async () => {
  const { azure, cluster } = shared;
  const [team, group] = [await Tenant.create(cluster), cluster.aks.nodeResourceGroup];
  azure.createIP(group, 'carried-over', { tags: { 'aks-managed-type': 'aks-slb-managed-outbound-ip' } });
  await team.expose('web', { annotations: { [PIP_NAME]: 'carried-over' } });
  await team.untilShows('web');

  const [tagged] = await lifetimeOf(team);
  const [, tag] = /^az network public-ip update --ids \S+carried-over --remove tags\.(\S+)/.exec(tagged.paste[0]);
  azure.changeIP(group, 'carried-over', ({ tags }) => delete tags[tag]);
  const [untagged] = await lifetimeOf(team);
  expect(untagged.paste).toEqual([`reserved-ip adopt service/web -n ${team.namespace}`]);
  await paste(cluster, `${untagged.paste[0]} --dry-run`);
});

test.concurrent('a live Service that claims another address is not told to adopt the one that it has', async () => {
  const team = await Tenant.create(shared.cluster);
  await team.expose('web');
  await team.untilShows('web');
  await team.reserved('web');
  await team.annotate('Service', 'web', { [CLAIM]: 'web' });
  await team.untilServiceReason('web', 'WouldReplaceAddress');

  const { stdout, problems } = await doctorOn(shared.cluster, ['-n', team.namespace]);
  expect(JSON.parse(stdout).addresses.map(({ cause }) => cause)).toContain('ClaimUnmet');
  expect(stdout).not.toContain('reserved-ip adopt');
  await tryPrinted(shared.cluster, problems);
});

test.concurrent('the commands for a stuck deletion, a detached IP and a failed sync run on real objects', async () => {
  const team = await Tenant.create(shared.cluster);
  const ipAddress = await team.serving('web', { reclaimPolicy: 'Delete' });
  const [service, reservation] = await Promise.all([team.service('web'), team.reservation('web')]);
  const azure = { ...unreadAzure(), ips: new Map([['my-ips', [{ ipAddress }]]]) };
  const { properties, ...ip } = team.ip('web');
  const identity = { nodeResourceGroup: shared.cluster.aks.nodeResourceGroup, environment: 'production' };
  const checks = [
    checkDeletion(service, { cause: 'refused', summary: 'AuthorizationFailed' }, azure),
    ...checkAttachment(service, azure),
    checkSync(service, { cause: 'ipInUse' }, azure),
    fault('reservation', planRelease(reservation, [], { ...ip, ...properties }, identity).finding),
  ];
  expect(checks.map(({ reason, paste }) => [reason, paste.length])).toEqual(
    ['DeletionStuck', 'NotAttached', 'InUseElsewhere', 'StillAttached'].map((reason) => [reason, 1]),
  );
  await tryPrinted(shared.cluster, checks);
});

describe('a reserved IP on an Application Gateway', () => {
  async function leftOnGatewayIn(group) {
    const { azure, cluster } = shared;
    const team = await Tenant.create(cluster);
    const holder = OtherCluster.gone(azure).nodeGroup;
    const tags = {
      'reservedip-owner': team.key('web'),
      'reservedip-environment': 'production',
      'reservedip-holder': holder,
    };
    const { id } = azure.createIP('my-ips', team.ipName('web'), { tags });
    azure.attach(
      id,
      `${azure.groupID(group)}/providers/Microsoft.Network/applicationGateways/edge/frontendIPConfigurations/public`,
    );
    await team.reserve('web');
    return team;
  }

  test.concurrent("of the user's is inherited and protected, and no Service may claim it", async () => {
    shared.azure.createGroup('network');
    const team = await leftOnGatewayIn('network');
    await team.untilReason('web', 'Active', 'HeldHere');
    const { status, stdout } = await doctorOn(shared.cluster, ['-n', team.namespace]);
    expect([status, JSON.parse(stdout).addresses]).toMatchObject([
      0,
      [{ state: 'protected', usedBy: 'the Application Gateway network/edge', directions: ['inbound'] }],
    ]);

    await team.expose('web', { claim: 'web' });
    await team.untilServiceReason('web', 'OutboundOnly');
  });

  test.concurrent("in another cluster's node group is not taken", async () => {
    const team = await leftOnGatewayIn(new OtherCluster(shared.azure).aks.nodeResourceGroup);
    await team.untilReason('web', 'Active', 'InUseElsewhere');
  });
});
