import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer, type Server } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { KubeClient } from "../../../src/kube/client/client.ts";
import { loadConnection } from "../../../src/kube/client/connection/load.ts";
import { Informer } from "../../../src/kube/runtime/informer.ts";
import { createAuthority } from "../../../src/pki/certificates.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import {
  admin,
  asUser,
  background,
  base64,
  clientCertificate,
  clientWith,
  httpRelay,
  listen,
  type Loose,
  masterUser,
  newNamespace,
  serving,
  splice,
} from "./support.ts";

const selfReviews: resources.Resource<Loose> = {
  apiVersion: "authentication.k8s.io/v1",
  kind: "SelfSubjectReview",
  plural: "selfsubjectreviews",
  namespaced: false,
};
const userOf = async (client: KubeClient) => (await client.create(selfReviews, {})).status.userInfo;
const nameOf = async (client: KubeClient | Promise<KubeClient>) => (await userOf(await client)).username;

const namespace = await newNamespace();
const account = (name: string) => `system:serviceaccount:${namespace}:${name}`;

async function tokenOf(name: string): Promise<string> {
  const metadata = { namespace, name };
  await admin.create(resources.serviceAccounts, { metadata });
  const request: Loose = { metadata, spec: {} };
  return (await admin.create(resources.serviceAccounts, request, { subresource: "token" })).status.token;
}

/** Both kinds of connection work: that of requests and that of watches. */
async function expectWorking(client: KubeClient) {
  const own = await newNamespace(client);
  const informer = new Informer(client, resources.secrets, { namespace: own, log });
  background((signal) => informer.run(signal));
  await informer.synced;
  await client.create(resources.secrets, { metadata: { namespace: own, name: "s" } });
  await expect.poll(() => informer.values()).toHaveLength(1);
}

test("several files merge as they do for kubectl", async () => {
  const dir = temporaryDir();
  mkdirSync(join(dir, "b"));
  const user = await clientCertificate("from-b");
  const files = {
    first: `\uFEFFcontexts:\r\n- {name: c, context: {cluster: k, user: u, namespace: first}}\r\n`,
    empty: "",
    "b/config": `
current-context: c
clusters:
- name: base
  cluster: &base {server: "${cluster.server}", certificate-authority: ca.crt}
- name: k
  cluster: {<<: *base, tls-server-name: kubernetes.default, insecure-skip-tls-verify: no}
users: [{name: u, user: {client-certificate: u.crt, client-key: u.key}}]
contexts:
- {name: c, context: {cluster: base, user: u, namespace: second}}
- {name: 2026-01-01, context: {cluster: base, user: u, namespace: dated}}`,
    "b/ca.crt": cluster.authority.cert.replaceAll("\n", "\r\n"),
    "b/u.crt": user.cert,
    "b/u.key": user.key,
    last: JSON.stringify({ "current-context": "2026-01-01", users: [{ name: "u", user: { as: "nobody" } }] }),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  const env = { KUBECONFIG: ["first", "absent", "empty", "b/config", "last"].map((name) => join(dir, name)).join(":") };
  for (const context of ["", "2026-01-01"]) {
    const args = ["config", "view", "--minify", "-ojson", `--context=${context}`];
    const view = JSON.parse(await cluster.kubectl(args, { env }));
    const connection = await loadConnection({ env, context });
    expect(connection.server.origin).toBe(view.clusters[0].cluster.server);
    expect(connection.tlsServerName).toBe(view.clusters[0].cluster["tls-server-name"]);
    expect(connection.namespace).toBe(view.contexts[0].context.namespace);
    const client = new KubeClient(connection, { log });
    onTestFinished(() => client.close());
    expect(await nameOf(client)).toBe("from-b");
  }
});

test("a token authenticates, and a wrong one is refused clearly", async () => {
  expect(await nameOf(clientWith({ user: { token: await tokenOf("plain") } }))).toBe(account("plain"));
  await expect(nameOf(clientWith({ user: { token: "wrong" } }))).rejects.toMatchObject({
    code: 401,
    message: `the API server at ${cluster.server} refused the credentials (401 Unauthorized)`,
  });
});

test("a pod's token is read again at once after a 401", async () => {
  const dir = temporaryDir();
  writeFileSync(join(dir, "ca.crt"), cluster.authority.cert);
  writeFileSync(join(dir, "token"), "expired");
  const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: new URL(cluster.server).port };
  const client = new KubeClient(await loadConnection({ env, serviceAccountDir: dir, rereadMs: 1e9 }), { log });
  onTestFinished(() => client.close());
  await expect(nameOf(client)).rejects.toMatchObject({ code: 401 });
  writeFileSync(join(dir, "token"), await tokenOf("rotated"));
  expect(await Promise.all([nameOf(client), nameOf(client)])).toEqual([account("rotated"), account("rotated")]);
});

