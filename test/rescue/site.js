import { Sandbox } from '../sandbox/index.ts';
import { ApiProxy } from './api-proxy.js';
import { Witness } from './witness.js';

export const GROUP = 'my-ips';

/** These stand for the cloud controller's 120 s, minutes of lag in Azure's lists, and the command's wait of 130 s. */
export const CACHE_MS = 1000;
export const LAG_MS = 600;
export const SETTLE_SECONDS = 2;
/** Longer than a run takes to start, so that one can meet the move of the run before it. */
const MOVE_MS = 1500;

/** A simulated Azure with one cluster at a time, and the witness of all that happens there. */
export class Site {
  static async start(log = () => {}) {
    const site = new Site();
    site.log = log;
    site.sandbox = await Sandbox.start({ azure: { moveMs: MOVE_MS } });
    site.azure = site.sandbox.azure;
    site.witness = new Witness(site.azure);
    return site;
  }

  async build(name) {
    const cloudController = { cacheMs: CACHE_MS, backoffMs: 500, maxBackoffMs: 4000 };
    this.cluster = await this.sandbox.createCluster({ name, controllerManager: false, cloudController });
    await this.cluster.install();
    await this.witness.follow(this.cluster);
    this.proxy = await ApiProxy.start(this.cluster);
  }

  async deleteCluster() {
    this.#letGo();
    await this.cluster.delete();
  }

  stop() {
    this.#letGo();
    return this.sandbox.stop();
  }

  #letGo() {
    this.witness.leaveCluster();
    this.proxy?.stop();
  }
}
