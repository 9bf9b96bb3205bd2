import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { readTextIfPresent } from "./files.ts";

/** Where Go looks on Linux. Of the bundles it takes the first that it can read. */
const bundles = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/pki/tls/cacert.pem",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const folders = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

/** As for Go, a file that cannot be read adds nothing. */
async function certificatesIn(file: string): Promise<string[]> {
  const text = await readTextIfPresent(file, "certificate authority").catch(() => undefined);
  return text?.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
}

/** Whom a kubeconfig that names no authority trusts: those that kubectl would, and those that Node.js would. */
export async function systemAuthorities(env: NodeJS.ProcessEnv = process.env): Promise<string[]> {
  const found: string[][] = [];
  for (const bundle of env["SSL_CERT_FILE"] ? [env["SSL_CERT_FILE"]] : bundles) {
    const certificates = await certificatesIn(bundle);
    found.push(certificates);
    if (certificates.length > 0) break;
  }
  for (const folder of env["SSL_CERT_DIR"] ? env["SSL_CERT_DIR"].split(":") : folders) {
    for (const name of await readdir(folder).catch(() => [])) found.push(await certificatesIn(join(folder, name)));
  }
  if (env["NODE_EXTRA_CA_CERTS"]) found.push(await certificatesIn(env["NODE_EXTRA_CA_CERTS"]));
  return [...new Set([...rootCertificates, ...found.flat()])];
}
