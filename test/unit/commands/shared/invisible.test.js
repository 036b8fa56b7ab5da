// Tags, annotations and Azure's own messages can hold characters that make a terminal show other text than is there.
import { execFileSync } from 'node:child_process';
import { jest } from '@jest/globals';
import { pino } from 'pino';
import { parse } from 'yaml';
import { about, command } from '../../../../src/api/finding.ts';
import { reasons } from '../../../../src/api/reasons.ts';
import { printData, printManifests, printTable } from '../../../../src/commands/shared/output.ts';
import { warn } from '../../../../src/commands/shared/terminal.ts';
import { log } from '../../../../src/runtime/telemetry.ts';

const INVISIBLE = String.fromCodePoint(
  ...[0x202a, 0x202b, 0x202c, 0x202d, 0x202e, 0x2066, 0x2067, 0x2068, 0x2069, 0x200e, 0x200f, 0x61c],
  ...[0x200b, 0x200d, 0x2060, 0xfeff, 0xad, 0x3164, 0xe0041, 0x2028, 0x2029, 0x85, 0x9b, 0x7f],
);
const TEXT = `shop/it's ${INVISIBLE} \\ "bew"`;
const ONLY_ASCII = /^[ -~\n]+$/;

afterEach(() => jest.restoreAllMocks());

function written(stream, method, print) {
  const spy = jest.spyOn(stream, method).mockImplementation(() => true);
  print();
  return spy.mock.calls.map(([text]) => text).join('');
}

test('a finding shows them as escapes, however often it is told again, and leaves other scripts alone', () => {
  const finding = reasons.InvalidClaim(TEXT, { fix: TEXT });
  expect(finding.message).toMatch(ONLY_ASCII);
  expect(finding.cause).toContain('\\u202e');
  expect(about('web', finding).message).toBe(`web: ${finding.message}`);
  expect(reasons.InvalidClaim('שלום مرحبا 東京 é').message).toBe('שלום مرحبا 東京 é');
});

test.each([
  ['a table', process.stdout, 'write', () => printTable(['OWNER'], [[TEXT]])],
  ['a warning', console, 'error', () => warn(TEXT)],
])('%s shows them as escapes', (_, stream, method, print) => {
  const output = written(stream, method, print);
  expect(output).toContain('\\u202e');
  for (const character of INVISIBLE) expect(output).not.toContain(character);
});

describe('output for machines is safe to show, and loses nothing:', () => {
  const data = { [TEXT]: TEXT, lines: `${TEXT}\n${TEXT}\n`, plain: 'no' };

  test.each([
    ['JSON', () => printData(data, 'json'), JSON.parse],
    ['YAML', () => printData(data, 'yaml'), parse],
    ['manifests', () => printManifests([data], 'yaml'), parse],
  ])('%s', (_, print, read) => {
    const output = written(process.stdout, 'write', print);
    expect(output).toMatch(ONLY_ASCII);
    expect(read(output)).toEqual(data);
  });

  test('the log', () => {
    const logger = log.child({}, { level: 'info' });
    const line = written(log[pino.symbols.streamSym], 'write', () => logger.info(data, TEXT));
    expect(line).toMatch(ONLY_ASCII);
    expect(JSON.parse(line)).toMatchObject({ ...data, msg: TEXT });
  });

  test('a command to paste', () => {
    const { command: pasted } = reasons.InvalidClaim('', { command: command('printf', '%s', TEXT) });
    expect(pasted).toMatch(ONLY_ASCII);
    expect(execFileSync('bash', ['-c', pasted], { encoding: 'utf8' })).toBe(TEXT);
  });
});
