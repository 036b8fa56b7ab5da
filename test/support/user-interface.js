/** A person who agrees to everything. `interrupt` is their Ctrl-C, and `lines` is what they were told. */
export function recordingUI() {
  const controller = new AbortController();
  const lines = [];
  const record = (line) => void lines.push(line);
  return {
    lines,
    interrupt: (reason) => controller.abort(reason),
    signal: controller.signal,
    say: record,
    warn: record,
    confirm: async () => {},
    progress: () => ({ update: record, end: () => {} }),
    defer: () => () => {},
  };
}
