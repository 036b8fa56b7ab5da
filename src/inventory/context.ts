import type { Config } from '../config/schema.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Inventory } from '../provider-api/inventory.ts';
import type { Clock } from '../runtime/clock.ts';
import type { UserInterface } from '../steps/user-interface.ts';

/** What `list`, `import` and `release` work with. */
export interface InventoryCommandContext {
  inventory: Inventory;
  config: Config;
  /** Without the flags. Absent when the chart is not installed. */
  installed?: Config;
  /** Absent when flags stand in for a cluster. */
  kube?: KubeClient;
  ui: UserInterface;
  clock: Clock;
}
