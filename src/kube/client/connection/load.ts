import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { KubeconfigError } from "../../api/errors.ts";
import { fromServiceAccount } from "./service-account.ts";
import type { Connection, Environment } from "./types.ts";

export type { Connection, Credentials, CredentialSource } from "./types.ts";

export interface ConnectionOptions {
  kubeconfig?: string;
  context?: string;
  env?: Environment;
  /** Where a pod's token is mounted. */
  serviceAccountDir?: string;
  /** How long credential files are trusted before they are read again. Default: 10 s. */
  rereadMs?: number;
  /** How long an exec plugin may run. Default: 60 s. */
  execTimeoutMs?: number;
}

/**
 * Finds the cluster by the first of: `kubeconfig`, `KUBECONFIG`, the pod's service account, `~/.kube/config`.
 * Reads and checks every file, but neither dials the server nor runs an exec plugin. Throws `KubeconfigError`.
 */
export async function loadConnection(options: ConnectionOptions = {}): Promise<Connection> {
  const { kubeconfig, context, env = process.env, rereadMs = 10_000, execTimeoutMs = 60_000 } = options;
  const named = kubeconfig ? [kubeconfig] : (env["KUBECONFIG"] ?? "").split(delimiter).filter(Boolean);
  // A context can only be meant for a kubeconfig.
  if (named.length === 0 && !context) {
    const dir = options.serviceAccountDir ?? "/var/run/secrets/kubernetes.io/serviceaccount";
    const connection = await fromServiceAccount(dir, env, rereadMs);
    if (connection) return connection;
  }
  // The home folder's is often an administrator's, which a variable that was left empty must not lead to.
  if (named.length === 0 && env["KUBECONFIG"] !== undefined)
    throw new KubeconfigError("KUBECONFIG is empty: name a file, or unset it to use ~/.kube/config");
  const paths = named.length > 0 ? named : [join(env["HOME"] || homedir(), ".kube", "config")];
  const { fromKubeconfig } = await import("./kubeconfig-context.ts");
  const connection = await fromKubeconfig(paths, { context, env, rereadMs, execTimeoutMs });
  if (connection) return connection;
  if (kubeconfig) throw new KubeconfigError(`the kubeconfig ${kubeconfig} does not exist`);
  if (named.length > 0) throw new KubeconfigError(`no file that KUBECONFIG names exists: ${named.join(", ")}`);
  throw new KubeconfigError(
    `found no cluster: no kubeconfig was named, KUBECONFIG is unset, no service account is in use and ${paths[0]} does not exist`,
  );
}
