import { deletePartCommand } from '../../../../src/azure/arm/errors.ts';
import { howToRescue } from '../../../../src/commands/shared/rescue.ts';

const NETWORK = '/subscriptions/sub/resourceGroups/MC_blue/providers/Microsoft.Network';

test('a frontend is deleted by its names, since that command takes no --ids', () => {
  expect(deletePartCommand(`${NETWORK}/loadBalancers/kubernetes/frontendIPConfigurations/a1`)).toBe(
    'az network lb frontend-ip delete -g MC_blue --lb-name kubernetes -n a1 --subscription sub',
  );
});

test("a move names the subscription, or az would take the destination from the person's default one", () => {
  const id = `${NETWORK}/publicIPAddresses/web`;
  expect(howToRescue({ id, name: 'web' }, 'my-ips')).toContain(
    `az resource move --ids ${id} --destination-group my-ips --subscription sub`,
  );
});
