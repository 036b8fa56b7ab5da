// What each part of the product makes of one IP, side by side, so that they differ only on purpose.
import { isLeftBehind, ownershipOf } from '../../../../src/azure/ip/ownership.ts';
import { planIP } from '../../../../src/azure/ip/plan.ts';
import { planRelease } from '../../../../src/azure/ip/release.ts';
import { whyDeny } from '../../../../src/azure/service/validation.ts';
import { someoneElses } from '../../../../src/commands/adopt/preflight.ts';
import { checkOwners } from '../../../../src/commands/doctor/azure-ips.ts';
import { placementWithoutSource } from '../../../../src/commands/handover/holder.ts';
import { whoLosesEnvironment } from '../../../../src/commands/import/azure.ts';
import { predecessorsOf } from '../../../../src/commands/plan/azure.ts';
import { refuseIfAnothers } from '../../../../src/commands/release/azure.ts';
import { accountOf } from '../../../../src/commands/shared/account.ts';
import { GROUP, loadBalancer, PIP_NAME, reservedIP } from '../../../support/manifests.js';

const ADDRESS = '203.0.113.1';
const CLUSTER = { nodeResourceGroup: 'mc_blue', environment: 'production', location: 'westeurope' };
const CLASS = { resourceGroup: 'my-ips', nameTemplate: '{namespace}_{name}', create: true };
const CONFIG = { provider: 'azure', environment: 'production', classes: { default: CLASS } };
const ENVIRONMENTS = { same: 'production', other: 'staging', none: undefined };
const HOLDERS = { us: 'mc_blue', none: undefined };

function ipWith(environment, holder, name = 'shop_web') {
  const tags = {
    'reservedip-owner': 'shop/web',
    'reservedip-environment': ENVIRONMENTS[environment],
    'reservedip-holder': holder in HOLDERS ? HOLDERS[holder] : 'mc_green',
    'reservedip-since': '2031-01-01T00:00:00.000Z',
  };
  return {
    id: `/subscriptions/s/resourceGroups/my-ips/providers/Microsoft.Network/publicIPAddresses/${name}`,
    name,
    tags: Object.fromEntries(Object.entries(tags).filter(([, value]) => value)),
    ipAddress: ADDRESS,
    location: 'westeurope',
    sku: { name: 'Standard' },
    publicIPAllocationMethod: 'Static',
    provisioningState: 'Succeeded',
  };
}

async function unlessThrown(answer) {
  try {
    return await answer();
  } catch (error) {
    if (error instanceof TypeError) throw error;
    return 'refuses';
  }
}

