import { refusalFor, requestMove } from '../../../../src/commands/adopt/move.ts';
import { recordingUI } from '../../../support/user-interface.js';

const ipNamed = (name) => ({
  name,
  id: `/subscriptions/s/resourceGroups/MC_blue/providers/Microsoft.Network/publicIPAddresses/${name}`,
});
const [web, webV6] = ['web', 'web-IPv6'].map(ipNamed);

test('a move of just over four hours is waited for, and polled only as often as Azure asks', async () => {
  let now = 0;
  const polledAt = [];
  const clock = { monotonic: () => now, sleep: async (ms) => void (now += ms) };
  const headers = { location: 'https://127.0.0.1/operation', 'retry-after': '15' };
  const operation = {
    post: async () => ({ headers }),
    get: async () => ({ status: polledAt.push(now) < 970 ? '202' : '204', headers }),
  };
  const arm = { subscriptionID: 's', resources: { pathUnchecked: () => operation } };

  expect(await requestMove('moveResources', [web], 'my-ips', { arm, clock, ui: recordingUI() })).toBeUndefined();

  expect(polledAt).toEqual(Array.from({ length: 970 }, (_, index) => (index + 1) * 15_000));
});

const inUse = { code: 'CannotMoveResource', text: `${web.id} is in use.` };
const scaleSet = (state) => ({
  code: 'MoveCannotProceedWithResourcesNotInSucceededState',
  text: `The scale set is in ${state} state.`,
});
const policy = ({ id }) => ({ code: 'RequestDisallowedByPolicy', text: `${id}: A policy disallows it.` });

test.each([
  ['attached', 'its attachment', { causes: [inUse] }],
  ['busy', 'a resource that is updating', { causes: [scaleSet('Updating')] }],
  ['busy', 'that beside its attachment', { causes: [inUse, scaleSet('Updating')] }],
  ['busy', 'a running deployment', { code: 'DeploymentActive', detail: 'A deployment runs.' }],
  ['final', 'a resource that has failed', { causes: [inUse, scaleSet('Failed')] }],
  ['final', 'a policy beside its attachment', { causes: [inUse, policy(web)] }],
  ['final', 'a taken name', { causes: [{ code: 'ResourceAlreadyExists', text: 'The name web is taken.' }] }],
  ['final', 'a missing right', { code: 'AuthorizationFailed', detail: 'No.' }],
  ['final', 'a code that nobody has seen', { causes: [{ code: 'Unheard', text: 'No.' }] }],
  [undefined, 'another IP of the call, whose name begins alike', { causes: [policy(webV6)] }],
])('a refusal is %s when it is about %s', (kind, _, answer) => {
  expect(refusalFor([web], [web, webV6], { answer })?.kind).toBe(kind);
});
