import { stringify } from "yaml";
import { writeFileAtomic } from "../../host/files.ts";
import type { KeyPair } from "../../pki/certificates.ts";
import type { Credentials } from "./credentials.ts";
import type { ClusterFolder } from "./folder.ts";

/** Writes the user's kubeconfig, and the files that the components' flags name. */
export function writeConfigFiles(folder: ClusterFolder, server: string, credentials: Credentials): void {
  const { ca } = credentials;
  writeFileAtomic(folder.kubeconfig, kubeconfig(server, ca, credentials.admin));
  for (const name of ["scheduler", "controller-manager"] as const) {
    writeFileAtomic(folder.path(`${name}.kubeconfig`), kubeconfig(server, ca, credentials[name]));
  }
  const authentication = {
    // Kubernetes 1.33 has no v1 of it.
    apiVersion: "apiserver.config.k8s.io/v1beta1",
    kind: "AuthenticationConfiguration",
    anonymous: { enabled: true, conditions: ["/healthz", "/livez", "/readyz"].map((path) => ({ path })) },
  };
  writeFileAtomic(folder.path("authentication.yaml"), stringify(authentication));
}

function kubeconfig(server: string, authority: KeyPair, user: KeyPair): string {
  const name = "farlet-dev";
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": btoa(authority.cert) } }],
    users: [{ name, user: { "client-certificate-data": btoa(user.cert), "client-key-data": btoa(user.key) } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  return stringify(config, { lineWidth: 0 });
}
