import { dirname, resolve } from "node:path";
import { KubeconfigError } from "../../api/errors.ts";
import { type CredentialSpec, type Material, RotatingCredentials } from "./credentials.ts";
import { ExecPlugin } from "./exec-plugin.ts";
import type { Cluster, Exec, User } from "./kubeconfig-schema.ts";
import { type Entry, readKubeconfig } from "./kubeconfig.ts";
import { parseProxy, proxyFromEnvironment } from "./proxy.ts";
import type { Connection, Environment } from "./types.ts";

interface Options {
  context: string | undefined;
  env: Environment;
  rereadMs: number;
  execTimeoutMs: number;
}

const execVersions = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];

/** The connection of one context, or undefined if none of the files exists. */
export async function fromKubeconfig(paths: string[], options: Options): Promise<Connection | undefined> {
  const { files, currentContext, contexts, clusters, users } = await readKubeconfig(paths);
  if (files.length === 0) return undefined;
  const source = files.join(", ");
  const contextName = options.context || currentContext;
  if (!contextName) throw new KubeconfigError(`${source}: current-context is not set (${known(contexts, "context")})`);
  const pick = <T>(entries: Map<string, T>, kind: string, name: string): T => {
    const entry = entries.get(name);
    if (!entry) throw new KubeconfigError(`${source}: there is no ${kind} "${name}" (${known(entries, kind)})`);
    return entry;
  };
  const context = pick(contexts, "context", contextName).value;
  const cluster = pick(clusters, "cluster", context.cluster ?? "");
  const user = context.user ? pick(users, "user", context.user) : { name: "", file: cluster.file, value: {} };

  const ca = material(cluster, "certificate-authority");
  const insecureSkipTlsVerify = cluster.value["insecure-skip-tls-verify"] ?? false;
  if (ca && insecureSkipTlsVerify) refuse(cluster, "has both a certificate authority and insecure-skip-tls-verify");
  const server = serverUrl(cluster);
  const proxyUrl = cluster.value["proxy-url"];
  // Like kubectl, send no credentials in the clear.
  const secrets = server.protocol === "https:" ? { ca, ...identity(user, cluster.value, options) } : {};
  return {
    server,
    source: cluster.file,
    namespace: context.namespace || undefined,
    tlsServerName: cluster.value["tls-server-name"] || undefined,
    insecureSkipTlsVerify,
    proxy: proxyUrl ? parseProxy(proxyUrl, `${cluster.file}: proxy-url`) : proxyFromEnvironment(server, options.env),
    headers: impersonation(user),
    credentials: await RotatingCredentials.load({
      source: `${[...new Set([user.file, cluster.file])].join(", ")}: context "${contextName}"`,
      rereadMs: options.rereadMs,
      ...secrets,
    }),
  };
}

function known(entries: Map<string, unknown>, kind: string): string {
  return entries.size === 0 ? `no ${kind} is defined` : `${kind}s: ${[...entries.keys()].slice(0, 20).join(", ")}`;
}

function refuse(entry: Entry<unknown>, cause: string): never {
  throw new KubeconfigError(`${entry.file}: "${entry.name}" ${cause}`);
}

function serverUrl(cluster: Entry<Cluster>): URL {
  const text = cluster.value.server || refuse(cluster, "has no server");
  const full = text.includes("://") ? text : `https://${text}`;
  if (!/^https?:/i.test(full) || !URL.canParse(full)) refuse(cluster, "has a server that is no http or https URL");
  const { origin, pathname } = new URL(full);
  return new URL(origin + pathname);
}

function material<K extends string>(
  entry: Entry<Partial<Record<NoInfer<K | `${K}-data`>, string | null>>>,
  key: K,
): Material | undefined {
  const file = entry.value[key];
  const data = entry.value[`${key}-data`];
  if (file && data) refuse(entry, `has both ${key} and ${key}-data`);
  if (file) return { file: resolve(dirname(entry.file), file) };
  if (!data) return undefined;
  if (!/^[A-Za-z0-9+/=\s]+$/.test(data)) refuse(entry, `has ${key}-data that is not base64`);
  return { text: Buffer.from(data, "base64").toString() };
}

function identity(user: Entry<User>, cluster: Cluster, options: Options): Partial<CredentialSpec> {
  const { token: text, tokenFile, username, password, exec } = user.value;
  if (user.value["auth-provider"]) {
    refuse(user, "uses auth-provider, which is not supported: use an exec plugin, such as kubelogin for OIDC");
  }
  const cert = material(user, "client-certificate");
  const key = cert && (material(user, "client-key") ?? refuse(user, "has a client certificate but no client key"));
  const token = tokenFile ? { file: resolve(dirname(user.file), tokenFile) } : text ? { text } : undefined;
  const basic = username || password ? { username: username ?? "", password: password ?? "" } : undefined;
  if (token && basic) refuse(user, "has both a token and a username or password");
  if (cert || token || basic || !exec) return { cert, key, token, basic };
  return { plugin: new ExecPlugin(checkedExec(user, exec), cluster, options) };
}

function checkedExec(user: Entry<User>, exec: Exec): Exec {
  if (!exec.command) refuse(user, "has an exec plugin with no command");
  if (!execVersions.includes(exec.apiVersion ?? "")) {
    refuse(user, `has an exec plugin whose apiVersion is not ${execVersions.join(" or ")}`);
  }
  if (exec.interactiveMode === "Always") refuse(user, "has an exec plugin that needs a terminal (interactiveMode)");
  return exec.command.includes("/") ? { ...exec, command: resolve(dirname(user.file), exec.command) } : exec;
}

function impersonation(user: Entry<User>): Record<string, string | string[]> {
  const { as, "as-uid": uid, "as-groups": groups, "as-user-extra": extra } = user.value;
  const headers: Record<string, string | string[]> = {};
  if (uid) headers["impersonate-uid"] = headerValue(uid);
  if (groups?.length) headers["impersonate-group"] = groups.map(headerValue);
  for (const [key, values] of Object.entries(extra ?? {})) {
    const escaped = encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
    headers[`impersonate-extra-${escaped.toLowerCase()}`] = values.map(headerValue);
  }
  if (as) headers["impersonate-user"] = headerValue(as);
  else if (Object.keys(headers).length > 0) refuse(user, "has as-uid, as-groups or as-user-extra without as");
  return headers;
}

/** Node.js sends a header's characters as Latin-1, and the server reads them as UTF-8. */
function headerValue(text: string): string {
  return Buffer.from(text).toString("latin1");
}
