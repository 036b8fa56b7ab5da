import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** A folder of src/ may import only from the layers after its own. */
const LAYERS = [
  ['cli'],
  ['operator'],
  ['providers'],
  ['controller', 'admission', 'doctor', 'adopt', 'inventory', 'handover', 'rebuild'],
  ['binding'],
  ['provider-api'],
  ['config', 'steps'],
  ['kube'],
  ['runtime'],
  ['telemetry'],
  ['findings'],
  ['api'],
];

const onlyAzureUsesItsSDKs = { group: ['@azure/*'], message: 'Only src/providers/azure may import these.' };

const onlyTheRegistryPicksAProvider = {
  regex: '/(azure|metallb)/(?!setup/|reserve/)',
  message: 'Get a provider from src/providers/registry.ts.',
};

/** A provider's folders may have the names of layers, so each depth has a rule that counts the steps up to src/. */
function importRules(folder, ...more) {
  const [layerName] = folder.split('/');
  const rank = LAYERS.findIndex((layer) => layer.includes(layerName));
  const closed = LAYERS.slice(0, rank + 1)
    .flat()
    .filter((other) => other !== layerName);
  return [0, 1, 2].map((nesting) => {
    const stepsUp = folder.split('/').length + nesting;
    const oneWay = {
      regex: `^(\\.\\./){${stepsUp}}(${[...closed, '\\.\\./test'].join('|')})/`,
      message: 'Imports run one way: see docs/architecture.md.',
    };
    return {
      files: [`src/${folder}/${'*/'.repeat(nesting)}*.ts`],
      rules: { 'no-restricted-imports': ['error', { patterns: [oneWay, ...more] }] },
    };
  });
}

const readsOfTheClock = [
  "CallExpression[callee.object.name=/^(Date|performance)$/][callee.property.name='now']",
  "NewExpression[callee.name='Date'][arguments.length=0]",
].map((selector) => ({ selector, message: 'Take the time from the Clock that is passed in.' }));

export default defineConfig(
  LAYERS.flat().map((folder) => importRules(folder, onlyAzureUsesItsSDKs, onlyTheRegistryPicksAProvider)),
  importRules('providers/azure', onlyTheRegistryPicksAProvider),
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
      complexity: ['error', { max: 10, variant: 'modified' }],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
    },
  },
);
