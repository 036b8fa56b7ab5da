import { canonicalAddress } from '../../api/address.ts';
import { classNamed, type AzureClass, type AzureConfig } from '../../api/config.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { Informer } from '../../kube/informer.ts';
import { repeat } from '../../kube/repeat.ts';
import { EVENTS, type KubeEvent } from '../../kube/resources.ts';
import type {
  DriftListener,
  Pending,
  Provider,
  ProviderContext,
  Released,
  Report,
  ServiceRules,
  Task,
  UnusedAddress,
} from '../provider.ts';
import { credentialFromEnvironment } from './credential.ts';
import { SYNC_FAILED } from './delivery.ts';
import { discoverPlace } from './discovery.ts';
import { ensureIP } from './ensure.ts';
import { Memo } from './memo.ts';
import { clientOptions } from './pipeline.ts';
import { ownerOf } from './public-ip.ts';
import { releaseIP } from './release.ts';
import { azureRules } from './service-rules.ts';
import { followsItsIP, sharedFrontendsByRead, sharedFrontendsByStatus } from './shared-frontends.ts';
import { Subscription } from './subscription.ts';
import { Surveys } from './surveys.ts';

const SURVEY_TICK_MS = 500;
const DISCOVERY_RETRY_MS = 5000;

/** Static public IPs in a resource group that outlives the cluster. */
export class AzureProvider implements Provider {
  readonly rules: ServiceRules;
  readonly #config: AzureConfig;
  readonly #context: ProviderContext;
  readonly #subscription: Memo<Subscription>;
  readonly #syncFailures: Informer<KubeEvent>;
  #surveys: Surveys | undefined;
  #listener: DriftListener | undefined;

  constructor(config: AzureConfig, context: ProviderContext) {
    const credential = credentialFromEnvironment(config.azure.cloud);
    if (!credential) {
      throw new Error(
        'No Azure credential is set. In the chart, set azure.clientID, and turn on workload identity in the cluster. Elsewhere, set AZURE_TENANT_ID, AZURE_CLIENT_ID, and either AZURE_FEDERATED_TOKEN_FILE or AZURE_CLIENT_SECRET.',
      );
    }
    const options = clientOptions({ ...config.azure, beforeWrite: context.assertLeading });
    this.#config = config;
    this.#context = context;
    this.#subscription = new Memo(
      async () => new Subscription(await discoverPlace(context.kube, config.azure), config.azure, credential, options),
    );
    this.#syncFailures = new Informer(context.kube, EVENTS, {
      selection: { fieldSelector: `involvedObject.kind=Service,reason=${SYNC_FAILED}` },
      index: ({ involvedObject }) => [involvedObject.uid ?? ''],
    });
    this.rules = azureRules({
      config,
      reservations: () => context.reservations.all(),
      ipsIn: (group) => this.#subscription.value?.group(group).ips,
      nodeResourceGroup: () => this.#subscription.value?.place.nodeResourceGroup,
      servicesShowing: context.servicesShowing,
      failuresOf: ({ metadata }) => this.#syncFailures.find(metadata.uid ?? ''),
    });
  }

  start(signal: AbortSignal): Promise<void> {
    void repeat('discovering the cluster', DISCOVERY_RETRY_MS, signal, async () => {
      // Every replica lists the groups, because its webhook must know whose each IP is.
      const surveys = (this.#surveys = new Surveys(await this.#subscription.get(), this.#config));
      surveys.follow(this.#context.reservations, signal);
      await repeat('checking for drift', SURVEY_TICK_MS, signal, () =>
        surveys.runThoseDue(!!this.#listener, (reservations) => this.#listener?.reservations(reservations)),
      );
    });
    return Promise.resolve();
  }

  onDrift(listener: DriftListener, term: AbortSignal): void {
    this.#listener = listener;
    term.addEventListener('abort', () => (this.#listener = undefined));
    // Listing events can be slow, and only the leader's messages need them, so no webhook waits for this.
    void this.#syncFailures.start(term);
    this.#syncFailures.onChange((before, after) => {
      const { namespace, name = '' } = (after ?? before)!.involvedObject;
      listener.service(keyOf({ metadata: { namespace, name } }));
    }, term);
  }

  async ensure(task: Task): Promise<Report | Pending> {
    return ensureIP(task, this.#classOf(task.reservation)!, await this.#subscription.get());
  }

  async release(task: Task): Promise<Released | Pending> {
    return releaseIP(task, this.#classOf(task.reservation)!, await this.#subscription.get());
  }

  async sharedFrontends(service: Service): Promise<string[] | undefined> {
    const reservations = addressesOf(service).map((address) =>
      this.#context.reservations.find(canonicalAddress(address)).find(followsItsIP),
    );
    if (reservations.every((reservation) => !!reservation)) return sharedFrontendsByStatus(service, reservations);
    return this.rules.isBound(service) ? sharedFrontendsByRead(service, (await this.#subscription.get()).arm) : [];
  }

  unused(): UnusedAddress[] {
    const ips = this.#surveys?.groups.flatMap((group) => group.unattached) ?? [];
    return ips.map((ip) => ({ name: ip.name, address: ip.ipAddress ?? '', owner: ownerOf(ip) ?? '' }));
  }

  #classOf({ spec }: ReservedIP): AzureClass | undefined {
    return classNamed(this.#config.classes, spec.className);
  }
}
