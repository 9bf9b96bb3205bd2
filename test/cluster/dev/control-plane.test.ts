import { existsSync, readdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findPrograms } from "../../../src/dev/programs/find.ts";
import { etcd, kubernetesClient, kubernetesServer } from "../../../src/dev/programs/pins.ts";
import { issueCertificate, startControlPlane, type KeyPair } from "../../../src/testing.ts";
import { cluster, ownCluster, temporaryDir } from "../../support/cluster.ts";
import { processesNaming } from "../../support/processes.ts";

const read = (dir: string, path: string) => readFileSync(join(dir, "control-plane", path), "utf8");
const portsOf = (dir: string): Record<string, number> => JSON.parse(read(dir, "cluster.json")).ports;
const ports = portsOf(cluster.dir);

function statusOf(port: number, path: string, caller?: KeyPair) {
  const ca = [cluster.authority.cert, read(cluster.dir, "pki/etcd-ca.crt")];
  return new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port, path, ca, agent: false, ...caller }, (response) =>
      resolve(response.resume().statusCode),
    ).on("error", reject);
  });
}

describe("other users of the host", () => {
  test.each(["etcd", "etcdPeer"])("the port %s wants a certificate of etcd's own authority", async (name) => {
    const own = { cert: read(cluster.dir, "pki/etcd-client.crt"), key: read(cluster.dir, "pki/etcd-client.key") };
    const ofCluster = await issueCertificate({ commonName: "user", usage: "client", issuer: cluster.authority });
    expect(await statusOf(ports[name], "/version", own)).toBe(200);
    const refusal = /bad certificate|certificate required|unknown ca|ECONNRESET|EPIPE|socket hang up/;
    await expect(statusOf(ports[name], "/version")).rejects.toThrow(refusal);
    await expect(statusOf(ports[name], "/version", ofCluster)).rejects.toThrow(refusal);
  });

  test.each(["apiServer", "scheduler", "controllerManager"])("%s tells a stranger only its health", async (name) => {
    expect(await statusOf(ports[name], "/healthz")).toBe(200);
    // Only the API server has this path.
    expect(await statusOf(ports[name], "/version")).toBe(name === "apiServer" ? 401 : 404);
    for (const path of ["/metrics", "/configz", "/api/v1/secrets"]) {
      expect(await statusOf(ports[name], path)).toBeOneOf([401, 403]);
    }
  });

  test("the servers listen on their five loopback ports and nowhere else", () => {
    const sockets = processesNaming(`${cluster.dir}/control-plane/pki`).flatMap((pid) =>
      readdirSync(`/proc/${pid}/fd`).map((fd) => {
        try {
          return readlinkSync(`/proc/${pid}/fd/${fd}`);
        } catch {
          return "closed meanwhile";
        }
      }),
    );
    const listening = ["/proc/net/tcp", "/proc/net/tcp6"]
      .filter((table) => existsSync(table))
      .flatMap((table) => readFileSync(table, "utf8").split("\n"))
      .map((line) => line.trim().split(/\s+/))
      .filter((fields) => fields[3] === "0A" && sockets.includes(`socket:[${fields[9]}]`))
      .map((fields) => fields[1]);
    const expected = Object.values(ports).map((port) => `0100007F:${port.toString(16).toUpperCase()}`);
    expect(new Set(listening)).toEqual(new Set(expected));
  });
});

test("tokens, RBAC and the published authorities are as in any cluster", async () => {
  const namespace = await cluster.createNamespace("dev");
  const token = (await cluster.kubectl(["create", "token", "default", "-n", namespace])).trim();
  const input = JSON.stringify({ apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec: { token } });
  const user = await cluster.kubectl(["create", "-f", "-", "-o", "jsonpath={.status.user.username}"], { input });
  expect(user).toBe(`system:serviceaccount:${namespace}:default`);
  expect((await cluster.tryKubectl(["get", "secrets", "--as", user])).stderr).toContain("Forbidden");

  const data = async (name: string, where: string) =>
    JSON.parse(await cluster.kubectl(["get", "configmap", name, "-n", where, "-o", "json"])).data;
  await expect.poll(() => data("kube-root-ca.crt", namespace)).toEqual({ "ca.crt": cluster.authority.cert });
  expect(await data("extension-apiserver-authentication", "kube-system")).toMatchObject({
    "client-ca-file": cluster.authority.cert,
    "requestheader-client-ca-file": read(cluster.dir, "pki/front-proxy-ca.crt"),
  });
});

test("an approved certificate request is signed", async () => {
  await import("reflect-metadata");
  const x509 = await import("@peculiar/x509");
  const signingAlgorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await crypto.subtle.generateKey(signingAlgorithm, false, ["sign", "verify"]);
  const request = await x509.Pkcs10CertificateRequestGenerator.create({ name: "CN=someone", keys, signingAlgorithm });
  const input = JSON.stringify({
    apiVersion: "certificates.k8s.io/v1",
    kind: "CertificateSigningRequest",
    metadata: { generateName: "dev-" },
    spec: {
      request: btoa(request.toString("pem")),
      signerName: "kubernetes.io/kube-apiserver-client",
      usages: ["client auth"],
    },
  });
  const name = (await cluster.kubectl(["create", "-f", "-", "-o", "name"], { input })).trim();
  await cluster.kubectl(["certificate", "approve", name]);
  await expect
    .poll(async () => atob(await cluster.kubectl(["get", name, "-o", "jsonpath={.status.certificate}"])))
    .toContain("BEGIN CERTIFICATE");
});

test("a component that cannot start is reported with its log, and no process is left", async () => {
  const dir = temporaryDir();
  await expect(startControlPlane({ dir, flags: { apiServer: ["--no-such-flag"] } })).rejects.toThrow(
    /kube-apiserver ended with exit code 1.*unknown flag: --no-such-flag/s,
  );
  expect(processesNaming(dir)).toEqual([]);
});

test("a port that is taken at the last moment is given up, and a component can be stopped and started", async () => {
  const binDir = temporaryDir();
  const { etcd: realEtcd, ...others } = await findPrograms([etcd, kubernetesServer, kubernetesClient]);
  for (const [name, path] of Object.entries(others)) symlinkSync(path, join(binDir, name));
  // The first time, the real etcd is sent to the port of the shared cluster's, which it cannot bind.
  const script = `#!/bin/sh
    if [ "$1" = --version ] || [ -e ${binDir}/tried ]; then exec '${realEtcd}' "$@"; fi
    : > ${binDir}/tried
    exec '${realEtcd}' "$@" --listen-client-urls=https://127.0.0.1:${ports.etcd}`;
  writeFileSync(join(binDir, "etcd"), script, { mode: 0o755 });
  const own = await ownCluster({ binDir, components: [] });
  onTestFinished(() => own.stop());
  expect(read(own.dir, "logs/etcd.log.1")).toContain("address already in use");
  expect(own.pidOf("scheduler")).toBeUndefined();

  await own.stopComponent("etcd");
  expect(own.pidOf("etcd")).toBeUndefined();
  await own.startComponent("etcd");
  await expect.poll(() => own.kubectl(["get", "namespaces"])).toContain("kube-system");
  await own.stop();
  expect(processesNaming(own.dir)).toEqual([]);
});
