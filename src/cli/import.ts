import { importAddress } from '../inventory/import.ts';
import { inventoryContext, type InstallationOptions } from './installation.ts';
import { printData, printManifests, type Format } from './output.ts';
import { ownerFrom } from './owner.ts';

export interface ImportOptions extends InstallationOptions {
  as: string;
  class?: string;
  settle: number;
  timeout: number;
  yes?: boolean;
  output: Format;
}

export async function runImport(reference: string, options: ImportOptions): Promise<void> {
  const request = {
    reference,
    owner: ownerFrom(options.as, '--as'),
    className: options.class,
    settleMs: options.settle * 1000,
    timeoutMs: options.timeout * 1000,
  };
  const manifest = await importAddress(request, await inventoryContext(options));
  if (options.output === 'json') printData(manifest, 'json');
  else printManifests([manifest], 'yaml');
}
