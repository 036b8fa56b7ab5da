import { assertOnlyLoopback } from '../real-cloud-controller/index.ts';
import { SyncLog } from '../real-cloud-controller/sync-log.ts';

test("Azure's own cloud controller is refused on a network that has more than loopback", () => {
  const lo = [{ address: '127.0.0.1', internal: true }];
  expect(() => assertOnlyLoopback({ lo })).not.toThrow();
  expect(() => assertOnlyLoopback({ lo, eth0: [{ address: '192.0.2.7', internal: false }] })).toThrow(
    /more than loopback: eth0\..*npm run isolated/,
  );
});

test('its log tells when a sync is in hand, and gives an error of several lines whole', () => {
  const log = new SyncLog();
  const event = '1 event.go:1] "Event occurred" object="shop/web" kind="Service" reason="SyncLoadBalancerFailed"';
  log.read('1 controller.go:1] Ensuring load balancer for service shop/web');
  for (const line of [`${event} message=<`, '\tRESPONSE 403', '\tERROR CODE: AuthorizationFailed', ' >'])
    log.read(line);
  expect(log.isSyncing).toBe(true);
  log.read('1 controller.go:1] Finished syncing service "shop/web" (1ms)');
  expect(log.isSyncing).toBe(false);
  const error = expect.stringContaining('RESPONSE 403\nERROR CODE: AuthorizationFailed');
  expect(log.attempts).toEqual([{ at: expect.any(Number), service: 'shop/web', result: 'failed', error }]);
});
