const ENCODING_BY_FIRST_BYTE: Partial<Record<number, string>> = { 0xff: 'utf-16le', 0xfe: 'utf-16be' };

/** Reads a file's bytes as kubectl does. Windows PowerShell's `>` writes UTF-16, with a byte order mark. Throws on other text. */
export function decodeText(bytes: Uint8Array): string {
  return new TextDecoder(ENCODING_BY_FIRST_BYTE[bytes[0] ?? 0] ?? 'utf-8', { fatal: true }).decode(bytes);
}
