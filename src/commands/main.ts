#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';

// No library is imported before this check, because they crash on an old Node with errors that name no cause.
const OLDEST_NODE = 24;

if (Number.parseInt(process.versions.node) < OLDEST_NODE) {
  console.error(
    `error: reserved-ip needs Node.js ${OLDEST_NODE} or newer, and this is ${process.versions.node}. Install a newer one and put it first on PATH.`,
  );
  process.exitCode = 1;
} else {
  // V8 would grow its heap to several times what is live, and its optimizers take memory for code that mostly waits.
  // Set here, these reach every way of running the program.
  setFlagsFromString('--semi-space-growth-factor=1 --heap-growing-percent=20 --no-turbofan --no-maglev');
  void import('./program.ts').then(({ runProgram }) => runProgram(process.argv));
}
