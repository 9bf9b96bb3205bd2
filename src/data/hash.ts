import { createHash } from "node:crypto";

export function shortHash(text: string | Uint8Array, length = 8): string {
  return createHash("sha256").update(text).digest("hex").slice(0, length);
}
