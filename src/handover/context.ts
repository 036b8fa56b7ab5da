import type { Holders } from '../provider-api/custody.ts';
import type { WaitOptions } from '../steps/waiting.ts';
import type { Cluster } from './cluster.ts';

export interface HandoverContext extends WaitOptions {
  /** Absent when the holder is gone, or cannot answer. */
  source?: Cluster;
  target: Cluster;
  holders: Holders;
  /** How many addresses may be down at once. */
  parallel: number;
  /** Hears how each address has ended up. */
  report: (outcome: string) => void;
}
