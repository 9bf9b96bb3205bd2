import { isIPv6 } from "node:net";
import { join } from "node:path";
import { KubeconfigError } from "../../api/errors.ts";
import { RotatingCredentials } from "./credentials.ts";
import { readTextIfPresent } from "./files.ts";
import { proxyFromEnvironment } from "./proxy.ts";
import type { Connection, Environment } from "./types.ts";

/** The connection of the pod that this process runs in, or undefined outside a pod or in one that mounts no token. */
export async function fromServiceAccount(
  dir: string,
  env: Environment,
  rereadMs: number,
): Promise<Connection | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const token = { file: join(dir, "token") };
  if (!host || !port || (await readTextIfPresent(token.file, "token file")) === undefined) return undefined;
  const url = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  if (!URL.canParse(url)) {
    throw new KubeconfigError(`KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT make no URL: ${url}`);
  }
  const server = new URL(url);
  const ca = { file: join(dir, "ca.crt") };
  return {
    server,
    source: dir,
    namespace: (await readTextIfPresent(join(dir, "namespace"), "namespace file"))?.trim(),
    proxy: proxyFromEnvironment(server, env),
    credentials: await RotatingCredentials.load({ source: "the pod's service account", rereadMs, ca, token }),
  };
}
