import { InvalidArgumentError } from "commander";

/** What `farlet dev --with` can start beside the control plane. */
export const extras = ["slurm"] as const;

export type Extra = (typeof extras)[number];

/** Reads one comma-separated list, and adds it to those before it. */
export function parseExtras(list: string, earlier: Extra[] = []): Extra[] {
  const named = list.split(",").map((word) => {
    const extra = extras.find((name) => name === word.trim());
    if (extra) return extra;
    throw new InvalidArgumentError(`There is no ${JSON.stringify(word)}: choose from ${extras.join(", ")}.`);
  });
  return [...new Set([...earlier, ...named])];
}
