import { configOf } from "../config-options.ts";
import type { MoveClaimOptions } from "./grammar.ts";

export async function runMoveClaim(claim: string, options: MoveClaimOptions, signal: AbortSignal): Promise<void> {
  await configOf(options, signal);
  throw new Error(`this version cannot move the claim ${claim} yet`);
}
