import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { ignoringErrors } from "../../../data/errors.ts";

export function handles(pid: number, signal: NodeJS.Signals): boolean {
  const status = ignoringErrors(() => readFileSync(`/proc/${pid}/status`, "latin1")) ?? "";
  const [, mask = "0"] = /^SigCgt:\s*(\w+)/m.exec(status) ?? [];
  return ((BigInt(`0x${mask}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}
