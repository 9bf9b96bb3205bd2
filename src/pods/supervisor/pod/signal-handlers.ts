import { constants } from "node:os";
import { ignoringErrors } from "../../../data/errors.ts";
import { statusOf } from "../../../host/process-identity.ts";

export function handles(pid: number, signal: NodeJS.Signals): boolean {
  const mask = ignoringErrors(() => statusOf(pid)("SigCgt")) ?? "0";
  return ((BigInt(`0x${mask}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}
