import manifest from '../../package.json' with { type: 'json' };

export const API_GROUP = 'reservedip.io';
export const API_VERSION = `${API_GROUP}/v1alpha1`;

/** On a Service: the ReservedIPs that it claims, separated by commas. */
export const CLAIM = `${API_GROUP}/name`;
/** On a Service: the last decision about it. */
export const MARKER = `${API_GROUP}/binding`;
/** On a Service: the addresses that its owner agrees to lose. */
export const CONSENT = `${API_GROUP}/replace-address`;
/** On a Service: changed only to make the load balancer's controller try again. */
export const PROMPTED_AT = `${API_GROUP}/prompted-at`;
/** On a Service: the frontend of another Service that it was last seen to rely on. */
export const SHARED_FRONTEND = `${API_GROUP}/shared-frontend`;
/** On a held Service: what its owner wrote in the fields that the hold took over. */
export const SET_ASIDE = `${API_GROUP}/set-aside`;
/** On a Service: the address that the webhook has pinned it to, until its ReservedIP is ready. */
export const PINNED = `${API_GROUP}/pinned`;
/** On a Service: what a handover must put back. */
export const HANDOVER = `${API_GROUP}/handover`;
/** On a Service: left by an unfinished `adopt` of an earlier release. It asks for nothing, and `adopt` removes it. */
export const OLD_ADOPTION = `${API_GROUP}/adoption`;
/** On a Service, an Ingress or a Gateway: the Service for whose sake a command set external-dns's target, and that target. */
export const DNS_PIN = `${API_GROUP}/dns-pin`;
/** Any other annotation of ours on a Service is a mistake. */
export const SERVICE_ANNOTATIONS = [
  CLAIM,
  MARKER,
  CONSENT,
  PROMPTED_AT,
  SHARED_FRONTEND,
  SET_ASIDE,
  PINNED,
  HANDOVER,
  DNS_PIN,
  OLD_ADOPTION,
];
/** On a Service: the MetalLB pool that admits it. */
export const POOL_LABEL = `${API_GROUP}/pool`;
export const SERVICE_LABELS = [POOL_LABEL];
/** The type of our condition in a Service's status. */
export const SERVICE_CONDITION = `${API_GROUP}/Bound`;

/** On a ReservedIP: a copy of `status.address`, because a restore drops the status. */
export const ADDRESS = `${API_GROUP}/address`;
/** On a ReservedIP: any change forces a fresh read from the provider. */
export const RECONCILE_AT = `${API_GROUP}/reconcile-at`;
export const FINALIZER = `${API_GROUP}/release`;

/** On the operator's Lease: why the leader cannot sign in to its cloud, as JSON. */
export const SIGN_IN_FAULT = `${API_GROUP}/sign-in-fault`;

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
export const PROGRAM = 'reserved-ip';
export const VERSION = manifest.version;
/** The API server takes what precedes the slash as the name of the field manager. */
export const USER_AGENT = `${PROGRAM}/${VERSION}`;

/** An admission review holds two objects, and the API server accepts at most 3 MiB for each. */
export const MAX_REVIEW_BYTES = 8 * 1024 * 1024;
/** Parsing takes memory for each value, however short. A Service of 20,000 ports and its old version have fewer. */
export const MAX_REVIEW_VALUES = 500_000;
/** Of a Service that is matched against `allowedServices`. */
export const MAX_LABELS = 50;
export const MAX_LABEL_CHARACTERS = 2048;
export const MAX_SELECTOR_CHARACTERS = 2048;
export const MAX_TAG_CHARACTERS = 4096;
/** Room for two of the longest names. */
export const MAX_CLAIM_LENGTH = 160;
/** Each is also an Event. */
export const MAX_WARNINGS_PER_SERVICE = 20;
/** One for each IP family. */
export const MAX_CLAIMS_PER_SERVICE = 2;
export const MAX_NAMED_SERVICES = 50;
export const MAX_SERVICES_IN_STATUS = 50;
/** Azure allows 50 tags. These two and our own five fit in that. */
export const MAX_RESERVATION_TAGS = 30;
export const MAX_CLASS_TAGS = 15;
export const MAX_MESSAGE_LENGTH = 1024;
