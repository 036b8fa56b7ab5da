// Reads --values: the chart's values, in a file of their own or inside the HelmRelease or Application that installs it.
import { z } from 'zod';
import { PROGRAM } from '../../api/names.ts';
import { checkConfig } from '../../config/load.ts';
import {
  azureSettingsSchema,
  azureValuesSchema,
  chartValuesSchema,
  type Config,
  configSchemas,
} from '../../config/schema.ts';
import { checked, faultAt, isMapping, type Located, parseDocuments, readSource, type Source } from './documents.ts';

type Values = Record<string, unknown>;

const CHART_ONLY = Object.keys(chartValuesSchema.shape);
const CHART_ONLY_IN_AZURE = Object.keys(azureValuesSchema.shape).filter((key) => !(key in azureSettingsSchema.shape));

export async function readValues(paths: string[]): Promise<Config> {
  return configFromValues(await Promise.all(paths.map(readSource)));
}

/** The configuration that the chart would render from these files, of which the later ones win. */
export function configFromValues(sources: Source[]): Config {
  const layers = sources.flatMap((source) => layersIn(source, sources.length > 1));
  const values = without(layers.reduce(merged, {}), CHART_ONLY);
  if (isMapping(values.azure)) values.azure = without(values.azure, CHART_ONLY_IN_AZURE);
  // The chart's defaults have an empty section for each provider.
  const unused = Object.keys(configSchemas).filter((name) => isEmpty(values[name]));
  return checkConfig(without(values, unused), sources.map(({ name }) => name).join(' with '));
}

function layersIn(source: Source, hasOtherFiles: boolean): Values[] {
  const documents = parseDocuments(source);
  if (!documents.some(({ value }) => isMapping(value) && 'kind' in value)) return documents.map(asValues);

  const all = documents.flatMap(releasesIn);
  const ours = all.filter(({ names }) => names.some((name) => name?.includes(PROGRAM)));
  if (ours.length !== 1) {
    const count = ours.length === 0 ? 'no' : 'more than one';
    throw new Error(`${source.name} has ${count} HelmRelease or Application of the chart ${PROGRAM}.`);
  }
  const [{ values, elsewhere }] = ours as [Release];
  if (!elsewhere || hasOtherFiles) return values;
  throw new Error(`${elsewhere}: these values were not read. Put them in a file, and give that with --values too.`);
}

function asValues(document: Located): Values {
  if (isMapping(document.value)) return document.value;
  throw new Error(faultAt(document, [], "must be a map of the chart's values"));
}

interface Release {
  /** Those that may say which chart it installs. */
  names: (string | undefined)[];
  values: Values[];
  /** The place of a field that takes further values from outside this file. */
  elsewhere?: string;
}

const text = z.string().optional();
const values = z.record(z.string(), z.unknown()).nullish();
const list = z.array(z.unknown()).nullish();

const helmRelease = z.object({
  metadata: z.object({ name: text }),
  spec: z.object({
    chart: z.object({ spec: z.object({ chart: text }) }).optional(),
    chartRef: z.object({ name: text }).optional(),
    values,
    valuesFrom: list,
  }),
});

const argoSource = z.object({
  chart: text,
  path: text,
  helm: z.object({ values: text, valuesObject: values, valueFiles: list, parameters: list }).nullish(),
});
const application = z.object({
  spec: z.object({ source: argoSource.optional(), sources: z.array(argoSource).optional() }),
});

function releasesIn(document: Located): Release[] {
  const kind = isMapping(document.value) && document.value.kind;
  if (kind === 'HelmRelease') {
    const { metadata, spec } = checked(document, helmRelease);
    const names = [metadata.name, spec.chart?.spec.chart, spec.chartRef?.name];
    const elsewhere = spec.valuesFrom?.length ? document.placeOf(['spec', 'valuesFrom']) : undefined;
    return [{ names, values: [spec.values ?? {}], elsewhere }];
  }
  if (kind !== 'Application') return [];
  const { source, sources = source ? [source] : [] } = checked(document, application).spec;
  return sources.flatMap(({ chart, path, helm }, index) => {
    if (!helm) return [];
    const placeOf = (field: string): string =>
      document.placeOf(['spec', ...(source ? ['source'] : ['sources', index]), 'helm', field]);
    const outside = (['valueFiles', 'parameters'] as const).find((field) => helm[field]?.length);
    // Argo CD reads the text only if there is no object.
    const values = helm.valuesObject
      ? [helm.valuesObject]
      : parseDocuments({ name: placeOf('values'), text: helm.values ?? '' }).map(asValues);
    return { names: [chart, path], values, elsewhere: outside && placeOf(outside) };
  });
}

/** As Helm does it: maps are merged, anything else is replaced, and null removes a key. */
function merged(base: Values, layer: Values): Values {
  const result = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(layer)) {
    const before = result.get(key);
    if (value === null) result.delete(key);
    else result.set(key, isMapping(value) ? merged(isMapping(before) ? before : {}, value) : value);
  }
  return Object.fromEntries(result);
}

function without(values: Values, keys: string[]): Values {
  return Object.fromEntries(Object.entries(values).filter(([key]) => !keys.includes(key)));
}

function isEmpty(value: unknown): boolean {
  return isMapping(value) && Object.keys(value).length === 0;
}
