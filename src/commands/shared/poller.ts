import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { KubeClient } from '../../kube/client.ts';
import { listReservations, SERVICES } from '../../kube/resources.ts';
import { ExternalDNS } from './external-dns.ts';
import { Parker } from './parker.ts';
import { sharedRead, type WaitOptions } from './steps.ts';

/**
 * Reads a cluster for the waits of a command. It lists only the namespaces that are asked for, and those who ask at the
 * same time share a list, so a hundred waits poll no more than one. No answer is older than its question.
 */
export class Poller {
  readonly servicesIn: (namespace: string) => Promise<Service[]>;
  readonly reservationsIn: (namespace: string) => Promise<ReservedIP[]>;
  readonly #kube: KubeClient;
  readonly #externalDNS: ExternalDNS;

  constructor(cluster: WaitOptions & { kube: KubeClient }) {
    const { kube, clock } = cluster;
    this.servicesIn = sharedRead(clock, (namespace) => kube.list(SERVICES, { namespace }));
    this.reservationsIn = sharedRead(clock, (namespace) => listReservations(kube, namespace));
    this.#kube = kube;
    this.#externalDNS = new ExternalDNS(cluster);
  }

  parkerFor(listServices: () => Promise<Service[]>, options: WaitOptions): Parker {
    return new Parker({ ...options, kube: this.#kube, externalDNS: this.#externalDNS, listServices });
  }
}
