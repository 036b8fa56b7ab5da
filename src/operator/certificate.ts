import 'reflect-metadata';
import { createPrivateKey, KeyObject, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { PROGRAM } from '../api/names.ts';
import type { Config } from '../config/schema.ts';
import { hasStatus, type KubeClient } from '../kube/client.ts';
import { Informer } from '../kube/informer.ts';
import { type Secret, SECRETS, WEBHOOK_CONFIGURATIONS, type WebhookConfiguration } from '../kube/resources.ts';
import type { Clock } from '../runtime/clock.ts';
import { log, metrics } from '../runtime/telemetry.ts';
import { type Result, WorkQueue } from '../runtime/work-queue.ts';

/** Time for every API server to see a new `caBundle` before it meets the new certificate. */
const SERVE_AFTER_MS = 5000;
/** Time for every replica to switch before the old certificate stops being trusted. */
const DISTRUST_OLD_AFTER_MS = 10 * 60_000;
/** Often, because setting a clock right can make a certificate invalid at any moment. */
const CHECK_EVERY_MS = 10_000;

const decode = (base64 = ''): string => Buffer.from(base64, 'base64').toString();
const encode = (text: string): string => Buffer.from(text).toString('base64');

/**
 * Keeps the webhook's certificate in a Secret, and trusted in `caBundle`. Every replica does this, since
 * each must serve before any leads; a write that loses a race is dropped, so they agree on one.
 * A renewal goes in three steps, with no gap: trust the new one, serve it, stop trusting the old one.
 */
export class CertificateKeeper {
  readonly #kube: KubeClient;
  readonly #clock: Clock;
  readonly #installation: Config['installation'];
  readonly #secretName: string;
  readonly #host: string;
  readonly #serve: (pair: KeyPair) => void;
  readonly #secrets: Informer<Secret>;
  readonly #webhooks: Informer<WebhookConfiguration>;
  #served: KeyPair | undefined;
  #trusted: { cert: string; since: number; sinceMonotonic: number } | undefined;

  constructor(kube: KubeClient, { installation, webhook }: Config, serve: (pair: KeyPair) => void, clock: Clock) {
    const { name, namespace } = installation;
    this.#kube = kube;
    this.#clock = clock;
    this.#installation = installation;
    this.#secretName = `${name}-webhook`;
    this.#host = webhook.url ? new URL(webhook.url).hostname.replace(/^\[|\]$/g, '') : `${name}.${namespace}.svc`;
    this.#serve = serve;
    this.#secrets = new Informer(kube, SECRETS, {
      selection: { namespace, fieldSelector: `metadata.name=${this.#secretName}` },
    });
    this.#webhooks = new Informer(kube, WEBHOOK_CONFIGURATIONS, {
      selection: { fieldSelector: `metadata.name=${name}` },
    });
  }

  /** Whether this replica serves a certificate that is valid now. */
  get ready(): boolean {
    return this.#served !== undefined && isValidAt(this.#served.cert, this.#clock.now());
  }

  async start(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#secrets.start(signal), this.#webhooks.start(signal)]);
    const reconcile = (): Promise<Result> =>
      this.#reconcile().catch((error: unknown) => {
        if (hasStatus(error, 409)) return { failed: true };
        throw error;
      });
    const queue = new WorkQueue({
      name: 'certificate',
      workers: 1,
      maxBackoffMs: 5000,
      reconcile,
      signal,
      clock: this.#clock,
    });
    const check = (): void => queue.add(this.#secretName);
    this.#secrets.onChange(check, signal);
    this.#webhooks.onChange(check, signal);
    check();
  }

  async #reconcile(): Promise<Result> {
    const pair = await this.#storedPair();
    const trustedMs = this.#trusted?.cert === pair.cert ? this.#clock.now() - this.#trusted.since : 0;
    await this.#trust(pair.cert, trustedMs >= DISTRUST_OLD_AFTER_MS && this.#served?.cert === pair.cert);
    if (this.#trusted?.cert !== pair.cert)
      this.#trusted = { cert: pair.cert, since: this.#clock.now(), sinceMonotonic: this.#clock.monotonic() };
    return this.#serveOnceTrusted(pair, this.#clock.monotonic() - this.#trusted.sinceMonotonic);
  }

  #serveOnceTrusted(pair: KeyPair, trustedMs: number): Result {
    if (this.#served?.cert === pair.cert) return { afterMs: CHECK_EVERY_MS };
    const waitMs = SERVE_AFTER_MS - trustedMs;
    if (this.ready && waitMs > 0) return { afterMs: waitMs };
    this.#serve(pair);
    this.#served = pair;
    metrics.certificateExpiry.set(expiryOf(pair.cert) / 1000);
    log.info({ expires: new Date(expiryOf(pair.cert)) }, 'serving the webhook certificate');
    return { afterMs: CHECK_EVERY_MS };
  }

  async #storedPair(): Promise<KeyPair> {
    const [secret] = this.#secrets.all();
    const stored = { cert: decode(secret?.data?.['tls.crt']), key: decode(secret?.data?.['tls.key']) };
    if (isUsable(stored, this.#host, this.#clock.now())) return stored;

    const pair = await issueKeyPair(this.#host, this.#clock.now());
    const data = { 'tls.crt': encode(pair.cert), 'tls.key': encode(pair.key) };
    const { namespace } = this.#installation;
    const metadata = { name: this.#secretName, namespace, labels: { 'app.kubernetes.io/name': PROGRAM } };
    if (secret) this.#secrets.accept(await this.#kube.replace(SECRETS, { ...secret, data }));
    else await this.#kube.create(SECRETS, { metadata, type: 'kubernetes.io/tls', data });
    return pair;
  }

  /** Puts `cert` and what this replica serves in `caBundle`. With `alone`, nothing else stays there. */
  async #trust(cert: string, alone: boolean): Promise<void> {
    const [configuration] = this.#webhooks.all();
    const webhooks = (configuration?.webhooks ?? []).flatMap(({ name, clientConfig }) => {
      const bundle = decode(clientConfig.caBundle);
      const missing = [...new Set([this.#served?.cert ?? cert, cert])].filter((needed) => !bundle.includes(needed));
      const wanted = alone ? cert : bundle + missing.join('');
      return wanted === bundle ? [] : { name, clientConfig: { caBundle: encode(wanted) } };
    });
    if (!configuration || webhooks.length === 0) return;
    const { name, resourceVersion } = configuration.metadata;
    const patch = { metadata: { resourceVersion }, webhooks };
    this.#webhooks.accept(await this.#kube.patch(WEBHOOK_CONFIGURATIONS, name, patch, { type: 'strategic-merge' }));
  }
}

const DAY_MS = 86_400_000;
const LIFETIME_MS = 365 * DAY_MS;
const RENEW_BEFORE_MS = 90 * DAY_MS;

/** Both in PEM. The certificate signs itself, so it is also what `caBundle` must contain. */
interface KeyPair {
  cert: string;
  key: string;
}

export async function issueKeyPair(host: string, now: number): Promise<KeyPair> {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=reserved-ip webhook ${crypto.randomUUID()}`,
    // The clock of the API server, or of another replica, may be behind.
    notBefore: new Date(now - DAY_MS),
    notAfter: new Date(now + LIFETIME_MS),
    signingAlgorithm: algorithm,
    keys,
    extensions: [
      new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }]),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { cert: `${certificate.toString('pem')}\n`, key: key.toString() };
}

/** False for a pair that is damaged, is for another host, is not valid yet, or is due for renewal. */
function isUsable({ cert, key }: KeyPair, host: string, now: number): boolean {
  try {
    const certificate = new X509Certificate(cert);
    const named = isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host);
    const isCurrent = isValidAt(cert, now) && isValidAt(cert, now + RENEW_BEFORE_MS);
    return !!named && certificate.checkPrivateKey(createPrivateKey(key)) && isCurrent;
  } catch {
    return false;
  }
}

function isValidAt(cert: string, time: number): boolean {
  const { validFromDate, validToDate } = new X509Certificate(cert);
  return validFromDate.getTime() <= time && time < validToDate.getTime();
}

function expiryOf(cert: string): number {
  return new X509Certificate(cert).validToDate.getTime();
}
