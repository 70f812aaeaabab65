/** The fields that hold JSON. They stay text, since parsing them would round their large numbers. */

const STRING = /"(?:[^"\\]|\\.)*"/g;
const STRING_OR_KEY = /("(?:[^"\\]|\\.)*")(\s*:)?/g;

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Changes the string values, and leaves keys and everything else as they are written. */
export function withStrings(json: string, change: (text: string) => string): string {
  return json.replace(STRING_OR_KEY, (whole, string: string, colon?: string) => {
    const text = parsed(string);
    return colon || typeof text !== "string" || change(text) === text ? whole : JSON.stringify(change(text));
  });
}

/** Indented, unless that would change more than the spaces. */
export function indented(json: string): string {
  const pretty = JSON.stringify(parsed(json), null, 2) ?? json;
  const outline = (text: string) => text.replace(STRING, '""').replace(/\s/g, "");
  return outline(pretty) === outline(json) ? pretty : json;
}

/** A `when` as JSON. As in YAML, a word such as `no` needs no quotes. */
export function whenFrom(typed: string): string {
  const text = typed.trim();
  return !text || /^["[{]/.test(text) || parsed(text) !== undefined ? text : JSON.stringify(text);
}

export function whenAsTyped(json: string): string {
  const value = parsed(json);
  return typeof value === "string" && parsed(whenFrom(value)) === value ? value : json;
}
