import { csvOf } from '../../../../src/commands/shared/output.ts';

const cellOf = (text) => csvOf([[text]]).slice(0, -2);

test('rows end in CRLF, and commas and quotes are quoted', () => {
  expect(
    csvOf([
      ['a', undefined, 'b,c'],
      ['say "hi"', 'two\r\nlines', ''],
    ]),
  ).toBe('a,,"b,c"\r\n"say ""hi""",two lines,\r\n');
});

test.each([
  ...['=A1', '+cmd', '-x', '@SUM(A1)', ' =A1', '＝A1', "'own"],
  ...['007', '1e5', '2.50', '50%', '$5', '(3)', 'TRUE', '#N/A'],
  ...[
    '1/2',
    '2026-01-02',
    'mar-1',
    'sept2',
    '1-dec',
    '12:30',
    '1 pm',
    '2026-01-02T03:04:05',
    '2026-01-02T03:04:05.678Z',
  ],
])('%s stays text', (text) => expect(cellOf(text)).toBe(`'${text}`));

test.each(['203.0.113.7', '2001:db8::1', '2001::1', 'shop/web-1', 'market1', 'may', 'xyz1'])(
  '%s needs no mark',
  (text) => expect(cellOf(text)).toBe(text),
);

test('no formula begins after a tab, or after a semicolon that a spreadsheet splits at', () => {
  expect(cellOf('\t=A1')).toBe("' =A1");
  expect(cellOf('a;=A1')).toBe(`"a;'=A1"`);
});
