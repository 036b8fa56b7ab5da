import type { Finding } from '../api/finding.ts';
import { keyOf } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import type {
  AddressesOfNote,
  AddressLabels,
  Claimant,
  Leadership,
  Pending,
  Provider,
  ProviderContext,
  Released,
  Report,
  ServiceRules,
  Task,
} from '../binding/provider.ts';
import { classNamed } from '../config/classes.ts';
import type { AzureClass, AzureConfig } from '../config/schema.ts';
import { Informer } from '../kube/informer.ts';
import { EVENTS, type KubeEvent } from '../kube/resources.ts';
import { repeat } from '../runtime/clock.ts';
import { SharedRead } from '../runtime/shared-read.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import { Arm } from './arm/client.ts';
import { credentialFromEnvironment, SignInMonitor } from './arm/credential.ts';
import { clientOptions } from './arm/pipeline.ts';
import { Audit } from './audit.ts';
import { Subscription } from './cache/group.ts';
import { DriftPoller, FirstSeen } from './cache/poller.ts';
import { discoverClusterInfo } from './cluster.ts';
import { ServicesTag } from './ip/memory.ts';
import { attachmentOf, ownerOf, type PublicIP } from './ip/model.ts';
import { Rechecker } from './ip/recheck.ts';
import { ensureIP } from './ip/reconcile.ts';
import { releaseIP } from './ip/release.ts';
import { GROUP, settingOf } from './service/fields.ts';
import { SharerReconciler } from './service/frontends.ts';
import { Prompter } from './service/prompter.ts';
import { azureRules } from './service/rules.ts';
import { currentSyncError, isFailure, SYNC_OUTCOMES } from './service/sync-errors.ts';

const POLL_TICK_MS = 500;
const DISCOVERY_RETRY_MS = 5000;

/** Static public IPs in a resource group that outlives the cluster. */
export class AzureProvider implements Provider {
  readonly rules: ServiceRules;
  readonly signIn: SignInMonitor;
  readonly #config: AzureConfig;
  readonly #context: ProviderContext;
  /** What can be made once the cluster's subscription is discovered. */
  readonly #connection: SharedRead<{ subscription: Subscription; audit: Audit; poller: DriftPoller; tag: ServicesTag }>;
  readonly #rechecker = new Rechecker();
  readonly #firstSeen: FirstSeen;
  readonly #syncOutcomes: Informer<KubeEvent>;
  #leading:
    | (Pick<Leadership, 'requeueReservations' | 'requeueService'> & { audits: WorkQueue; prompter: Prompter })
    | undefined;

