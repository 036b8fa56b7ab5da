import { z } from 'zod';
import {
  anyObject,
  azureClassSchema,
  azureConfigSchema,
  azureValuesSchema,
  chartValuesSchema,
  metallbClassSchema,
  metallbSettingsSchema,
  providerSchema,
} from '../../src/config/schema.ts';
import { jsonSchemaOf, type JSONSchema } from './json-schema.ts';

export function valuesSchema(): JSONSchema {
  const { installation, classes, environment, ...configuration } = azureConfigSchema.shape;
  const values = chartValuesSchema.extend({
    ...configuration,
    provider: providerSchema,
    // The templates require it, since they can say what it is for.
    environment: environment.optional(),
    azure: azureValuesSchema.optional(),
    metallb: metallbSettingsSchema.optional(),
    classes: z.record(classes.keyType, anyObject),
  });
  const demanding = (classSchema: z.ZodType, otherProvider: string): JSONSchema => ({
    properties: {
      classes: { additionalProperties: jsonSchemaOf(classSchema) },
      [otherProvider]: { additionalProperties: false },
    },
  });
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    ...jsonSchemaOf(values),
    if: { properties: { provider: { const: 'metallb' } }, required: ['provider'] },
    then: { ...demanding(metallbClassSchema, 'azure'), not: { required: ['environment'] } },
    else: demanding(azureClassSchema, 'metallb'),
  };
}
