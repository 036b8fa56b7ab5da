import { IP_NAME_PATTERN } from '../api/azure-schema.ts';
import { specSchema } from '../api/reserved-ip-schema.ts';
import type { ReservedIPSpec } from '../api/reserved-ip.ts';
import { checkFlag, withAzureFlags, type AzureFlags } from '../config/overrides.ts';
import { azureClassSchema, type AzureConfig } from '../config/schema.ts';
import { printable } from '../findings/finding.ts';
import { reserveIP } from '../providers/azure/reserve/reserve.ts';
import { systemClock as clock } from '../runtime/clock.ts';
import { ownerFrom } from './owner.ts';
import { printManifests, type Format } from './output.ts';
import { terminalUI } from './terminal.ts';

export interface ReserveOptions extends AzureFlags {
  outbound?: boolean;
  sku?: 'Standard' | 'StandardV2';
  family: ReservedIPSpec['ipFamily'];
  location?: string;
  class: string;
  name?: string;
  tag?: Record<string, string>;
  timeout: number;
  output: Format;
}

export async function reserve(owner: string, options: ReserveOptions): Promise<void> {
  const reservation = { metadata: ownerFrom(owner, 'The ReservedIP'), spec: specFrom(options) };
  const config = withAzureFlags(undefined, options) as AzureConfig;
  const { error } = azureClassSchema.shape.tags.safeParse(options.tag);
  if (error) throw new Error(`--tag is not valid: ${error.issues[0]!.message}.`);
  config.classes.default!.tags = options.tag;

  const ui = terminalUI();
  const waiting = { clock, ui, timeoutMs: options.timeout * 1000 };
  const { manifest, settings } = await reserveIP({ reservation, config, location: options.location }, waiting);
  printManifests([manifest], options.output);
  if (settings.length === 0) return;
  if (options.output === 'json') ui.say(settings.join('\n'));
  else console.log(['', ...settings.map((line) => `# ${printable(line)}`.trimEnd())].join('\n'));
}

function specFrom({ outbound, sku, family, class: className, name }: ReserveOptions): ReservedIPSpec {
  if (sku === 'StandardV2' && !outbound) {
    throw new Error('No Service can use a StandardV2 IP. If it is for a NAT gateway, add --outbound.');
  }
  if (name !== undefined && !IP_NAME_PATTERN.test(name)) {
    throw new Error('--name must be at most 80 letters, digits and _ . - and start with a letter or a digit.');
  }
  checkFlag('--class', className, specSchema.shape.className);
  return { className, ipFamily: family, reclaimPolicy: 'Retain', ...(outbound && { outbound }), azure: { name, sku } };
}
