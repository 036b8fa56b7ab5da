import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { execFileSync } from 'node:child_process';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const source = (path) => JSON.stringify(new URL(`../../../../src/${path}`, import.meta.url).href);

test('with the login of az, one run of it, for the audience that it has cached, serves every request', () => {
  const folder = mkdtempSync(join(tmpdir(), 'az-'));
  const answer = JSON.stringify({ accessToken: 'token', expires_on: Math.floor(Date.now() / 1000) + 3600 });
  writeFileSync(join(folder, 'az'), `#!/bin/sh\necho "$@" >> ${folder}/runs\necho '${answer}'\n`, { mode: 0o755 });
  const script = `
    import { armForPerson } from ${source('commands/shared/installation.ts')};
    import { systemClock } from ${source('runtime/clock.ts')};
    const { credential } = armForPerson('subscription', { cloud: 'AzurePublicCloud' }, systemClock);
    for (let request = 0; request < 3; request++) await credential.getToken('https://management.azure.com/.default');`;

  try {
    // A process of its own, since Jest hides changes of PATH from the processes that a library starts.
    execFileSync(process.execPath, ['--input-type=module', '-e', script], { env: { PATH: folder } });
    expect(readFileSync(join(folder, 'runs'), 'utf8').trimEnd().split('\n')).toEqual([
      expect.stringContaining('--resource https://management.core.windows.net/ '),
    ]);
  } finally {
    rmSync(folder, { recursive: true });
  }
});
