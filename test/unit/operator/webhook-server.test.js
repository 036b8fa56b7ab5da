import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { BodyReader, createWebhookServer } from '../../../src/operator/webhook-server.ts';

test("a large review waits for only one of another sender's, and a small one for none", async () => {
  const bodies = new BodyReader();
  const answered = [];
  const send = (remoteAddress, text) => {
    const body = Buffer.from(JSON.stringify(text));
    const request = { headers: { 'content-length': body.length }, socket: { remoteAddress } };
    const answer = (parsed) => nextTurn().then(() => answered.push(parsed.trim()));
    return bodies.with(Object.assign(Readable.from([body]), request), answer);
  };
  const large = (name) => name.padEnd(2_000_000);
  const flood = ['a', 'b', 'c'].map((name) => send('pod', large(name)));
  await Promise.all([...flood, send('server', large('large')), send('server', 'small')]);
  expect(answered.filter((name) => name !== 'small')).toEqual(['a', 'large', 'b', 'c']);
  expect(answered.indexOf('small')).toBeLessThan(2);
});

test.each(['keepAliveTimeout', 'headersTimeout', 'requestTimeout'])(
  'the %s closes no connection that the API server may still use, which it does for 90 s',
  (timeout) => expect(createWebhookServer(() => undefined, {})[timeout]).toBeGreaterThan(90_000),
);
