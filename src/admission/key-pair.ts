import 'reflect-metadata';
import { createPrivateKey, KeyObject, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const DAY_MS = 86_400_000;
const LIFETIME_MS = 365 * DAY_MS;
const RENEW_BEFORE_MS = 90 * DAY_MS;

/** Both in PEM. The certificate signs itself, so it is also what `caBundle` must hold. */
export interface KeyPair {
  cert: string;
  key: string;
}

export async function issueKeyPair(host: string, now: number): Promise<KeyPair> {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=reserved-ip webhook ${crypto.randomUUID()}`,
    // Another API server's clock may be behind.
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
export function isFit({ cert, key }: KeyPair, host: string, now: number): boolean {
  try {
    const certificate = new X509Certificate(cert);
    const named = isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host);
    const isCurrent = isValidAt(cert, now) && isValidAt(cert, now + RENEW_BEFORE_MS);
    return !!named && certificate.checkPrivateKey(createPrivateKey(key)) && isCurrent;
  } catch {
    return false;
  }
}

export function isValidAt(cert: string, time: number): boolean {
  const { validFromDate, validToDate } = new X509Certificate(cert);
  return validFromDate.getTime() <= time && time < validToDate.getTime();
}

export function expiryOf(cert: string): number {
  return new X509Certificate(cert).validToDate.getTime();
}
