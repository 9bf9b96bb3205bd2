import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { Agent } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { connect as connectTls } from "node:tls";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { writeFileAtomic } from "../../../src/host/files.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { KubeClient } from "../../../src/kube/client/client.ts";
import { loadConnection } from "../../../src/kube/client/connection/load.ts";
import { createAuthority, issueCertificate } from "../../../src/pki/certificates.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { cluster, manifestsOf, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { adminOf, callKubelet, openChannels, openKubelet, type Caller } from "../../support/kubelet-port.ts";
import { addNode, admin, client, execProcess, listen, startServer } from "./fixture.ts";
import { createIntermediate } from "./intermediate.ts";

const namespace = await cluster.createNamespace("access");
const server = await startServer();
const node = await addNode(server, namespace, { exec: execProcess });
const other = await addNode(server, namespace);
afterAll(async () => {
  await Promise.all([node.remove(), other.remove()]);
  await server.close();
});

const code = async (caller: Caller, path = "/healthz", port = node.port) =>
  (await callKubelet(port, path, caller)).code;
const exec = (caller: Caller) =>
  openChannels(`wss://127.0.0.1:${node.port}/exec/${node.path}?command=true&output=1`, undefined, caller);
const rule = (verb: string, resource: string, more = {}) => ({
  apiGroups: [""],
  verbs: [verb],
  resources: [resource],
  ...more,
});
const mayReview = { apiGroups: ["authentication.k8s.io", "authorization.k8s.io"], verbs: ["create"], resources: ["*"] };

/** Gives rules to a user or group, and waits until the API server's authorizer knows them. */
async function grant(kind: "User" | "Group", subject: string, rules: object[]) {
  const name = uniqueName("access");
  const common = { apiVersion: "rbac.authorization.k8s.io/v1", metadata: { name } };
  const items = [
    { ...common, kind: "ClusterRole", rules: [...rules, { verbs: ["get"], nonResourceURLs: [`/${name}`] }] },
    {
      ...common,
      kind: "ClusterRoleBinding",
      roleRef: { kind: "ClusterRole", name },
      subjects: [{ kind, name: subject }],
    },
  ];
  await cluster.kubectl(["create", "--validate=false", "-f", "-"], {
    input: manifestsOf(items),
  });
  const spec = { user: subject, groups: [subject], nonResourceAttributes: { verb: "get", path: `/${name}` } };
  await expect
    .poll(async () => (await client.create(resources.subjectAccessReviews, { spec })).status?.allowed)
    .toBe(true);
}

async function account(rules: object[]) {
  const name = uniqueName("caller");
  await client.create(resources.serviceAccounts, { metadata: { name, namespace } });
  const user = `system:serviceaccount:${namespace}:${name}`;
  await grant("User", user, rules);
  return { user, token: (await cluster.kubectl(["create", "token", "-n", namespace, name])).trim() };
}

async function clientOf({ token }: { token: string }) {
  const dir = temporaryDir();
  const kubeconfig = join(dir, "kubeconfig");
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      "current-context": "c",
      contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
      clusters: [{ name: "c", cluster: { server: cluster.server, "insecure-skip-tls-verify": true } }],
      users: [{ name: "u", user: { token } }],
    }),
  );
  const own = new KubeClient(await loadConnection({ kubeconfig }), { log: silentLogger });
  onTestFinished(() => own.close());
  return own;
}

async function ownServer(options: Parameters<typeof startServer>[0]) {
  const warnings: string[] = [];
  const log = {
    ...silentLogger,
    warn: (fields: object, text: string) => warnings.push(`${text} ${JSON.stringify(fields)}`),
  };
  const own = await startServer({ log, reloadIntervalMs: 20, ...options });
  onTestFinished(() => own.close());
  return { own, warnings, port: (await listen(own)).port };
}

test("each node answers for itself", async () => {
  expect(await callKubelet(node.port, "/healthz", admin)).toEqual({ code: 200, body: "ok" });
  for (const { port, pod } of [node, other]) {
    expect(JSON.parse((await callKubelet(port, "/pods/", admin)).body)).toEqual({
      kind: "PodList",
      apiVersion: "v1",
      metadata: {},
      items: [pod],
    });
  }
  expect(await code(admin, `/containerLogs/${other.path}`)).toBe(404);
});