test("a certificate on disk is followed, and a half-replaced pair is not used", async () => {
  const dir = temporaryDir();
  const user = { "client-certificate": join(dir, "crt"), "client-key": join(dir, "key") };
  const [before, after] = await Promise.all([clientCertificate("before"), clientCertificate("after")]);
  writeFileSync(user["client-certificate"], before.cert);
  writeFileSync(user["client-key"], before.key);
  const client = await clientWith({ user }, { rereadMs: 0 });
  writeFileSync(user["client-certificate"], after.cert);
  expect(await nameOf(client)).toBe("before");
  writeFileSync(user["client-key"], after.key);
  expect(await nameOf(client)).toBe("after");
});

test.each(["v1", "v1beta1"])("an exec plugin of %s gives a token or a certificate", async (version) => {
  const apiVersion = `client.authentication.k8s.io/${version}`;
  const giving = (status: object) => {
    const args = ["%s", JSON.stringify({ apiVersion, kind: "ExecCredential", status })];
    return clientWith({ user: { exec: { apiVersion, command: "printf", args } } }, { env: process.env });
  };
  const { cert, key } = await clientCertificate("plugged");
  expect(await nameOf(giving({ token: await tokenOf(version) }))).toBe(account(version));
  expect(await nameOf(giving({ clientCertificateData: cert, clientKeyData: key }))).toBe("plugged");
});

test("an exec plugin that hangs is not taken for an outage, and close ends it", async () => {
  const file = join(temporaryDir(), "pid");
  const args = ["-c", 'echo $$ > "$0"; exec sleep 600', file];
  const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "sh", args };
  const client = await clientWith({ user: { exec } }, { env: process.env, execTimeoutMs: 600_000 });
  await expect(client.create(selfReviews, {}, { timeoutMs: 50 })).rejects.toThrow("credentials did not come in time");
  expect(client.reachable).toBe(true);
  await expect.poll(() => readFileSync(file, "utf8")).toMatch(/^\d+\n$/);
  const pid = Number(readFileSync(file, "utf8"));
  client.close();
  await vi.waitFor(() => expect(() => process.kill(pid, 0)).toThrow("ESRCH"), 60_000);
});

test("impersonation", async () => {
  const extra = { "farlet.test/scope": ["a", "b"] };
  const user = { ...masterUser, as: "zoë", "as-uid": "7", "as-groups": ["g1", "g2"], "as-user-extra": extra };
  expect(await userOf(await clientWith({ user }))).toEqual({
    username: "zoë",
    uid: "7",
    groups: ["g1", "g2", "system:authenticated"],
    extra,
  });
});

test("a gateway with a path prefix and basic authentication", async () => {
  const relay = await httpRelay();
  relay.intercept = (request, response) => {
    if (request.headers.authorization !== `Basic ${base64("me:pw")}` || !request.url.startsWith("/k8s/c1/api")) {
      return Boolean(response.writeHead(403).end());
    }
    request.url = request.url.slice("/k8s/c1".length);
  };
  const server = `${relay.cluster.server}/k8s/c1/`;
  await expectWorking(await clientWith({ cluster: { server }, user: { username: "me", password: "pw" } }));
});

test("the server's certificate is checked, by tls-server-name if given", async () => {
  const stranger = await createAuthority("stranger");
  const none = { "certificate-authority-data": null };
  for (const entry of [
    { "tls-server-name": "wrong.test" },
    { "certificate-authority-data": base64(stranger.cert) },
    none,
  ]) {
    await expect(nameOf(clientWith({ cluster: entry }))).rejects.toThrow(`API server at ${cluster.server}: TLS: `);
  }
  await expectWorking(await clientWith({ cluster: { "tls-server-name": "kubernetes.default" } }));
  await expectWorking(await clientWith({ cluster: { ...none, "insecure-skip-tls-verify": true } }));
  const user = asUser(await clientCertificate("nobody", [], stranger));
  await expect(nameOf(clientWith({ user }))).rejects.toMatchObject({ code: 401 });
});

// The proxies lead every tunnel to the test's cluster, whatever it asks for, so this name is never looked up.
const hidden = { server: "https://kubernetes.default:6443" };

