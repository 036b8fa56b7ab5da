import { SET_ASIDE } from '../../../api/names.ts';
import { annotationOf } from '../../../api/object.ts';
import type { Service } from '../../../api/service.ts';
import { annotationField, readField, type Field, type FieldValues } from '../../../api/service-fields.ts';
import { ANNOTATION_PREFIX, ANNOTATIONS } from './annotation-table.ts';

// The fields of a Service that Azure's cloud provider reads.

const azureField = (name: string): Field => annotationField(`${ANNOTATION_PREFIX}azure-${name}`);

export const GROUP = azureField('load-balancer-resource-group');
export const IP_NAME = { IPv4: azureField('pip-name'), IPv6: azureField('pip-name-ipv6') };
export const IP_ADDRESS = { IPv4: azureField('load-balancer-ipv4'), IPv6: azureField('load-balancer-ipv6') };
export const PREFIX = { IPv4: azureField('pip-prefix-id'), IPv6: azureField('pip-prefix-id-ipv6') };
export const INTERNAL = azureField('load-balancer-internal');
export const INTERNAL_SUBNET = azureField('load-balancer-internal-subnet');
export const DNS_LABEL_KEY = `${ANNOTATION_PREFIX}azure-dns-label-name`;
export const DNS_LABEL: Field = annotationField(DNS_LABEL_KEY);
export const LOAD_BALANCER_IP: Field = 'spec:loadBalancerIP';
export const SET_ASIDE_FIELD: Field = annotationField(SET_ASIDE);

/** The cloud provider quotes it in its events, so it explains itself. */
export const PLACEHOLDER_NAME = 'held-by-reserved-ip-until-the-claim-can-be-bound';
export const PLACEHOLDER_ADDRESS = 'pending';

const BINDING = [GROUP, IP_NAME.IPv4, IP_NAME.IPv6, IP_ADDRESS.IPv4, IP_ADDRESS.IPv6, LOAD_BALANCER_IP];

/** What the rules are before any configuration is known. The chart's match conditions are made from this. */
export const AZURE_FIELDS: { fields: Field[]; relatedFields: Field[]; holdFields: FieldValues; finalizers: string[] } =
  {
    fields: [...BINDING, SET_ASIDE_FIELD],
    relatedFields: ANNOTATIONS.filter(({ effect }) => effect !== 'harmless')
      .map(({ name }): Field => annotationField(ANNOTATION_PREFIX + name))
      .filter((field) => !BINDING.includes(field)),
    // The name holds every family and beats a prefix. The address makes each of the cloud provider's attempts fail early and cheaply.
    holdFields: { [IP_NAME.IPv4]: PLACEHOLDER_NAME, [IP_ADDRESS.IPv4]: PLACEHOLDER_ADDRESS },
    finalizers: ['service.kubernetes.io/load-balancer-cleanup'],
  };

/** An empty field counts as unset. */
export function settingOf(service: Service, field: Field): string | undefined {
  return readField(service, field)?.trim() || undefined;
}

/** Whether the cloud provider gives the Service a private address. */
export function isInternal(service: Service): boolean {
  return !service.spec.loadBalancerClass && readField(service, INTERNAL) === 'true';
}

/** The values of those that are set. */
export function settingsOf(service: Service, fields: Field[]): string[] {
  return fields.flatMap((field) => settingOf(service, field) ?? []);
}

/** By its name in the table of annotations. */
export function annotationValue(service: Service, name: string): string | undefined {
  return annotationOf(service, ANNOTATION_PREFIX + name);
}

export function isOn(service: Service, name: string): boolean {
  return annotationValue(service, name)?.toLowerCase() === 'true';
}