describe("callers", () => {
  test("without good credentials get 401, whatever they ask for", async () => {
    const master = { commonName: "admin", organizations: ["system:masters"], usage: "client" as const };
    const strangers = [
      {},
      { token: "wrong" },
      await issueCertificate(master),
      await adminOf({ authority: await createAuthority("another") }),
      await issueCertificate({ ...master, issuer: cluster.authority, days: -1 }),
      await issueCertificate({ ...master, issuer: cluster.authority, usage: "server" }),
    ];
    for (const stranger of strangers) {
      expect([await code(stranger), await code(stranger, "/unknown")]).toEqual([401, 401]);
      await expect(exec(stranger)).rejects.toThrow("401 Unauthorized");
    }
  });

  test("are known by a certificate's name and groups", async () => {
    const group = uniqueName("group");
    await grant("Group", group, [rule("get", "nodes/healthz")]);
    const issue = (organizations: string[]) =>
      issueCertificate({ commonName: "ann", organizations, usage: "client", issuer: cluster.authority });
    expect(await code(await issue(["first", group]))).toBe(200);
    expect(await callKubelet(node.port, "/healthz", await issue(["first"]))).toEqual({
      code: 403,
      body: "Forbidden (user=ann, verb=get, resource=nodes, subresource(s)=[healthz proxy])",
    });
  });

  test("have their rights for one node and one subresource", async () => {
    const caller = await account([
      rule("get", "nodes/pods", { resourceNames: [node.name] }),
      rule("get", "nodes/metrics"),
    ]);
    expect(await code(caller, "/pods")).toBe(200);
    expect(await code(caller, "/pods", other.port)).toBe(403);
    expect(await code(caller, "/healthz")).toBe(403);
    expect(await code(caller, `/containerLogs/${node.path}`)).toBe(403);
    expect(await code(caller, "/metrics/unknown")).toBe(404);
    expect(await code(caller, `/metrics/../containerLogs/${node.path}`)).toBe(404);
    await expect(exec(caller)).rejects.toThrow(/^403 /);
  });

  test("may scrape with a right that is good for nothing else", async () => {
    const paths = ["/metrics/resource", "/stats/summary", "/pods"];
    const codes = (caller: Caller) => Promise.all(paths.map((path) => code(caller, path)));
    const scraper = await account([rule("get", "nodes/metrics")]);
    expect(await codes(scraper)).toEqual([200, 403, 403]);
    await expect(exec(scraper)).rejects.toThrow(/^403 /);
    expect(await codes(await account([rule("get", "nodes/stats")]))).toEqual([403, 200, 403]);
    expect(await codes({})).toEqual([401, 401, 401]);
  });

  test("need create to run commands, even with a GET", async () => {
    const reader = await account([rule("get", "nodes/proxy")]);
    expect(await code(reader, "/pods")).toBe(200);
    await expect(exec(reader)).rejects.toThrow(/^403 .*verb=create/);
    for (const path of [`/attach/${node.path}`, `/portForward/${namespace}/x`])
      expect(await code(reader, path)).toBe(403);
    expect(await (await exec(await account([rule("create", "nodes/proxy")]))).closed).toBe(1000);
  });

  test("are not let in when a review fails", async () => {
    const caller = await account([rule("get", "nodes/proxy")]);
    const clientCAFile = join(temporaryDir(), "ca.pem");
    writeFileSync(clientCAFile, cluster.authority.cert);
    const { port } = await ownServer({ client: await clientOf(caller), config: { clientCAFile } });
    expect(await callKubelet(port, "/healthz", admin)).toMatchObject({
      code: 500,
      body: expect.stringMatching(/^Authorization error/),
    });
    expect(await callKubelet(port, "/healthz", caller)).toMatchObject({
      code: 500,
      body: expect.stringMatching(/^Authentication error/),
    });
  });
});

