interface Spec {
  ipFamily: string;
  outbound?: boolean;
  azure: { dnsLabel?: string; zones?: string[]; sku?: string; routingPreference?: string };
}

/** What a field of `spec.azure` needs once it is set: in CEL for the API server, and as a function for `plan`. */
interface AzureRule {
  field: 'dnsLabelScope' | 'reverseFqdn' | 'routingPreference' | 'sku';
  rule: string;
  holds: (spec: Spec) => boolean;
  message: string;
}

const hasLabel = { rule: 'has(self.azure.dnsLabel)', holds: ({ azure }: Spec) => azure.dnsLabel !== undefined };
const isIPv4 = { rule: "self.ipFamily == 'IPv4'", holds: ({ ipFamily }: Spec) => ipFamily === 'IPv4' };

export const AZURE_RULES: AzureRule[] = [
  { field: 'dnsLabelScope', ...hasLabel, message: 'needs azure.dnsLabel, the label that it is the scope of' },
  {
    field: 'reverseFqdn',
    ...hasLabel,
    message: 'needs azure.dnsLabel, because Azure gives a reverse name only to an IP with a DNS label',
  },
  { field: 'reverseFqdn', ...isIPv4, message: 'needs IPv4, because Azure has no reverse DNS for IPv6' },
  { field: 'routingPreference', ...isIPv4, message: 'needs IPv4, because Azure does not offer it for IPv6' },
  {
    field: 'routingPreference',
    rule: '!has(self.azure.zones) || size(self.azure.zones) > 1',
    holds: ({ azure }) => azure.zones?.length !== 1,
    message: 'needs a zone-redundant address, so leave out azure.zones',
  },
  {
    field: 'sku',
    rule: "self.azure.sku == 'Standard' || (has(self.outbound) && self.outbound)",
    holds: ({ azure, outbound }) => azure.sku === 'Standard' || !!outbound,
    message: 'StandardV2 needs outbound: true, because only a NAT gateway can use such an address',
  },
  {
    field: 'sku',
    rule: "self.azure.sku == 'Standard' || (!has(self.azure.routingPreference) && (!has(self.azure.zones) || size(self.azure.zones) > 1))",
    holds: ({ azure }) => azure.sku === 'Standard' || (!azure.routingPreference && azure.zones?.length !== 1),
    message: 'StandardV2 is always zone-redundant and has no routing preference, so leave those fields out',
  },
];
