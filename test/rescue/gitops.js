import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from '../sandbox/kube/api.ts';
import { keyOf } from '../sandbox/kube/objects.ts';

const INTERVAL_MS = 1500;

function awaitsRestoring({ metadata, spec }) {
  return spec.type === 'NodePort' && !JSON.parse(metadata.annotations['reservedip.io/adoption'] ?? '{}').parked;
}

/**
 * A GitOps tool that knows nothing of the rescue. It takes turns at a forced server-side apply and at a replace,
 * which drops all that the manifest lacks. Each pass changes an annotation, so the cloud controller syncs too.
 */
export class GitOps {
  manifests;
  applied = 0;
  #leavesRestoring;
  #api;
  #revision = 0;
  #running = true;
  #loop;

  /** It would always be first to restore a parked Service. With `leavesRestoring`, those writes are the command's. */
  constructor(api, manifests, { leavesRestoring }) {
    this.#leavesRestoring = leavesRestoring;
    this.#api = api;
    this.manifests = manifests;
  }

  start() {
    this.#loop = (async () => {
      while (this.#running) await this.sync().then(() => sleep(INTERVAL_MS));
    })();
  }

  async stop() {
    this.#running = false;
    await this.#loop;
  }

  async sync() {
    const revision = ++this.#revision;
    for (const { metadata, ...rest } of this.manifests) {
      const annotations = { ...metadata.annotations, 'gitops.example/revision': String(revision) };
      await this.#write({ ...rest, metadata: { ...metadata, annotations } }, revision).catch((error) => {
        // Such a tool tries again at its next pass.
        if (!(error instanceof ApiError)) throw error;
      });
    }
  }

  async #write(manifest, revision) {
    if (this.#leavesRestoring && awaitsRestoring(await this.#api.get('Service', keyOf(manifest)))) return;
    const replaces = !this.#leavesRestoring && revision % 2 === 0;
    await (replaces ? this.#api.replace(manifest) : this.#api.apply(manifest, { manager: 'gitops', force: true }));
    this.applied++;
  }
}
