import { fileURLToPath } from 'node:url';

// The tests start the built program hundreds of times, and this saves compiling it each time.
process.env.NODE_COMPILE_CACHE ??= fileURLToPath(new URL('node_modules/.cache/compiled', import.meta.url));

// A test file's folder decides its project, and scripts/test.js says which command runs each project.
const project = (displayName, ...testMatch) => ({
  displayName,
  testMatch,
  modulePathIgnorePatterns: ['<rootDir>/.tools', '<rootDir>/.sandbox'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2024', experimental: { keepImportAttributes: true } } }] },
});

export default {
  projects: [
    project('unit', '<rootDir>/test/unit/**/*.test.js'),
    project('sandbox', '<rootDir>/test/sandbox/tests/*.test.js'),
    project('e2e', '<rootDir>/test/e2e/*.test.js'),
    project('faults', '<rootDir>/test/faults/*.test.js'),
    project('slow', '<rootDir>/test/e2e/slow/*.test.js'),
    project('live', '<rootDir>/test/live/*.test.js'),
    project('image', '<rootDir>/test/image/*.test.js'),
    project('terraform', '<rootDir>/test/terraform/*.test.js'),
  ],
  // The concurrent tests of a file share the cores with each other, and with four more files.
  testTimeout: 300_000,
  // No test may lean on another. Jest prints the seed, and --seed repeats its order.
  randomize: true,
  // An end-to-end file uses a quarter to a half of a core, and otherwise waits. So five workers fill two cores.
  maxWorkers: 5,
  testSequencer: '<rootDir>/test/support/longest-first.js',
};
