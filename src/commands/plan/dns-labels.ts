// Azure gives a DNS label to one IP of each family. This finds the ReservedIPs and Services of a plan that want the same.
import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { DNS_LABEL, isInternal, settingOf } from '../../azure/service/fields.ts';

export class DNSLabels {
  /** The id of the IP that has each, or the key of a Service whose own IP does. */
  readonly #users: Map<string, string>;
  readonly #contested: Map<string, string>;

  constructor(ips: PublicIP[]) {
    const labelled = ips.filter(({ dnsSettings }) => dnsSettings?.domainNameLabel && !dnsSettings.domainNameLabelScope);
    // One that has a full name has been given its label already.
    labelled.sort((a, b) => Number(!a.dnsSettings!.fqdn) - Number(!b.dnsSettings!.fqdn));
    const alike = [...Map.groupBy(labelled, (ip) => `${ip.dnsSettings!.domainNameLabel} ${ip.publicIPAddressVersion}`)];
    this.#users = new Map(alike.map(([label, [first]]) => [label, first!.id]));
    this.#contested = new Map(
      alike.flatMap(([, [first, ...rest]]) =>
        rest.map(({ id }) => [id, `The IP ${first!.name} has the DNS label ${first!.dnsSettings!.domainNameLabel}.`]),
      ),
    );
  }

  conflictOf(id: string): Finding | undefined {
    const cause = this.#contested.get(id);
    return cause ? azureReasons.DNSLabelTaken(cause, { fix: 'Choose another spec.azure.dnsLabel.' }) : undefined;
  }

  take(service: Service, reserved: ReservedIP[]): Finding | undefined {
    const label = isInternal(service) ? undefined : settingOf(service, DNS_LABEL)?.toLowerCase();
    for (const family of label ? service.spec.ipFamilies! : []) {
      const own = reserved.find(({ spec }) => spec.ipFamily === family)?.status?.azure?.resourceID ?? keyOf(service);
      const user = this.#users.get(`${label} ${family}`) ?? own;
      if (user !== own) {
        return azureReasons.DNSLabelInUse(
          `The DNS label ${label} would be on another IP, and Azure gives it to only one.`,
          {
            fix: 'Change or remove the annotation azure-dns-label-name.',
          },
        );
      }
      this.#users.set(`${label} ${family}`, own);
    }
    return undefined;
  }
}