describe("certificates", () => {
  test("only tokens get in until the cluster's client CA can be read", async () => {
    const caller = await account([mayReview, rule("get", "nodes/proxy")]);
    const { port, warnings } = await ownServer({ client: await clientOf(caller) });
    expect([await code(admin, "/healthz", port), await code(caller, "/healthz", port)]).toEqual([401, 200]);
    const names = { resourceNames: ["extension-apiserver-authentication"] };
    await grant("User", caller.user, [rule("list", "configmaps", names), rule("watch", "configmaps", names)]);
    await expect.poll(() => code(admin, "/healthz", port)).toBe(200);
    expect(warnings).toEqual([expect.stringMatching(/cannot read the client CA .* only tokens .*forbidden/)]);
  });

  test("a client CA file is followed, may be an intermediate, and a dropped CA ends kept connections", async () => {
    const clientCAFile = join(temporaryDir(), "ca.pem");
    writeFileSync(clientCAFile, `\uFEFF${cluster.authority.cert.replaceAll("\n", "\r\n")}`);
    const { port } = await ownServer({ config: { clientCAFile } });
    const agent = new Agent({ keepAlive: true });
    onTestFinished(() => agent.destroy());
    expect((await callKubelet(port, "/healthz", admin, { agent })).code).toBe(200);

    const authority = await createIntermediate(cluster.authority);
    const newcomer = await adminOf({ authority });
    writeFileAtomic(clientCAFile, authority.cert);
    await expect.poll(() => code(newcomer, "/healthz", port).catch(String)).toBe(200);
    await expect(callKubelet(port, "/healthz", admin, { agent })).rejects.toMatchObject({ code: "ECONNRESET" });
    expect(await code(admin, "/healthz", port)).toBe(401);
  });

  test("a request for one needs only create and get, and a lack of them is told once", async () => {
    const caller = await account([mayReview]);
    const clientCAFile = join(temporaryDir(), "ca.pem");
    writeFileSync(clientCAFile, cluster.authority.cert);
    const config = { clientCAFile, serverTLSBootstrap: true };
    const { port, warnings } = await ownServer({ client: await clientOf(caller), config });
    await expect.poll(() => warnings).toHaveLength(1);
    expect(await code(admin, "/healthz", port)).toBe(200);
    await grant("User", caller.user, [
      { apiGroups: ["certificates.k8s.io"], verbs: ["create", "get"], resources: ["certificatesigningrequests"] },
    ]);
    await expect
      .poll(() => warnings)
      .toEqual([
        expect.stringMatching(/cannot request a certificate.*forbidden/),
        expect.stringContaining("kubectl certificate approve farlet-"),
      ]);
  });

  test("serving files are followed, and a pair that does not match is not served", async () => {
    const dir = temporaryDir();
    const config = { tlsCertFile: join(dir, "cert.pem"), tlsPrivateKeyFile: join(dir, "key.pem") };
    await expect(startServer({ config })).rejects.toThrow(`cannot serve the certificate ${config.tlsCertFile}`);
    const [first, second] = await Promise.all(
      ["first", "second"].map((commonName) => issueCertificate({ commonName, usage: "server" })),
    );
    writeFileSync(config.tlsCertFile, first!.cert);
    writeFileSync(config.tlsPrivateKeyFile, first!.key);
    await expect(startServer({ config: { clientCAFile: config.tlsPrivateKeyFile } })).rejects.toThrow(
      "holds no PEM certificate",
    );
    const { port, warnings } = await ownServer({ config });
    async function served() {
      const socket = connectTls({ host: "127.0.0.1", port, rejectUnauthorized: false });
      await once(socket, "secureConnect");
      const { subject } = new X509Certificate(socket.getPeerCertificate().raw);
      socket.destroy();
      return subject;
    }
    writeFileAtomic(config.tlsCertFile, second!.cert);
    await expect.poll(() => warnings).toEqual([expect.stringContaining("the key is not the certificate's")]);
    expect(await served()).toBe("CN=first");
    writeFileAtomic(config.tlsPrivateKeyFile, second!.key);
    await expect.poll(served).toBe("CN=second");
    expect(await code(admin, "/healthz", port)).toBe(200);
  });
});

describe("connections", () => {
  const closed = (socket: NodeJS.ReadableStream) =>
    new Promise((resolve) =>
      socket
        .on("error", () => {})
        .on("close", resolve)
        .resume(),
    );

  test("have deadlines for the handshake, the headers and idleness, but not for a quiet call", async () => {
    const { own } = await ownServer({ limits: { firstRequestMs: 2000, idleMs: 50 } });
    const log = new PassThrough();
    const { port } = await listen(own, { logs: () => log, exec: execProcess }, [node.pod]);
    const follow = await openKubelet(port, `/containerLogs/${node.path}?follow=true`, admin);
    const cat = await openChannels(
      `wss://127.0.0.1:${port}/exec/${node.path}?command=cat&input=1&output=1`,
      undefined,
      admin,
    );
    const [slow, idle] = [0, 1].map(() => connectTls({ host: "127.0.0.1", port, rejectUnauthorized: false, ...admin }));
    slow!.write("GET /healthz HTTP/1.1\r\nHost: x\r\n");
    idle!.write("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n");
    await Promise.all([connect(port, "127.0.0.1"), slow!, idle!].map(closed));
    log.write("late");
    expect(String((await once(follow, "data"))[0])).toBe("late");
    cat.send(0, "late");
    await expect.poll(() => cat.read(1).toString()).toBe("late");

    await own.close();
    await expect.poll(() => follow.errored?.message).toBe("aborted");
  });

  test("are limited, and silent ones make room", async () => {
    const { own, warnings } = await ownServer({ limits: { connections: 2 } });
    const { port } = await listen(own, { logs: () => new PassThrough() }, [node.pod]);
    const follow = () => openKubelet(port, `/containerLogs/${node.path}?follow=true`, admin);
    const first = await follow();
    const silent = connectTls({ host: "127.0.0.1", port, rejectUnauthorized: false });
    await once(silent, "secureConnect");
    await Promise.all([closed(silent), follow()]);
    await expect(follow()).rejects.toMatchObject({ code: expect.stringMatching(/ECONNRESET|EPIPE/) });
    expect(warnings).toEqual([expect.stringContaining("at their limit")]);
    first.destroy();
    await expect.poll(() => code(admin, "/healthz", port).catch(String)).toBe(200);
  });
});
