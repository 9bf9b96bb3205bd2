import { createHash } from "node:crypto";

/** As in Subresource Integrity, one hash of the strongest algorithm must match. Unlike there, nonsense is refused. */
export function checkIntegrity(content: Uint8Array, integrity: string): void {
  const hashes = integrity.trim().split(/\s+/);
  if (!hashes.every((hash) => /^sha(256|384|512)-[A-Za-z0-9+/]+={0,2}$/.test(hash))) {
    throw new Error("integrity must be sha256-, sha384- or sha512- and a hash in base64");
  }
  const algorithm = hashes.reduce((a, b) => (a > b ? a : b)).slice(0, "sha256".length);
  const actual = `${algorithm}-${createHash(algorithm).update(content).digest("base64")}`;
  if (!hashes.includes(actual)) throw new Error(`integrity does not match: the content has ${actual}`);
}
