/** Azure cannot reserve a private address, so every message about one leads to the same place. */
export const SEE_THE_MANUAL = 'See "Private addresses" in docs/services.md.';

export const USE_A_DEDICATED_SUBNET = `Use a subnet that holds only load balancer addresses, and pin every address in it. ${SEE_THE_MANUAL}`;
