import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** A folder of src/ may import only from the layers after its own. */
const LAYERS = [
  ['commands'],
  ['operator'],
  ['azure', 'metallb'],
  ['binding'],
  ['config'],
  ['kube'],
  ['runtime'],
  ['api'],
];

const onlyAzureCodeUsesItsSDKs = { group: ['@azure/*'], message: 'Only src/azure and src/commands may import these.' };

const commandsShareOnlyShared = {
  regex: '^\\.\\./(?!shared/)\\w+/',
  message: 'What two commands need goes in shared/.',
};

/** A subfolder may have the name of a layer, so each depth has a rule that counts the steps up to src/. */
function importRules(folder) {
  const rank = LAYERS.findIndex((layer) => layer.includes(folder));
  const closed = LAYERS.slice(0, rank + 1)
    .flat()
    .filter((other) => other !== folder);
  const sdks = ['azure', 'commands'].includes(folder) ? [] : [onlyAzureCodeUsesItsSDKs];
  return [0, 1].map((nesting) => {
    const oneWay = {
      regex: `^(\\.\\./){${nesting + 1}}(${[...closed, '\\.\\./test'].join('|')})/`,
      message: 'Imports run one way: see docs/architecture.md.',
    };
    const siblings = folder === 'commands' && nesting === 1 ? [commandsShareOnlyShared] : [];
    return {
      files: [`src/${folder}/${'*/'.repeat(nesting)}*.ts`],
      rules: { 'no-restricted-imports': ['error', { patterns: [oneWay, ...sdks, ...siblings] }] },
    };
  });
}

const readsOfTheClock = [
  "CallExpression[callee.object.name=/^(Date|performance)$/][callee.property.name='now']",
  "NewExpression[callee.name='Date'][arguments.length=0]",
].map((selector) => ({ selector, message: 'Take the time from the Clock that is passed in.' }));

export default defineConfig(
  LAYERS.flat().map(importRules),
  {
    files: ['src/**/*.ts'],
    ignores: ['src/runtime/clock.ts'],
    rules: { 'no-restricted-syntax': ['error', ...readsOfTheClock] },
  },
  { ignores: ['dist', '.tools', '.sandbox', 'coverage'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      complexity: ['error', { max: 20, variant: 'modified' }],
      eqeqeq: 'error',
      'max-depth': ['error', 3],
      'max-params': ['error', 4],
      'no-nested-ternary': 'error',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
    },
  },
  { files: ['test/**/*.js'], languageOptions: { globals: globals.jest } },
  {
    files: ['**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    files: ['src/**/*.ts'],
    rules: {
      '@typescript-eslint/explicit-module-boundary-types': 'error',
    },
  },
  // The type of a flag is inferred from its definition.
  { files: ['src/commands/shared/flags.ts'], rules: { '@typescript-eslint/explicit-module-boundary-types': 'off' } },
);