  constructor(config: AzureConfig, context: ProviderContext) {
    const credential = credentialFromEnvironment(config.azure.cloud, context.clock);
    if (!credential) {
      throw new Error(
        'No Azure credential is set. In the chart, set azure.clientID, and turn on workload identity in the cluster. Elsewhere, set AZURE_TENANT_ID, AZURE_CLIENT_ID, and either AZURE_FEDERATED_TOKEN_FILE or AZURE_CLIENT_SECRET.',
      );
    }
    const { kube, clock, reservations } = context;
    this.signIn = new SignInMonitor(credential, config.azure.cloud, clock);
    const hooks = { beforeWrite: context.assertLeading, afterAnswer: this.signIn.noteAnswer };
    const options = clientOptions({ ...config.azure, clock, ...hooks });
    this.#config = config;
    this.#context = context;
    this.#firstSeen = new FirstSeen(clock);
    this.#connection = new SharedRead(clock, async () => {
      const clusterInfo = await discoverClusterInfo(kube, config.azure);
      const arm = new Arm(credential, clusterInfo.subscriptionID, options);
      const subscription = new Subscription(arm, clusterInfo, config);
      const audit = new Audit({ subscription, kube, reservations, resyncSeconds: config.resyncSeconds });
      return {
        subscription,
        audit,
        poller: new DriftPoller(subscription, config),
        tag: new ServicesTag(subscription, context),
      };
    });
    this.#syncOutcomes = new Informer(kube, EVENTS, SYNC_OUTCOMES);
    this.rules = azureRules({
      config,
      reservations: () => context.reservations.all(),
      ipsIn: (group) => this.#connection.value?.subscription.group(group).ips.all,
      nodeResourceGroup: () => this.#connection.value?.subscription.clusterInfo.nodeResourceGroup,
      servicesShowing: context.servicesShowing,
      syncErrorOf: ({ metadata }) => currentSyncError(this.#syncOutcomes.find(metadata.uid ?? '')),
    });
  }

  start(signal: AbortSignal): Promise<void> {
    this.signIn.start(signal);
    this.#firstSeen.follow(this.#context.reservations, signal);
    void repeat('discovering the cluster', DISCOVERY_RETRY_MS, signal, async () => {
      // Every replica lists the groups, because its webhook must know whose each IP is.
      const { poller, tag } = await this.#connection.get();
      tag.follow(signal);
      poller.follow(this.#context.reservations, signal);
      await repeat('checking for drift', POLL_TICK_MS, signal, () =>
        poller.runThoseDue(!!this.#leading, (group, reservations) => {
          this.#leading?.requeueReservations(reservations);
          this.#leading?.audits.add(group.name);
          if (this.#leading) tag.afterList(this.#leading.requeueService);
        }),
      );
    });
    return Promise.resolve();
  }

  lead(leadership: Leadership): void {
    const { term, requeueService, requeueReservations, newQueue } = leadership;
    const audits = newQueue('audit', 2, async (group) => (await this.#connection.get()).audit.run(group));
    this.#connection.value?.poller.groups.forEach(({ name }) => audits.add(name));
    this.#leading = {
      requeueReservations,
      requeueService,
      audits,
      prompter: new Prompter(this.#context, this.rules, leadership),
    };
    term.addEventListener('abort', () => (this.#leading = undefined));
    const { resyncSeconds } = this.#config;
    const arm = async (): Promise<Arm> => (await this.#connection.get()).subscription.arm;
    new SharerReconciler({ ...this.#context, rules: this.rules, resyncSeconds, arm }).start(leadership);

    // Listing events can be slow, and only the leader's messages need them, so no webhook waits for this.
    void this.#syncOutcomes.start(term);
    this.#syncOutcomes.onChange((before, after) => {
      const event = (after ?? before)!;
      const { namespace, name = '', uid = '' } = event.involvedObject;
      // A success is news only after a failure.
      if (![event, ...this.#syncOutcomes.find(uid)].some(isFailure)) return;
      requeueService(keyOf({ metadata: { namespace, name } }));
    }, term);
  }

  afterReport(reservation: ReservedIP, claimants: Claimant[]): void {
    this.#leading?.prompter.update(reservation, claimants);
  }

  async ensure(task: Task): Promise<Report | Pending> {
    const { subscription, audit } = await this.#connection.get();
    const settings = this.#classOf(task.reservation)!;
    const listedSince = this.#firstSeen.timeOf(task.reservation);
    return ensureIP({ ...task, settings, subscription, listedSince, leftBehind: audit.findLeftBehind });
  }

  async recheck(reservation: ReservedIP, wanted: AbortSignal): Promise<Finding | undefined> {
    const finding = await this.#rechecker.check(reservation, (await this.#connection.get()).subscription, wanted);
    if (finding) this.#leading?.requeueReservations([reservation]);
    return finding;
  }

  async recheckUnclaimed(service: Service, wanted: AbortSignal): Promise<void> {
    const { subscription, tag } = await this.#connection.get();
    const group = this.rules.isBound(service) ? subscription.group(settingOf(service, GROUP)!) : undefined;
    await Promise.all([tag.recheck(service), group && this.#rechecker.readRequested(service, group, wanted)]);
  }

  async remember(address: string, revise: (remembered: string[]) => string[]): Promise<void> {
    await (await this.#connection.get()).tag.write(address, revise);
  }

  async recheckOutbound(reservation: ReservedIP): Promise<boolean> {
    const { subscription } = await this.#connection.get();
    const isOutbound = await subscription.outbound.isNamed(reservation.status?.azure?.resourceID ?? '');
    if (isOutbound) this.#leading?.requeueReservations([reservation]);
    return isOutbound;
  }

  async release(task: Task): Promise<Released | Pending> {
    const { subscription } = await this.#connection.get();
    return releaseIP(task, this.#classOf(task.reservation)!, subscription);
  }

  addressesOfNote(): AddressesOfNote {
    if (!this.#connection.value) return { unused: [] };
    const { poller, audit } = this.#connection.value;
    const unused = poller.groups.flatMap(({ ips }) => ips.existing).filter((ip) => !attachmentOf(ip));
    return {
      unused: unused.map(labelsOf),
      leftBehind: audit.leftBehind.map(labelsOf),
      duplicates: audit.duplicates.map(labelsOf),
    };
  }

  #classOf({ spec }: ReservedIP): AzureClass | undefined {
    return classNamed(this.#config.classes, spec.className);
  }
}

function labelsOf(ip: PublicIP): AddressLabels {
  return { name: ip.name, address: ip.ipAddress ?? '', owner: ownerOf(ip) ?? '' };
}
