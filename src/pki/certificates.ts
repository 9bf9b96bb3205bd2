import { createPrivateKey, KeyObject, randomBytes, webcrypto, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import type { Extension, Name } from "@peculiar/x509";

/** A certificate and its private key, both as PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface CertificateRequest {
  commonName: string;
  /** Kubernetes reads them as the caller's groups. */
  organizations?: string[];
  /** IP addresses and DNS names. */
  hosts?: string[];
  usage: "server" | "client" | "both";
  /** Default 365. A negative number gives a certificate that has expired. */
  days?: number;
  /** Without one the certificate signs itself. The issuer's key must be on the curve P-256. */
  issuer?: KeyPair;
}

type Subject = Pick<CertificateRequest, "commonName" | "organizations" | "hosts">;
type Library = typeof import("@peculiar/x509");

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const dayMs = 86_400_000;
/** A peer whose clock is behind must still accept a new certificate. */
const backdateMs = 3_600_000;

/** A certificate authority that lasts ten years. */
export async function createAuthority(commonName: string): Promise<KeyPair> {
  const x509 = await loadLibrary();
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  return sign(x509, { commonName, days: 3650 }, [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign | cRLSign, true),
  ]);
}

export async function issueCertificate(request: CertificateRequest): Promise<KeyPair> {
  const x509 = await loadLibrary();
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const usages = { server: [serverAuth], client: [clientAuth], both: [serverAuth, clientAuth] }[request.usage];
  const extensions: Extension[] = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension(usages),
  ];
  return sign(x509, request, [...extensions, ...alternativeNames(x509, request)]);
}

/** A new key and a PKCS #10 request for its certificate, both as PEM. */
export async function createSigningRequest(subject: Subject): Promise<{ request: string; key: string }> {
  const x509 = await loadLibrary();
  const keys = await generateKeys();
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name: distinguishedName(x509, subject),
    keys,
    signingAlgorithm: algorithm,
    extensions: alternativeNames(x509, subject),
  });
  return { request: `${request.toString("pem")}\n`, key: exportKey(keys.privateKey) };
}

/** Whether a stored pair is whole, was signed by `issuer` if one is given, and is valid from `now` for `days`. */
export function isUsable(pair: KeyPair, needs: { now: number; days: number; issuer?: KeyPair }): boolean {
  try {
    const cert = new X509Certificate(pair.cert);
    return (
      cert.checkPrivateKey(createPrivateKey(pair.key)) &&
      (!needs.issuer || cert.verify(new X509Certificate(needs.issuer.cert).publicKey)) &&
      Date.parse(cert.validFrom) <= needs.now &&
      Date.parse(cert.validTo) >= needs.now + needs.days * dayMs
    );
  } catch {
    return false;
  }
}

export function namesHost(cert: string, host: string): boolean {
  const certificate = new X509Certificate(cert);
  return (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: "never" })) !== undefined;
}

async function loadLibrary(): Promise<Library> {
  // The library throws on import without this.
  await import("reflect-metadata");
  return import("@peculiar/x509");
}

async function sign(
  x509: Library,
  { days = 365, issuer, ...names }: Omit<CertificateRequest, "usage">,
  extensions: Extension[],
): Promise<KeyPair> {
  const keys = await generateKeys();
  const subject = distinguishedName(x509, names);
  const parent = issuer && new x509.X509Certificate(issuer.cert);
  const now = Date.now();
  const end = now + days * dayMs;
  const cert = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    subject,
    issuer: parent?.subjectName ?? subject,
    notBefore: new Date(Math.min(now, end) - backdateMs),
    notAfter: new Date(end),
    signingAlgorithm: algorithm,
    publicKey: keys.publicKey,
    signingKey: issuer ? await importKey(issuer.key) : keys.privateKey,
    extensions: [
      ...extensions,
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(parent?.publicKey ?? keys.publicKey),
    ],
  });
  return { cert: `${cert.toString("pem")}\n`, key: exportKey(keys.privateKey) };
}

function distinguishedName(x509: Library, { commonName, organizations = [] }: Subject): Name {
  // Given as plain text, a value would be read as the escaped form of a distinguished name.
  return new x509.Name([
    ...organizations.map((name) => ({ O: [{ utf8String: name }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
}

function alternativeNames(x509: Library, { hosts = [] }: Subject): Extension[] {
  const names = hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }) as const);
  return names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : [];
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
}

function exportKey(key: webcrypto.CryptoKey): string {
  return KeyObject.from(key).export({ type: "pkcs8", format: "pem" }).toString();
}

function importKey(pem: string): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(pem).export({ type: "pkcs8", format: "der" });
  return webcrypto.subtle.importKey("pkcs8", der, algorithm, false, ["sign"]);
}
