import { stringify } from 'yaml';
import { API_VERSION } from '../../src/api/names.ts';
import { objectRules, specSchema, statusSchema } from '../../src/api/schema.ts';
import { RESERVED_IPS } from '../../src/kube/resources.ts';
import { jsonSchemaOf, type JSONSchema } from './json-schema.ts';

/** Kubernetes has no `propertyNames`. CEL rules check the keys. */
const structural = (node: JSONSchema): void => void delete node.propertyNames;

export const reservedIPSchema: JSONSchema = {
  type: 'object',
  description: 'An address that outlives the Services that use it, and the cluster.',
  properties: {
    apiVersion: { type: 'string' },
    kind: { type: 'string' },
    metadata: { type: 'object' },
    spec: { ...jsonSchemaOf(specSchema, structural), default: {} },
    // With no status at all, Helm and Flux would take a new object for ready.
    status: { ...jsonSchemaOf(statusSchema, structural), default: { observedGeneration: -1 } },
  },
  'x-kubernetes-validations': objectRules,
};

const condition = (type: string, field: string): string => `.status.conditions[?(@.type=="${type}")].${field}`;

const COLUMNS = [
  { name: 'Address', type: 'string', jsonPath: '.status.address' },
  { name: 'Ready', type: 'string', jsonPath: condition('Ready', 'status') },
  { name: 'Services', type: 'string', jsonPath: '.status.serviceNames' },
  { name: 'Status', type: 'string', jsonPath: '.status.summary' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  { name: 'Class', type: 'string', jsonPath: '.spec.className', priority: 1 },
  { name: 'Reclaim', type: 'string', jsonPath: '.spec.reclaimPolicy', priority: 1 },
  { name: 'Protected', type: 'string', jsonPath: condition('Protected', 'status'), priority: 1 },
  { name: 'FQDN', type: 'string', jsonPath: '.status.fqdn', priority: 1 },
];

export function crdYaml(): string {
  const { kind, plural } = RESERVED_IPS;
  const [group, version] = API_VERSION.split('/');
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    // Deleting the CRD would delete every ReservedIP, so it survives an uninstall.
    metadata: { name: `${plural}.${group}`, annotations: { 'helm.sh/resource-policy': 'keep' } },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), shortNames: ['rip'] },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: COLUMNS,
          schema: { openAPIV3Schema: reservedIPSchema },
        },
      ],
    },
  };
  return `# Generated from src/api/schema.ts by \`npm run generate\`.\n${stringify(crd, { lineWidth: 0, aliasDuplicateObjects: false })}`;
}
