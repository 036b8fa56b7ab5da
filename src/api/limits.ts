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
export const MAX_SERVICES_IN_STATUS = 50;
/** Azure allows 50 tags. These two and our own five fit in that. */
export const MAX_RESERVATION_TAGS = 30;
export const MAX_CLASS_TAGS = 15;
export const MAX_MESSAGE_LENGTH = 1024;
