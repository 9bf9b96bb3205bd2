/** More than Linux lets a process start with. It stops references that double a value again and again. */
export const maxExpandedLength = 4 * 1024 * 1024;

export class ExpansionError extends Error {
  constructor() {
    super("The environment and arguments expand to more than 4 MiB.");
  }
}

/** Replaces `$(NAME)` where the name is known, and `$$` by `$`. Everything else stays, and nothing is scanned twice. */
export function expand(text: string, lookup: (name: string) => string | undefined): string {
  // No reference can begin after the last ")"; looking for one there would take quadratic time.
  const end = text.lastIndexOf(")") + 1;
  let length = text.length;
  const head = text.slice(0, end).replace(/\$(?:\$|\(([^)]*)\))/g, (match, name: string | undefined) => {
    const value = name === undefined ? "$" : (lookup(name) ?? match);
    length += value.length - match.length;
    if (length > maxExpandedLength) throw new ExpansionError();
    return value;
  });
  return head + text.slice(end).replaceAll("$$", () => "$");
}
