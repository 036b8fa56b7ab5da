import { ProgressLine } from '../../../../src/commands/shared/terminal.ts';

/** What a wait of that length writes, with a tick each second. */
function writtenDuring(seconds, screen) {
  const written = [];
  let time = 0;
  const line = new ProgressLine({ ...screen, write: (text) => written.push(text) }, { monotonic: () => time });
  const progress = line.start('the detach');
  progress.update('It is attached.');
  for (; time <= seconds * 1000; time += 1000) line.show();
  progress.end();
  return written;
}

test('a log gets a few plain lines of a long wait, and none of a short one', () => {
  expect(writtenDuring(9, {})).toEqual([]);
  expect(writtenDuring(600, {})).toEqual(
    [10, 30, 90, 270].map((seconds) => `Waiting for the detach (${seconds} s). It is attached.\n`),
  );
});

test('a terminal gets one line that fits it, is redrawn, and is erased at the end', () => {
  const { TERM } = process.env;
  process.env.TERM = 'xterm';
  const written = writtenDuring(2, { isTTY: true, columns: 36 });
  process.env.TERM = TERM ?? '';
  expect(written).toEqual([
    '\r\x1b[KWaiting for the detach (1 s). It i…',
    '\r\x1b[KWaiting for the detach (2 s). It i…',
    '\r\x1b[K',
  ]);
});
