import { join } from "node:path";
import { readReplaceable, writeFileAtomic } from "../host/files.ts";
import { createAuthority, issueCertificate, isUsable, namesHost, type KeyPair } from "../pki/certificates.ts";

export interface Certificates {
  /** What the API server trusts. It outlasts the serving certificate, so that a renewal needs no new registration. */
  authority: KeyPair;
  serving: KeyPair;
}

/** `admission.json`. */
export interface AdmissionState extends Certificates {
  version: 1;
  port: number;
  /** The names of the MutatingWebhookConfigurations that this farlet may have made. */
  registrations: string[];
}

const renewBeforeDays = 30;

export function statePath(stateDir: string): string {
  return join(stateDir, "admission.json");
}

export function readState(stateDir: string): AdmissionState | undefined {
  return readReplaceable<AdmissionState>(statePath(stateDir), 1);
}

export function writeState(stateDir: string, state: AdmissionState): void {
  writeFileAtomic(statePath(stateDir), `${JSON.stringify(state)}\n`);
}

/** Keeps each of the two unless it is damaged, near its end, or for another host. */
export async function renewed(kept: Certificates | undefined, host: string, now: number): Promise<Certificates> {
  const needs = { now, days: renewBeforeDays };
  const authority = kept && isUsable(kept.authority, needs) ? kept.authority : await createAuthority("farlet webhooks");
  const serving =
    kept && isUsable(kept.serving, { ...needs, issuer: authority }) && namesHost(kept.serving.cert, host)
      ? kept.serving
      : await issueCertificate({ commonName: "farlet", hosts: [host], usage: "server", issuer: authority });
  return { authority, serving };
}
