#!/usr/bin/env node
// No library is imported before this check, because they crash on an old Node with errors that name no cause.
const OLDEST_NODE = 24;

if (Number.parseInt(process.versions.node) < OLDEST_NODE) {
  console.error(
    `error: reserved-ip needs Node.js ${OLDEST_NODE} or newer, and this is ${process.versions.node}. Install a newer one and put it first on PATH.`,
  );
  process.exitCode = 1;
} else {
  void import('./program.ts').then(({ runProgram }) => runProgram(process.argv));
}
