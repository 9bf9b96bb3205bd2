/** Tells whether a tree has lost a file, as to a purge, without looking at each one. */

import { lstatSync } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { ignoringErrors } from "../../data/errors.ts";
import { within } from "./layer-plan.ts";

/** Each folder with its time of change. Removing a file changes that, and no cleaner can set it back. */
export type Seal = [path: string, ctimeMs: number][];

export async function sealOf(tree: string, path = ".", seal: Seal = []): Promise<Seal> {
  const stats = await lstat(within(tree, path)).catch(() => undefined);
  if (stats) seal.push([path, stats.ctimeMs]);
  // Some are closed to the account.
  const entries = await readdir(within(tree, path), { withFileTypes: true, encoding: "latin1" }).catch(() => []);
  for (const entry of entries) if (entry.isDirectory()) await sealOf(tree, `${path}/${entry.name}`, seal);
  return seal;
}

export function isUnbroken(tree: string, seal: Seal): boolean {
  return seal.every(([path, ctimeMs]) => ignoringErrors(() => lstatSync(within(tree, path)).ctimeMs) === ctimeMs);
}
