/** Undefined for text that is no JSON. The parser's own error would quote the text, which may be a secret. */
export function parseJson(text = ""): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
