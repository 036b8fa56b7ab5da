import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from '../sandbox/kube/api.ts';
import { keyOf } from '../sandbox/kube/objects.ts';

const INTERVAL_MS = 1000;

/**
 * A GitOps tool that knows nothing of the rescue. It takes turns at a forced server-side apply and at a replace,
 * which drops all that the manifest lacks. Each pass changes an annotation, so the cloud controller syncs too.
 */
export class GitOps {
  applied = 0;
  #api;
  #teams;
  #running = true;
  #loop;

  constructor(api, teams) {
    this.#api = api;
    this.#teams = teams;
  }

  /** It goes round the namespaces, one at a time. */
  start() {
    this.#loop = (async () => {
      for (let turn = 0; this.#running; turn++) {
        await this.sync([this.#teams[turn % this.#teams.length]]);
        await sleep(INTERVAL_MS);
      }
    })();
  }

  async stop() {
    this.#running = false;
    await this.#loop;
  }

  async sync(teams = this.#teams) {
    for (const team of teams) {
      const revision = (team.revision = (team.revision ?? 0) + 1);
      for (const { metadata, ...rest } of team.manifests) {
        const annotations = { ...metadata.annotations, 'gitops.example/revision': String(revision) };
        await this.#write({ ...rest, metadata: { ...metadata, annotations } }, team, revision).catch((error) => {
          // Such a tool tries again at its next pass.
          if (!(error instanceof ApiError)) throw error;
        });
      }
    }
  }

  /** It would often be first to restore a parked Service after its move. With `leavesRestoring`, the command must. */
  async #write(manifest, team, revision) {
    const isParked = async () => (await this.#api.get('Service', keyOf(manifest)))?.spec.type === 'NodePort';
    if (team.isPaused || (team.leavesRestoring && team.hasMoved && (await isParked()))) return;
    const replaces = !team.leavesRestoring && revision % 2 === 0;
    await (replaces ? this.#api.replace(manifest) : this.#api.apply(manifest, { manager: 'gitops', force: true }));
    this.applied++;
  }
}