/** Each gets the IP, and the state of its holder if that is another cluster. */
const PLACES = {
  operator(ip, holder) {
    const reservation = reservedIP('shop', 'web', { className: 'default', ipFamily: 'IPv4' });
    const known = { reservation, settings: CLASS, clusterInfo: CLUSTER, environment: 'production', now: new Date(0) };
    const plan = planIP({ ...known, ip, holder, owned: [ip], outbound: {} });
    if (plan.step === 'refuse') return 'refuses';
    if (plan.step === 'update' || plan.isHolder) return 'uses';
    return plan.takesOver ? 'standby' : 'waits';
  },
  Delete(ip) {
    const { step } = planRelease(reservedIP('shop', 'web', { reclaimPolicy: 'Delete' }), [], ip, CLUSTER);
    return step === 'delete' ? 'deletes' : 'keeps';
  },
  retained: (ip) => (ownershipOf(ip, CLUSTER) === 'ours' ? 'counts' : '-'),
  webhook(ip) {
    const byHand = loadBalancer('shop', 'web', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: ip.name } });
    const listers = { config: CONFIG, reservations: () => [], ipsIn: () => [ip], nodeResourceGroup: () => 'mc_blue' };
    return whyDeny(byHand, ['IPv4'], listers) ? 'denies' : 'admits';
  },
  adopt: (ip) => (someoneElses(ip, 'shop/web', { config: CONFIG, clusterInfo: CLUSTER }) ? 'refuses' : 'takes'),
  import: (ip) => (whoLosesEnvironment(ip, CLUSTER) ? 'asks' : 'takes'),
  handover: (ip, holder) => unlessThrown(() => placementWithoutSource(ip, CLUSTER, { holder, force: false }) && 'asks'),
  release: (ip, holder) =>
    unlessThrown(async () => {
      const groups = { alive: {}, deleting: { properties: { provisioningState: 'Deleting' } } };
      const arm = { getGroup: async () => groups[holder === 'unreadable' ? 'alive' : holder] };
      await refuseIfAnothers(ip, { arm, config: CONFIG, clusterInfo: CLUSTER });
      return 'asks';
    }),
  async plan(ip, holder) {
    const { environment } = CLUSTER;
    const nodeGroups = await predecessorsOf([ip], { environment, atHand: 'mc_blue' }, { holderState: () => holder });
    const azure = { nodeGroups, environment, classGroups: ['my-ips'], ips: new Map([['my-ips', [ip]]]), paths: [] };
    return accountOf({ azure, unseen: [] }).addresses[0].isOurs ? 'counts' : '-';
  },
  /** Of two such IPs. */
  doctor(ip, holder) {
    const ips = new Map([['my-ips', [ip, { ...ip, id: `${ip.id}2`, name: 'twin' }]]]);
    const azure = { ips, nodeResourceGroup: 'mc_blue', holders: new Map([['mc_green', holder]]) };
    const checks = checkOwners(azure, { reservations: [], config: CONFIG });
    return checks.some(({ reason }) => reason === 'DuplicateOwner') ? 'fails' : '-';
  },
  leftBehind: (ip, holderState) =>
    isLeftBehind(ip, { isClaimed: false, holderState, cluster: CLUSTER }) ? 'yes' : '-',
};

const TABLE = `
environment  holder      operator  Delete   retained  webhook  adopt    import  handover  release  plan    doctor  leftBehind
same         us          uses      deletes  counts    admits   takes    takes   asks      asks     counts  fails   -
same         none        uses      keeps    -         admits   takes    takes   asks      asks     counts  fails   -
same         alive       standby   keeps    -         denies   refuses  takes   refuses   refuses  counts  fails   -
same         deleting    standby   keeps    -         denies   refuses  takes   asks      refuses  counts  fails   -
same         gone        uses      keeps    -         denies   refuses  takes   asks      asks     counts  fails   yes
same         unreadable  waits     keeps    -         denies   refuses  takes   refuses   refuses  counts  fails   -
none         us          uses      deletes  counts    admits   takes    takes   asks      asks     counts  fails   -
none         none        uses      keeps    -         admits   takes    takes   asks      asks     counts  fails   -
none         alive       waits     keeps    -         denies   refuses  asks    refuses   refuses  -       -       -
none         deleting    waits     keeps    -         denies   refuses  asks    asks      refuses  counts  -       -
none         gone        waits     keeps    -         denies   refuses  asks    asks      asks     counts  -       yes
none         unreadable  waits     keeps    -         denies   refuses  asks    refuses   refuses  -       -       -
other        us          refuses   keeps    -         denies   refuses  asks    asks      refuses  -       -       -
other        none        refuses   keeps    -         denies   refuses  asks    asks      refuses  -       -       -
other        alive       refuses   keeps    -         denies   refuses  asks    refuses   refuses  -       -       -
other        deleting    refuses   keeps    -         denies   refuses  asks    asks      refuses  -       -       -
other        gone        refuses   keeps    -         denies   refuses  asks    asks      refuses  -       -       -
other        unreadable  refuses   keeps    -         denies   refuses  asks    refuses   refuses  -       -       -
`;

const [headings, ...rows] = TABLE.trim()
  .split('\n')
  .map((line) => line.split(/ +/));

test.each(rows)('an IP whose environment is %s and whose holder is %s', async (environment, holder, ...expected) => {
  const ip = ipWith(environment, holder);
  const state = holder in HOLDERS ? undefined : holder;
  const answers = {};
  for (const [place, ask] of Object.entries(PLACES)) answers[place] = await ask(ip, state);
  expect(answers).toEqual(Object.fromEntries(headings.slice(2).map((place, index) => [place, expected[index]])));
});
