import { execFileSync } from 'node:child_process';
import { command } from '../../../src/api/finding.ts';

test.each(["it's", 'a b', '$(echo x)', '`echo x`', '; echo x', '*', '~', '', '"', '\\', '{a,b}'])(
  '%j stays one word in a printed command',
  (word) => {
    expect(execFileSync('bash', ['-c', command('printf', '[%s]', word)], { encoding: 'utf8' })).toBe(`[${word}]`);
  },
);
