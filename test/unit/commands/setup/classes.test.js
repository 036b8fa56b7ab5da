import { classNamesOf } from '../../../../src/commands/setup/setup.ts';

test.each([
  [['ips'], undefined, ['default']],
  [['ips', 'Shop_IPs (old)'], undefined, ['default', 'shop-ips-old']],
  [
    ['a', 'b'],
    ['edge', 'default'],
    ['edge', 'default'],
  ],
])('the groups %j with the classes %j get %j', (resourceGroup, given, names) => {
  expect(classNamesOf({ resourceGroup, class: given })).toEqual(names);
});

test.each([
  [['a', 'A'], undefined, 'names A twice'],
  [['a', 'b'], ['edge'], 'once for each'],
  [['a'], ['edge', 'other'], 'once for each'],
  [['a', 'b'], ['edge', 'edge'], 'another name'],
  [['a', 'b_c', 'b.c'], undefined, 'another name'],
  [['a', 'адреса'], undefined, 'Give --class'],
  [['a'], ['Edge'], '--class must'],
])('the groups %j with the classes %j are refused', (resourceGroup, given, cause) => {
  expect(() => classNamesOf({ resourceGroup, class: given })).toThrow(cause);
});
