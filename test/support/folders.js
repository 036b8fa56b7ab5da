import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** Gives a function that makes a folder of these files, by their paths. The folders go when the file's tests end. */
export function scratchFolders() {
  const scratch = mkdtempSync(join(tmpdir(), 'files-'));
  afterAll(() => rmSync(scratch, { recursive: true }));
  return (files) => {
    const folder = mkdtempSync(join(scratch, 'folder-'));
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), content);
    }
    return folder;
  };
}
