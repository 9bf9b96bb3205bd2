import type { Taint, Toleration } from "./types.ts";

export function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  const isMeant = (!effect || effect === taint.effect) && (!key || key === taint.key);
  return isMeant && (operator === "Exists" || value === (taint.value ?? ""));
}