async function connectProxy(server: Server) {
  const targets: string[] = [];
  server.on("connect", (request, socket: Socket) => {
    if (request.headers["proxy-authorization"] !== `Basic ${base64("me:p@ss")}`) {
      return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    }
    targets.push(request.url!);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    splice(socket);
  });
  return { targets, ...(await listen(server)) };
}

test("an HTTP proxy, from proxy-url or the environment", async () => {
  const { address, targets } = await connectProxy(createHttpServer());
  const url = `http://me:p%40ss@${address}`;
  await expectWorking(await clientWith({ cluster: { ...hidden, "proxy-url": url } }));
  await expectWorking(await clientWith({ cluster: hidden }, { env: { HTTPS_PROXY: url } }));
  await expectWorking(await clientWith({}, { env: { HTTPS_PROXY: url } }));
  expect(new Set(targets)).toEqual(new Set(["kubernetes.default:6443"]));
  await expect(nameOf(clientWith({ cluster: { "proxy-url": `http://me:wrong@${address}` } }))).rejects.toThrow(
    `at ${cluster.server} through the proxy http://${address}: the proxy answered 407`,
  );
});

test("an HTTPS proxy, which the host's authorities must vouch for", async () => {
  const { address, targets } = await connectProxy(createHttpsServer(serving));
  const entry = { ...hidden, "proxy-url": `https://me:p%40ss@${address}` };
  await expect(nameOf(clientWith({ cluster: entry }))).rejects.toThrow(`proxy https://${address}: TLS: `);

  // Node.js reads its extra authorities only at start, so this part needs a process of its own.
  const dir = temporaryDir();
  const { build } = await import("rolldown");
  const input = {
    client: "src/kube/client/client.ts",
    connection: "src/kube/client/connection/load.ts",
    log: "src/telemetry/log.ts",
  };
  await build({ input, platform: "node", output: { dir, format: "cjs" } });
  writeFileSync(join(dir, "ca.crt"), cluster.authority.cert);
  const config = JSON.parse(await cluster.kubectl(["config", "view", "--minify", "--flatten", "-ojson"]));
  Object.assign(config.clusters[0].cluster, entry);
  writeFileSync(join(dir, "config"), JSON.stringify(config));
  const script = `require("./connection.js").loadConnection({ kubeconfig: "config" }).then(async (connection) => {
    const client = new (require("./client.js").KubeClient)(connection, { log: require("./log.js").silentLogger });
    const onEvent = (type) => (console.log(type), client.close());
    const namespaces = ${JSON.stringify(resources.namespaces)};
    const { items, resourceVersion } = await client.list(namespaces);
    console.log(items[0].kind);
    await client.patch(namespaces, { name: "${namespace}" }, { metadata: { labels: { a: "b" } } }, { type: "merge" });
    await client.watch(namespaces, { resourceVersion, fieldSelector: "metadata.name=${namespace}", onEvent }).catch((error) => (console.log(error.message), client.close()));
  })`;
  const env = { NODE_EXTRA_CA_CERTS: join(dir, "ca.crt") };
  const { stdout } = await promisify(execFile)(process.execPath, ["-e", script], { cwd: dir, env });
  expect(stdout).toBe("Namespace\nMODIFIED\nthe client is closed\n");
  expect(targets).toHaveLength(2);
});

test.for(["SSL_CERT_FILE", "SSL_CERT_DIR"])(
  "with no authority named, the system's are trusted: %s",
  async (variable) => {
    const dir = temporaryDir();
    writeFileSync(join(dir, "ca.crt"), cluster.authority.cert);
    vi.stubEnv(variable, variable === "SSL_CERT_DIR" ? `${join(dir, "absent")}:${dir}` : join(dir, "ca.crt"));
    const connecting = clientWith({ cluster: { "certificate-authority-data": null } });
    const client = await connecting.finally(() => vi.unstubAllEnvs());
    expect((await client.version()).gitVersion).toMatch(/^v1/);
  },
);

test("a SOCKS5 proxy", async () => {
  const heard: string[] = [];
  const { address } = await listen(
    createServer((socket) => {
      const replies = [
        [5, 2],
        [1, 0],
        [5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
      ];
      socket.on("data", function reply(data) {
        heard.push(data.toString());
        socket.write(Buffer.from(replies.shift()!));
        if (replies.length === 0) splice(socket.off("data", reply));
      });
    }),
  );
  await expectWorking(await clientWith({ cluster: { ...hidden, "proxy-url": `socks5://me:p%40ss@${address}` } }));
  expect(heard[1]).toBe("\x01\x02me\x04p@ss");
  expect(heard[2]).toContain("kubernetes.default");
});
