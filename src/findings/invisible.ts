/**
 * Characters that show nothing of themselves, and may reorder, hide or break the text around them: controls beyond
 * those that JSON and YAML escape anyway, direction marks, other format characters, and line and paragraph separators.
 */
const INVISIBLE = /[\x7f-\x9f\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

export function hasInvisible(text: string): boolean {
  return text.search(INVISIBLE) >= 0;
}

/** Writes each as `\u202e` or `\U000e0001`, which is also how a double-quoted YAML string has it. */
export function escapeInvisible(text: string): string {
  return text.replace(INVISIBLE, (character) => {
    const code = character.codePointAt(0)!;
    return code > 0xffff ? `\\U${code.toString(16).padStart(8, '0')}` : escapeCodeUnit(character);
  });
}

/** JSON text that parses to the same value, and is safe to show. */
export function escapeInvisibleInJSON(json: string): string {
  return json.replace(INVISIBLE, (character) => character.split('').map(escapeCodeUnit).join(''));
}

function escapeCodeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
