// Preloaded into the command. It asks again sooner; its deadlines and its wait for the cache keep real time.
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';

const SPEED = 4;
const { setTimeout } = timers;

timers.setTimeout = (ms, ...rest) => setTimeout(ms / SPEED, ...rest);
syncBuiltinESMExports();
