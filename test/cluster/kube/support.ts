import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import { Agent, createServer as createHttpsServer, request } from "node:https";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { expect, onTestFinished } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { type ClientOptions, KubeClient } from "../../../src/kube/client/client.ts";
import { type ConnectionOptions, loadConnection } from "../../../src/kube/client/connection/load.ts";
import { issueCertificate, type KeyPair } from "../../../src/pki/certificates.ts";
import { type Logger, silentLogger } from "../../../src/telemetry/log.ts";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";

/** JSON of a kind that the client has no type for. */
export type Loose = ReturnType<typeof JSON.parse>;

export const base64 = (text: string) => Buffer.from(text).toString("base64");

/** Calls the shared cluster directly, to arrange and to check. */
export const admin = new KubeClient(await loadConnection({ kubeconfig: cluster.kubeconfig }), { log: silentLogger });

export function clientCertificate(commonName: string, organizations: string[] = [], issuer = cluster.authority) {
  return issueCertificate({ commonName, organizations, usage: "client", issuer });
}

export function asUser({ cert, key }: KeyPair) {
  return { "client-certificate-data": base64(cert), "client-key-data": base64(key) };
}

const master = await clientCertificate("master", ["system:masters"]);
export const masterUser = asUser(master);
export const serving = await issueCertificate({
  commonName: "relay",
  hosts: ["127.0.0.1"],
  usage: "server",
  issuer: cluster.authority,
});

export async function newNamespace(client = admin) {
  const name = uniqueName("kube");
  await client.create(resources.namespaces, { metadata: { name } });
  return name;
}

/** Keeps every line above debug. */
export function recordingLogger() {
  const lines: string[] = [];
  const at = (level: string) => (_: object, message: string) => void lines.push(`${level}: ${message}`);
  const log: Logger = { debug() {}, info: at("info"), warn: at("warn"), error: at("error"), child: () => log };
  return { log, lines };
}

/** A client from a kubeconfig with these entries, closed after the test. */
export async function clientWith(
  entries: { cluster?: object; user?: object } = {},
  options: Partial<ClientOptions> & ConnectionOptions = {},
) {
  const kubeconfig = join(temporaryDir(), "config");
  const defaults = { server: cluster.server, "certificate-authority-data": base64(cluster.authority.cert) };
  const config = {
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "k", user: "u" } }],
    clusters: [{ name: "k", cluster: { ...defaults, ...entries.cluster } }],
    users: [{ name: "u", user: entries.user ?? masterUser }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  const connection = await loadConnection({ kubeconfig, env: {}, ...options });
  const client = new KubeClient(connection, { log: silentLogger, ...options });
  onTestFinished(() => client.close());
  return client;
}

/** Runs a loop until the test ends, or until `stop`. */
export function background(run: (signal: AbortSignal) => Promise<void>) {
  const controller = new AbortController();
  const done = run(controller.signal);
  const stop = () => (controller.abort(), done);
  onTestFinished(stop);
  return { stop };
}

/** Listens on loopback until the test ends. */
export async function listen(server: Server) {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => (server.close(), cut()));
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, sockets, cut };
}

/** Joins a socket to the shared cluster's API server. */
export function splice(socket: Socket) {
  const upstream = connect(Number(new URL(cluster.server).port), "127.0.0.1");
  socket.pipe(upstream).pipe(socket);
  upstream.on("error", () => socket.destroy());
  socket.on("close", () => upstream.destroy());
  return upstream;
}

/** A link to the real server that can go down, or fall silent without closing. */
export async function tcpRelay() {
  const upstreams: Socket[] = [];
  let up = true;
  const { address, sockets, cut } = await listen(
    createServer((socket) => (up ? upstreams.push(splice(socket)) : socket.destroy())),
  );
  return {
    cluster: { server: `https://${address}` },
    sockets,
    silence: () => [...sockets, ...upstreams].forEach((socket) => socket.unpipe()),
    down: () => ((up = false), cut()),
    up: () => (up = true),
  };
}

/** Answers the request itself by returning true. It may also wait, or change the URL. */
type Intercept = (request: Http2ServerRequest, response: Http2ServerResponse) => unknown;

/** A gateway before the real server, which records requests and can fail them. */
export async function httpRelay({
  h2 = true,
  server = cluster.server,
  ca = cluster.authority.cert,
  user = master,
} = {}) {
  const agent = new Agent({ keepAlive: true, ca, ...user });
  onTestFinished(() => agent.destroy());
  const seen: string[] = [];
  const hooks: { intercept?: Intercept } = {};
  async function forward(incoming, response) {
    seen.push(`${incoming.method} ${incoming.url}`);
    if ((await hooks.intercept?.(incoming, response)) === true) return;
    const headers = Object.fromEntries(
      Object.entries<string>(incoming.headers).filter(([name]) => /^(content-|accept$)/.test(name)),
    );
    const sent = request(server + incoming.url, { agent, method: incoming.method, headers }, (answer) => {
      const { "transfer-encoding": _, connection: __, ...rest } = answer.headers;
      response.writeHead(answer.statusCode, rest).flushHeaders();
      pipeline(answer, response, () => {});
    });
    incoming.pipe(sent.on("error", () => response.destroy()));
  }
  const handler = (incoming, response) => void forward(incoming, response);
  const { address, ...link } = await listen(
    h2 ? createSecureServer({ ...serving, allowHTTP1: true }, handler) : createHttpsServer(serving, handler),
  );
  return Object.assign(hooks, { cluster: { server: `https://${address}` }, seen, ...link });
}

/** A kind of its own whose objects keep any field. */
export async function customResource() {
  const group = `${uniqueName("kube")}.farlet.test`;
  const definitions: resources.Resource<Loose> = {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    plural: "customresourcedefinitions",
    namespaced: false,
  };
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  const ref = { name: `things.${group}` };
  const spec = { group, scope: "Cluster", names: { kind: "Thing", plural: "things" }, versions };
  await admin.create(definitions, { metadata: ref, spec });
  onTestFinished(() => admin.delete(definitions, ref));
  const things: resources.Resource<Loose> = {
    apiVersion: `${group}/v1`,
    kind: "Thing",
    plural: "things",
    namespaced: false,
  };
  await expect.poll(() => admin.list(things)).toBeDefined();
  /** A changed definition gets a new watch cache, which knows no earlier version. */
  const dropHistory = () =>
    admin.patch(definitions, ref, { spec: { names: { shortNames: [uniqueName("t")] } } }, { type: "merge" });
  return { things, dropHistory };
}
