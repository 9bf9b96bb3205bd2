import { execFile } from "node:child_process";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import type { CertificateRequest, KeyPair } from "./certificates.ts";

/** A certificate that signs itself, from a process of its own: the library would keep 20 MiB in ours for good. */
export async function issueApart(request: Omit<CertificateRequest, "issuer">): Promise<KeyPair> {
  const program = createRequire(import.meta.url).resolve("#issuer-bundle");
  const { stdout } = await promisify(execFile)(process.execPath, [program, JSON.stringify(request)], {
    timeout: 120_000,
  });
  return JSON.parse(stdout) as KeyPair;
}
