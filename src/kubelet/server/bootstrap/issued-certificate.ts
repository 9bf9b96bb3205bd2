import { createHash } from "node:crypto";
import type { KeyPair } from "../../../pki/certificates.ts";
import { certificateFor } from "../serving-certificate.ts";

export interface IssuedCertificate {
  pair: KeyPair;
  renewAtMs: number;
  expiresAtMs: number;
}

/** Throws unless the pair is whole and names the address. */
export function readIssued({ cert, key }: KeyPair, address: string): IssuedCertificate {
  const { validFrom, validTo, raw } = certificateFor({ cert, key }, address);
  const [startMs, expiresAtMs] = [Date.parse(validFrom), Date.parse(validTo)];
  // From 70 to 90%, so that replicas do not all ask at once. Drawn from the certificate, it outlasts a restart.
  const share = 0.7 + 0.2 * (createHash("sha256").update(raw).digest().readUInt32BE() / 2 ** 32);
  return { pair: { cert, key }, renewAtMs: startMs + share * (expiresAtMs - startMs), expiresAtMs };
}
