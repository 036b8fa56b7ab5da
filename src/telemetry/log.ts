import { pino } from 'pino';
import { messageOf } from '../findings/finding.ts';
import { escapeInvisibleInJSON } from '../findings/invisible.ts';

/** JSON lines on stdout. Silent until the operator sets a level, so that commands can share its code. */
export const log = pino({
  level: 'silent',
  base: undefined,
  timestamp: pino.stdTimeFunctions.isoTime,
  formatters: { level: (level) => ({ level }) },
  // Only the message: the errors of HTTP clients carry their request, with its token.
  serializers: { error: messageOf },
  hooks: { streamWrite: escapeInvisibleInJSON },
});
