/** Commands reach a Node.js base through TLS with a key that both ends derive from the token, so nobody needs a certificate. */

import { hkdfSync } from "node:crypto";

/** With a pre-shared key and no certificate, TLS 1.3 completes only between two that have the key. */
export const commandSecurity = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const;

export function keyFrom(token: string): Buffer {
  return Buffer.from(hkdfSync("sha256", token, "", "farlet base commands", 32));
}

/** For `https.request`. A server without the token is sent nothing. */
export function clientSecurity(token: string): object {
  return {
    ...commandSecurity,
    pskCallback: () => ({ psk: keyFrom(token), identity: "farlet" }),
    // This is asked only of a server that has shown a certificate instead.
    checkServerIdentity: () => new Error("the server does not have the token"),
  };
}
