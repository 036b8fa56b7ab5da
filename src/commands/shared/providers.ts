import type { Config } from '../../config/schema.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { AdoptContext, AdoptPlan, AdoptRequest } from '../adopt/adoption.ts';
import type { ChecksContext, ProviderChecks } from '../doctor/evidence.ts';
import type { Holders, Parties } from '../handover/holder.ts';
import type { Forecast, ForecastRequest } from '../plan/new-cluster.ts';
import type { Inventory, InventoryContext } from './inventory.ts';

/** The parts of one provider. Each is imported when it is needed, which keeps the rest out of memory. */
interface Registration<ItsConfig> {
  inventory(config: ItsConfig, context: InventoryContext): Promise<Inventory>;
  adoption(config: ItsConfig, request: AdoptRequest, context: AdoptContext): Promise<AdoptPlan>;
  forecast(config: ItsConfig, request: ForecastRequest): Promise<Forecast>;
  /** Undefined unless the cluster is this provider's, which `doctor` must tell with no configuration. */
  checks(context: ChecksContext): Promise<ProviderChecks | undefined>;
  /** Absent where clusters share no addresses. */
  holders?(parties: Parties, clock: Clock): Promise<Holders>;
}

const PROVIDERS: { [Name in Config['provider']]: Registration<Extract<Config, { provider: Name }>> } = {
  azure: {
    inventory: async (...args) => (await import('./inventory.ts')).openAzureInventory(...args),
    adoption: async (...args) => (await import('../adopt/adopt.ts')).planAzureAdoption(...args),
    forecast: async (...args) => (await import('../plan/azure.ts')).forecastAzure(...args),
    checks: async (context) => (await import('../doctor/azure.ts')).loadAzureChecks(context),
    holders: async (...args) => (await import('../handover/holder.ts')).AzureHolders.between(...args),
  },
  metallb: {
    inventory: async (...args) => (await import('./metallb-inventory.ts')).openMetalLBInventory(...args),
    adoption: async (_, request) => (await import('../adopt/adopt.ts')).planMetalLBAdoption(request),
    forecast: async (...args) => (await import('../plan/metallb.ts')).forecastMetalLB(...args),
    checks: async (context) => (await import('../doctor/metallb.ts')).loadMetalLBChecks(context),
  },
};

function registrationOf(config: Config): Registration<Config> {
  return PROVIDERS[config.provider];
}

export function openInventory(config: Config, context: InventoryContext): Promise<Inventory> {
  return registrationOf(config).inventory(config, context);
}

export function planAdoption(config: Config, request: AdoptRequest, context: AdoptContext): Promise<AdoptPlan> {
  return registrationOf(config).adoption(config, request, context);
}

export function forecast(config: Config, request: ForecastRequest): Promise<Forecast> {
  return registrationOf(config).forecast(config, request);
}

/** Those of the first provider that knows the cluster for its own. */
export async function loadChecks(context: ChecksContext): Promise<ProviderChecks | undefined> {
  for (const registration of Object.values(PROVIDERS)) {
    const checks = await registration.checks(context);
    if (checks) return checks;
  }
  return undefined;
}

export function openHolders(parties: Parties, clock: Clock): Promise<Holders> {
  const { target } = parties;
  const holders = registrationOf(target.config).holders?.(parties, clock);
  if (holders) return holders;
  throw new Error(`Only clusters on Azure can hand an address over, and ${target.kube.connection.context} is not one.`);
}
