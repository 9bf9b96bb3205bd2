// The real metrics-server, built with Go and run on loopback beside a control plane.

import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { runProgram } from "../../src/dev/run-program.ts";
import { spawnGuarded } from "../../src/host/guarded-process.ts";
import { kubeconfigFor } from "./account.ts";
import { manifestsOf, temporaryDir, type Cluster } from "./cluster.ts";
import { freePort } from "./ports.ts";

const namespace = "kube-system";

/** A service account with these rules, and with roles that the cluster already has. */
function account(name: string, rules: object[], roles: { kind: string; name: string }[] = []) {
  const apiVersion = "rbac.authorization.k8s.io/v1";
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace } },
    { apiVersion, kind: "ClusterRole", metadata: { name }, rules },
    ...[{ kind: "ClusterRole", name }, ...roles].map((roleRef) => ({
      apiVersion,
      kind: `${roleRef.kind}Binding`,
      metadata: { name: `${name}:${roleRef.name}`, namespace },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", ...roleRef },
      subjects: [{ kind: "ServiceAccount", name, namespace }],
    })),
  ];
}

/** What metrics-server needs of the cluster. Of a kubelet port it may only get `nodes/metrics`. */
function installation(port: number) {
  const name = "metrics-server";
  const rules = [
    { apiGroups: [""], resources: ["nodes/metrics"], verbs: ["get"] },
    { apiGroups: [""], resources: ["nodes", "pods"], verbs: ["get", "list", "watch"] },
  ];
  return [
    ...account(name, rules, [
      { kind: "ClusterRole", name: "system:auth-delegator" },
      { kind: "Role", name: "extension-apiserver-authentication-reader" },
    ]),
    // An endpoint may not be on loopback, but an external name may.
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name, namespace },
      spec: { type: "ExternalName", externalName: "127.0.0.1" },
    },
    {
      apiVersion: "apiregistration.k8s.io/v1",
      kind: "APIService",
      metadata: { name: "v1beta1.metrics.k8s.io" },
      spec: {
        group: "metrics.k8s.io",
        version: "v1beta1",
        groupPriorityMinimum: 100,
        versionPriority: 100,
        insecureSkipTLSVerify: true,
        service: { name, namespace, port },
      },
    },
  ];
}

export async function buildMetricsServer({ signal }: TestContext) {
  const program = join(temporaryDir(), "metrics-server");
  const build = join(import.meta.dirname, "../interop/metrics-server/build");
  await runProgram(build, [program], { env: process.env, timeoutMs: 1_200_000, signal });
  return program;
}

/** It runs until the test ends. `trust` is the flag that says how it checks a kubelet's certificate. */
export async function startMetricsServer(context: TestContext, program: string, plane: Cluster, trust: string) {
  const [dir, port] = [temporaryDir(), await freePort()];
  await plane.kubectl(["apply", "-f", "-"], { input: manifestsOf(installation(port)) });
  const kubeconfig = await kubeconfigFor(plane, namespace, "metrics-server");
  const args = [
    ...["kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"].map((flag) => `--${flag}=${kubeconfig}`),
    "--bind-address=127.0.0.1",
    `--secure-port=${port}`,
    `--cert-dir=${join(dir, "certificates")}`,
    trust,
    "--kubelet-preferred-address-types=InternalIP",
    "--kubelet-use-node-status-port",
    "--metric-resolution=10s",
    "--kubelet-request-timeout=9s",
  ];
  const output = openSync(join(dir, "log"), "w");
  const server = spawnGuarded(program, args, { env: {}, output });
  closeSync(output);
  context.onTestFailed(() => console.error(readFileSync(join(dir, "log"), "utf8")));
  context.onTestFinished(async () => {
    server.kill("SIGKILL");
    await server.ended;
  });
}
