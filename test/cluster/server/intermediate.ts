import "reflect-metadata";
import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { BasicConstraintsExtension, X509Certificate, X509CertificateGenerator } from "@peculiar/x509";
import type { KeyPair } from "../../../src/pki/certificates.ts";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** A certificate authority that another has signed. */
export async function createIntermediate(issuer: KeyPair) {
  const { publicKey, privateKey } = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const issuerKey = createPrivateKey(issuer.key).export({ type: "pkcs8", format: "der" });
  const cert = await X509CertificateGenerator.create({
    subject: "CN=intermediate",
    issuer: new X509Certificate(issuer.cert).subjectName,
    signingAlgorithm: algorithm,
    publicKey,
    signingKey: await webcrypto.subtle.importKey("pkcs8", issuerKey, algorithm, false, ["sign"]),
    extensions: [new BasicConstraintsExtension(true, undefined, true)],
  });
  const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { cert: cert.toString("pem"), key };
}
