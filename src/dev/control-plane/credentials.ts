import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { readIfExists, writeFileAtomic } from "../../host/files.ts";
import { createAuthority, issueCertificate, isUsable } from "../../pki/certificates.ts";
import type { CertificateRequest, KeyPair } from "../../pki/certificates.ts";
import type { ClusterFolder } from "./folder.ts";

/** etcd has an authority of its own, so no certificate that the cluster signs for a user opens the database. */
const authorities = { ca: "farlet-dev", "etcd-ca": "farlet-dev-etcd", "front-proxy-ca": "farlet-dev-front-proxy" };

type Authority = keyof typeof authorities;

export const serviceRange = "10.96.0.0/16";
const loopback = ["127.0.0.1", "localhost"];
const serviceNames = ["", ".default", ".default.svc", ".default.svc.cluster.local"].map((end) => `kubernetes${end}`);
const masters = ["system:masters"];

const leaves = {
  etcd: { by: "etcd-ca", commonName: "etcd", usage: "both", hosts: loopback },
  "etcd-client": { by: "etcd-ca", commonName: "kube-apiserver-etcd-client", usage: "client" },
  "api-server": {
    by: "ca",
    commonName: "kube-apiserver",
    usage: "server",
    hosts: [...loopback, "10.96.0.1", ...serviceNames],
  },
  "kubelet-client": { by: "ca", commonName: "kube-apiserver-kubelet-client", usage: "client", organizations: masters },
  "front-proxy-client": { by: "front-proxy-ca", commonName: "front-proxy-client", usage: "client" },
  scheduler: { by: "ca", commonName: "system:kube-scheduler", usage: "both", hosts: loopback },
  // One identity for all controllers: a service account for each would add seconds to every start.
  "controller-manager": {
    by: "ca",
    commonName: "system:kube-controller-manager",
    usage: "both",
    hosts: loopback,
    organizations: masters,
  },
  admin: { by: "ca", commonName: "farlet-admin", usage: "client", organizations: masters },
} satisfies Record<string, CertificateRequest & { by: Authority }>;

export type CredentialName = Authority | keyof typeof leaves;
export type Credentials = Record<CredentialName, KeyPair>;

/** Certificates are renewed only at a start, so this is how long a cluster can surely stay up. */
const renewWithinDays = 180;

/** Reads the folder's certificates, and makes those that are missing, damaged or near their end. */
export async function ensureCredentials(folder: ClusterFolder, now: number): Promise<Credentials> {
  async function ensure(name: string, make: () => Promise<KeyPair>, issuer?: KeyPair): Promise<KeyPair> {
    const [certPath, keyPath] = [folder.path("pki", `${name}.crt`), folder.path("pki", `${name}.key`)];
    const kept = { cert: readIfExists(certPath) ?? "", key: readIfExists(keyPath) ?? "" };
    if (isUsable(kept, { now, days: renewWithinDays, issuer })) return kept;
    const made = await make();
    writeFileAtomic(keyPath, made.key);
    writeFileAtomic(certPath, made.cert);
    return made;
  }

  const pairs: Record<string, KeyPair> = {};
  for (const [name, commonName] of Object.entries(authorities)) {
    pairs[name] = await ensure(name, () => createAuthority(commonName));
  }
  for (const [name, { by, ...request }] of Object.entries(leaves)) {
    const issuer = pairs[by];
    pairs[name] = await ensure(name, () => issueCertificate({ ...request, issuer }), issuer);
  }
  ensureTokenKey(folder);
  return pairs as Credentials;
}

function ensureTokenKey(folder: ClusterFolder): void {
  const path = folder.path("pki", "service-account.key");
  let key = readIfExists(path);
  if (key === undefined) {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    key = privateKey.export({ type: "sec1", format: "pem" }).toString();
    writeFileAtomic(path, key);
  }
  const publicKey = createPublicKey(key).export({ type: "spki", format: "pem" });
  writeFileAtomic(folder.path("pki", "service-account.pub"), publicKey);
}
