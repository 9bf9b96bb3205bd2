import editDistance from "damerau-levenshtein";

function fold(word: string): string {
  return word.toLowerCase().replace(/[-_\s]/g, "");
}

/** The candidate of which `word` is most likely a misspelling. Case, dashes and underscores cost nothing. */
export function nearMiss(word: string, candidates: readonly string[]): string | undefined {
  if (candidates.includes(word)) return word;
  const folded = fold(word);
  let best: { candidate: string; distance: number } | undefined;
  for (const candidate of candidates) {
    const target = fold(candidate);
    const allowed = Math.min(3, Math.max(1, Math.floor(target.length / 3)));
    if (Math.abs(target.length - folded.length) > allowed) continue;
    const distance = editDistance(folded, target).steps;
    if (distance <= allowed && distance < (best?.distance ?? Infinity)) best = { candidate, distance };
  }
  return best?.candidate;
}

/** A near miss, or else the one candidate that `word` shortens or lengthens, as `nodeName` does `node`. */
export function suggest(word: string, candidates: readonly string[]): string | undefined {
  const folded = fold(word);
  const related = candidates.filter((candidate) => {
    const target = fold(candidate);
    return Math.min(target.length, folded.length) >= 4 && (target.includes(folded) || folded.startsWith(target));
  });
  return nearMiss(word, candidates) ?? (related.length === 1 ? related[0] : undefined);
}

/** Such as `a, b or c`. */
export function listOf(words: readonly string[], conjunction: "and" | "or"): string {
  return words.length < 2 ? words.join("") : `${words.slice(0, -1).join(", ")} ${conjunction} ${words.at(-1)}`;
}
