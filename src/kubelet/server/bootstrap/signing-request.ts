import { shortHash } from "../../../data/hash.ts";
import { managedByFarlet } from "../../../kube/api/owners.ts";
import type { CertificateSigningRequest } from "../../../kube/api/types.ts";
import { createSigningRequest } from "../../../pki/certificates.ts";

/** A request for a serving certificate. It is stored before it is sent, so that a crash makes no second one. */
export interface SigningRequest {
  /** Of the CertificateSigningRequest. */
  name: string;
  address: string;
  request: string;
  key: string;
  /** Whether the API server was seen to have it. If it is absent after that, it was deleted. */
  sent: boolean;
}

export type Verdict =
  | { kind: "pending" | "approved" }
  | { kind: "issued"; cert: string }
  | { kind: "lost"; reason: string };

export const signerName = "kubernetes.io/kubelet-serving";

export async function newSigningRequest(address: string): Promise<SigningRequest> {
  // The signer takes only a node's subject. One certificate serves all of farlet's nodes, so it names none of them.
  const subject = { commonName: "system:node:farlet", organizations: ["system:nodes"], hosts: [address] };
  const { request, key } = await createSigningRequest(subject);
  const name = `farlet-${shortHash(request, 12)}`;
  return { name, address, request, key, sent: false };
}

export function objectOf({ name, request }: SigningRequest): CertificateSigningRequest {
  return {
    metadata: { name, labels: managedByFarlet },
    spec: {
      signerName,
      request: Buffer.from(request).toString("base64"),
      usages: ["digital signature", "server auth"],
    },
  };
}

/** What has become of a request that was sent. `found` is what the API server has under its name. */
export function verdictOn(request: SigningRequest, found: CertificateSigningRequest | undefined): Verdict {
  if (found?.spec.request !== objectOf(request).spec.request) return { kind: "lost", reason: "it was deleted" };
  const { conditions = [], certificate } = found.status ?? {};
  const refusal = conditions.find(({ type }) => type === "Denied" || type === "Failed");
  if (refusal) {
    const what = refusal.type === "Denied" ? "it was denied" : "its signer failed";
    return { kind: "lost", reason: [what, refusal.message || refusal.reason].filter(Boolean).join(": ") };
  }
  if (!conditions.some(({ type }) => type === "Approved")) return { kind: "pending" };
  return certificate ? { kind: "issued", cert: Buffer.from(certificate, "base64").toString() } : { kind: "approved" };
}
