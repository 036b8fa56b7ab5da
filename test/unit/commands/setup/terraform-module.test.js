// `npm run test:terraform` applies the module. This catches at once a change to `setup` that the module lacks.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { assignOnly, ROLES } from '../../../../src/commands/setup/plan.ts';
import { OLD_RESCUE_TAG } from '../../../../src/commands/shared/rescue.ts';

const ROOT = fileURLToPath(new URL('../../../..', import.meta.url));
const read = (name) => readFileSync(join(ROOT, 'examples/terraform', name), 'utf8');

function tagsInSource() {
  const entries = readdirSync(join(ROOT, 'src'), { recursive: true, withFileTypes: true });
  const texts = entries.filter((entry) => entry.isFile()).map((file) => readFileSync(join(file.parentPath, file.name)));
  return texts.join('\n').match(/(?<=')reservedip-[a-z-]+(?=')/g);
}

test('the module defines the roles that setup does', () => {
  expect(JSON.parse(read('roles.json'))).toEqual(ROLES);
});

test("the module's condition is that of setup", () => {
  expect(read('condition.tftpl').trimEnd()).toBe(assignOnly('${role}', '${operator}'));
});

test('the module ignores changes to every tag that the program writes', () => {
  const ignored = read('addresses.tf').match(/(?<=tags\[")[^"]+/g);
  expect(ignored).toEqual(expect.arrayContaining(tagsInSource().filter((tag) => tag !== OLD_RESCUE_TAG)));
});
