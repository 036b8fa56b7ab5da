import { command } from '../../../findings/shell.ts';
import { groupIn, lastSegment, subscriptionIn } from './ids.ts';

export const CHECK_THE_ROUTE = 'If this lasts, check DNS, the firewall, and any proxy and its CA.';

export function setupCommand(group = 'GROUP', ...flags: string[]): string {
  return command('reserved-ip', 'setup', '--cluster', 'CLUSTER_ID', '--resource-group', group, ...flags);
}

/** Most az commands act in the default subscription, even when they are given an id from another. */
export function azCommandOn(id: string, ...words: string[]): string {
  return command('az', ...words, '--subscription', subscriptionIn(id) ?? 'SUBSCRIPTION_ID');
}

/** This command takes no --ids. */
export function deleteFrontendCommand(id: string): string {
  const loadBalancer = lastSegment(id.replace(/\/frontendIPConfigurations\/.*/i, ''));
  const frontend = ['-g', groupIn(id) ?? '', '--lb-name', loadBalancer, '-n', lastSegment(id)];
  return azCommandOn(id, 'network', 'lb', 'frontend-ip', 'delete', ...frontend);
}

export const FIND_WHAT_UNDOES_IT =
  "The group's activity log names the policy or tool that undoes it. Exempt the resource from that, or stop asking for what it undoes.";
