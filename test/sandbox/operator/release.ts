import type { V1Deployment } from '@kubernetes/client-node';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import type { Cluster } from '../cluster.ts';
import { until } from '../until.ts';

export const RELEASE = 'reserved-ip';
/** That of an installation on Azure whose values name none. */
export const ENVIRONMENT = 'production';

/** Version 0.1.0 needs no environment, so it gets one only from a test's own values. */
export function needsEnvironment(chart: string) {
  return (parse(readFileSync(join(chart, 'Chart.yaml'), 'utf8')) as { version: string }).version !== '0.1.0';
}

export interface Values {
  provider?: string;
  environment?: string | null;
  classes?: Record<string, { resourceGroup?: string } | null>;
  [key: string]: unknown;
}

export interface Config {
  webhook?: object;
  metrics?: object;
  [key: string]: unknown;
}

/** The chart, installed by real Helm into a namespace that enforces the restricted Pod Security profile. */
export class Release {
  readonly key: string;
  readonly #cluster: Cluster;
  readonly #namespace: string;

  constructor(cluster: Cluster, namespace: string) {
    this.key = `${namespace}/${RELEASE}`;
    this.#cluster = cluster;
    this.#namespace = namespace;
  }

  /** Of the layers of values, the later ones win. */
  async apply(verb: 'install' | 'upgrade', layers: Values[], { chart, binary }: { chart: string; binary?: string }) {
    const { api } = this.#cluster;
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await api.apply({ kind: 'Namespace', metadata: { name: this.#namespace, labels } });
    const files = layers.map((values) => this.#cluster.write(`values-${randomUUID()}.json`, JSON.stringify(values)));
    const args = [verb, RELEASE, chart, '--namespace', this.#namespace, ...files.flatMap((file) => ['--values', file])];
    await this.#cluster.helm(args, { binary });
    // A request that comes just as the CRD is being set up can go unanswered for a minute.
    const isServed = () => Promise.race([api.list('ReservedIP'), sleep(5000, false, { ref: false })]);
    await until(isServed, { what: 'the ReservedIP CRD to be served' });
  }

  rollBack(binary?: string) {
    return this.#cluster.helm(['rollback', RELEASE, '--namespace', this.#namespace], { binary });
  }

  uninstall(binary?: string) {
    return this.#cluster.helm(['uninstall', RELEASE, '--namespace', this.#namespace], { binary });
  }

  /** What a Pod of the Deployment would be given. Fails when such a Pod would not be admitted. */
  async read() {
    const { api } = this.#cluster;
    const configMap = await api.get<{ data: { 'config.yaml': string } }>('ConfigMap', this.key);
    const template = (await api.get<V1Deployment>('Deployment', this.key))?.spec?.template;
    if (!configMap || !template?.spec) throw new Error(`The release ${this.key} has no ConfigMap or no Deployment.`);
    const pod = { kind: 'Pod', metadata: { namespace: this.#namespace, name: RELEASE }, spec: template.spec };
    await api.create(pod, { dryRun: true });
    const account = await api.get('ServiceAccount', this.key);
    const usesWorkloadIdentity = template.metadata?.labels?.['azure.workload.identity/use'] === 'true';
    return {
      config: parse(configMap.data['config.yaml']) as Config,
      env: template.spec.containers[0]?.env ?? [],
      clientID: usesWorkloadIdentity ? account?.metadata.annotations?.['azure.workload.identity/client-id'] : undefined,
    };
  }

  /** No Deployment controller runs, so the sandbox says how many replicas are ready. */
  async reportReady(count: number) {
    const { api } = this.#cluster;
    const deployment = await api.get<V1Deployment>('Deployment', this.key);
    if (!deployment) return;
    const status = {
      observedGeneration: deployment.metadata?.generation,
      replicas: count,
      updatedReplicas: count,
      readyReplicas: count,
      availableReplicas: count,
      conditions: [{ type: 'Available', status: count > 0 ? 'True' : 'False' }],
    };
    await api.patch('Deployment', this.key, { status }, { subresource: 'status' });
  }
}
