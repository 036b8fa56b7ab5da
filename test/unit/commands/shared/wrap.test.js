import { fitted } from '../../../../src/commands/shared/wrap.ts';

const SENTENCE = 'The operator signs in with workload identity, which is off in the cluster.';
const COMMAND = "az aks update -g 'a  b' -n blue --enable-oidc-issuer --enable-workload-identity";

test('a sentence breaks between words, and an item of a list hangs under its own text', () => {
  expect(fitted(SENTENCE, 45)).toEqual([
    'The operator signs in with workload identity,',
    'which is off in the cluster.',
  ]);
  expect(fitted(`  - ${SENTENCE}`, 45)).toEqual([
    '  - The operator signs in with workload',
    '    identity, which is off in the cluster.',
  ]);
});

test('a command gets a line of its own, unbroken', () => {
  expect(fitted(`Turn it on with: ${COMMAND}`, 45)).toEqual(['Turn it on with:', `  ${COMMAND}`]);
});

test.each([COMMAND, `  ${COMMAND}`, `  outbound_ip_address_ids = ["${'x'.repeat(60)}"]`])(
  'what is to be pasted stays as it is: %s',
  (line) => expect(fitted(line, 45)).toEqual([line]),
);
