import { importAddress } from '../inventory/import.ts';
import { inventoryContext, type InstallationOptions } from './installation.ts';
import { printData, printManifests, type Format } from './output.ts';

export interface ImportOptions extends InstallationOptions {
  as: string;
  class?: string;
  settle: number;
  timeout: number;
  yes?: boolean;
  output: Format;
}

const OWNER = /^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)\/([a-z0-9](?:[a-z0-9.-]{0,61}[a-z0-9])?)$/;

export async function runImport(reference: string, options: ImportOptions): Promise<void> {
  const [, namespace, name] = OWNER.exec(options.as) ?? [];
  if (!namespace || !name) throw new Error('--as must be NAMESPACE/NAME in lower case, such as shop/web.');
  const request = {
    reference,
    owner: { namespace, name },
    className: options.class,
    settleMs: options.settle * 1000,
    timeoutMs: options.timeout * 1000,
  };
  const manifest = await importAddress(request, await inventoryContext(options));
  if (options.output === 'json') printData(manifest, 'json');
  else printManifests([manifest], 'yaml');
}
