import { derivedGUID, nameFromTemplate } from '../../../../src/azure/arm/ids.ts';

describe('names that are stored in Azure never change', () => {
  test.each([
    ['{namespace}_{name}', 'shop', 'web', 'shop_web'],
    ['prod-{name}.{namespace}', 'shop', 'web', 'prod-web.shop'],
    ['{namespace}_{name}', 'n'.repeat(40), 'x'.repeat(39), `${'n'.repeat(40)}_${'x'.repeat(39)}`],
    ['{namespace}_{name}', 'n'.repeat(40), 'x'.repeat(40), `${'n'.repeat(40)}_${'x'.repeat(28)}-5fe2f327ea`],
  ])('%s for %s/%s', (template, namespace, name, expected) => {
    expect(nameFromTemplate(template, namespace, name)).toBe(expected);
  });

  test("a grant's, in any letter case", () => {
    expect(derivedGUID('/Scope', 'Principal', 'ROLE')).toBe('c530dea1-f51f-8720-86a0-8fe11b45de9f');
  });
});
