import { InvalidArgumentError } from "commander";

/** What `farlet dev --with` can start beside the control plane. */
export const extras = ["slurm", "cluster"] as const;

export type ExtraName = (typeof extras)[number];

/** Reads one comma-separated list, and adds it to those before it. */
export function parseExtras(list: string, earlier: ExtraName[] = []): ExtraName[] {
  const named = list.split(",").map((word) => {
    const extra = extras.find((name) => name === word.trim());
    if (extra) return extra;
    throw new InvalidArgumentError(`There is no ${JSON.stringify(word)}: choose from ${extras.join(", ")}.`);
  });
  return [...new Set([...earlier, ...named])];
}
