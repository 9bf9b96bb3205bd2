import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { isOutOfRoom, readReplaceable, writeFileAtomic } from "../../host/files.ts";
import { type KeyPair, namesHost } from "../../pki/certificates.ts";
import { issueApart } from "../../pki/issue-apart.ts";

/** Gives the pair to serve now. It is asked at start and then every few seconds; after a throw the last pair stays. */
export type CertificateSource = () => Promise<KeyPair>;

interface CertificateFile extends KeyPair {
  version: 1;
}

const lifetimeDays = 365;
const renewBeforeMs = 30 * 24 * 3600 * 1000;

export async function readPem(path: string): Promise<string> {
  return (await readFile(path, "utf8")).replace(/^\uFEFF/, "");
}

export function certificateFromFiles(certFile: string, keyFile: string): CertificateSource {
  return async () => {
    try {
      const pair = { cert: await readPem(certFile), key: await readPem(keyFile) };
      certificateOf(pair);
      return pair;
    } catch (error) {
      throw new Error(`cannot serve the certificate ${certFile} with the key ${keyFile}: ${messageOf(error)}`, {
        cause: error,
      });
    }
  };
}

/** A certificate that is kept in the state folder for as long as it names the address and is not near its end. */
export function selfSignedCertificate(stateDir: string, address: string, now = Date.now): CertificateSource {
  const path = join(stateDir, "kubelet-certificate.json");
  let kept: KeyPair | undefined = readReplaceable<CertificateFile>(path, 1);
  return async () => {
    if (kept && serves(kept, address, now())) return { cert: kept.cert, key: kept.key };
    const made = await issueApart({
      commonName: "farlet",
      hosts: [address],
      usage: "server",
      days: lifetimeDays,
    });
    try {
      writeFileAtomic(path, `${JSON.stringify({ version: 1, ...made } satisfies CertificateFile)}\n`);
    } catch (error) {
      // The next start then makes another.
      if (!isOutOfRoom(error)) throw error;
    }
    kept = made;
    return made;
  };
}

function certificateOf({ cert, key }: KeyPair): X509Certificate {
  const certificate = new X509Certificate(cert);
  if (!certificate.checkPrivateKey(createPrivateKey(key))) throw new Error("the key is not the certificate's");
  return certificate;
}

/** Throws unless the pair is whole and names the address. */
export function certificateFor(pair: KeyPair, address: string): X509Certificate {
  const certificate = certificateOf(pair);
  if (!namesHost(pair.cert, address)) throw new Error(`the certificate does not name ${address}`);
  return certificate;
}

function serves(pair: KeyPair, address: string, nowMs: number): boolean {
  const certificate = ignoringErrors(() => certificateFor(pair, address));
  return certificate !== undefined && Date.parse(certificate.validTo) - nowMs > renewBeforeMs;
}
