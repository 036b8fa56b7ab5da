import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { groupID, ipID, subscriptionIn } from '../../src/azure/arm/ids.ts';
import { PROGRAM } from '../sandbox/paths.ts';
import { Arm } from './arm.js';
import { Site } from './site.js';

/** One run: what it was given, the means to act and to wait, and what its steps have learnt. */
export class Trial {
  suffix = randomBytes(3).toString('hex');
  startedAt = new Date();
  facts = {};
  /** Ends waits and programs when the user interrupts. */
  signal;

  constructor(target, options) {
    this.target = target;
    this.options = options;
    this.arm = new Arm(target.send);
    this.blue = new Site(this, options.blue);
    /** Undefined in a run on one cluster. */
    this.green = options.green && new Site(this, options.green);
    /** The clusters that still exist. The first has the address. */
    this.sites = [this.blue, this.green].filter(Boolean);
    this.subscriptionID = subscriptionIn(options.blue.id);
    this.groupID = groupID(this.subscriptionID, options.group);
  }

  ipID(name) {
    return ipID(this.subscriptionID, { group: this.options.group, name });
  }

  /** The identity that `setup` makes for the operator. */
  identity() {
    return this.arm.get(`${this.groupID}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/reserved-ip`);
  }

  async run(program, args, options) {
    return (await this.outputOf(program, args, options)).stdout.trim();
  }

  /** Gives the program's stdout and stderr. */
  outputOf(program, args, { input } = {}) {
    const running = promisify(execFile)(program, args, {
      env: this.target.env,
      signal: this.signal,
      maxBuffer: 2 ** 26,
    });
    // A program may exit without reading its input.
    running.child.stdin.on('error', () => {}).end(input);
    return running;
  }

  cli(...args) {
    return this.run(process.execPath, [PROGRAM, ...args]);
  }

  pause(ms) {
    return sleep(ms, undefined, { signal: this.signal });
  }

  /** Polls until `check` gives a truthy value. A failure counts as "not yet", and the last one is reported. */
  async until(what, minutes, check) {
    const { pollMs, longestWaitMs } = this.target.pace;
    const patienceMs = Math.min(minutes * 60_000, longestWaitMs);
    const deadline = Date.now() + patienceMs;
    for (;;) {
      const [{ value, reason }] = await Promise.allSettled([check()]);
      if (value) return value;
      if (Date.now() > deadline) {
        throw new Error(`Waited ${patienceMs / 60_000} minutes for ${what}. ${reason?.message ?? ''}`.trim());
      }
      await this.pause(pollMs);
    }
  }

  /** Writes a resource, and waits until it is ready. */
  async provision(id, body) {
    await this.arm.request('PUT', id, { body });
    const isReady = async () => (await this.arm.get(id)).properties.provisioningState === 'Succeeded';
    await this.until(`${id} to be ready`, 10, isReady);
  }

  untilGone(id, minutes) {
    return this.until(`${id} to go`, minutes, async () => {
      const resource = await this.arm.get(id);
      if (resource) throw new Error(`Its state is ${resource.properties.provisioningState}.`);
      return true;
    });
  }
}
