import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { debianProgram } from "../../src/dev/programs/debian.ts";
import { findPrograms } from "../../src/dev/programs/find.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { kubeconfigFor } from "../support/account.ts";
import { cluster, ownCluster, temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { FarletProcess, runFarlet } from "../support/farlet.ts";
import { grantsIn } from "../support/grants.ts";
import { freePort } from "../support/ports.ts";

const deployed = (path: string) => fileURLToPath(new URL(`../../deploy/${path}`, import.meta.url));
const chart = deployed("helm/farlet");
const home = temporaryDir();
let paths: Record<string, string>;

beforeAll(async () => {
  const helm = { name: "kubernetes-helm", version: "4.2.0", programs: ["helm"], versionArgs: ["version"] };
  paths = await findPrograms([{ ...helm, fits: ({ major }) => major >= 4, needs: "4 or later" }]);
  paths.promtool = await debianProgram(cacheDir(process.env), "prometheus", "promtool");
});

const run = async (program: string, ...args: string[]) =>
  (await promisify(execFile)(paths[program], args, { env: { HOME: home } })).stdout;

function saved(content: object) {
  const file = join(temporaryDir(), "file.json");
  writeFileSync(file, JSON.stringify(content));
  return file;
}

/** Roles are compared by what they allow. Helm makes the namespace itself, and must keep the definitions. */
function meaningOf(yaml: string) {
  const objects = parseAllDocuments(yaml, { version: "1.1" }).flatMap((document) => document.toJS() ?? []);
  const rest = objects
    .filter(({ kind }) => kind !== "Namespace")
    .map((object) => [
      `${object.kind} ${object.metadata.namespace} ${object.metadata.name}`,
      { ...object, rules: undefined, metadata: { ...object.metadata, annotations: undefined } },
    ]);
  return { grants: grantsIn(objects), ...Object.fromEntries(rest) };
}

const west = { type: "cluster", node: "west", kubeconfig: "west.yaml" };

test.for([
  { providers: [{ type: "simulated", count: 3, labels: { note: "a.b" } }] },
  {
    providers: [
      { type: "cluster", node: "west", peered: true, network: "gateway" },
      { type: "cluster", node: "east", peered: true, network: "none" },
    ],
    admission: {},
  },
  { controllers: { collaSet: { ruleWebhooks: ["10.96.0.0/12"] } }, admission: {} },
  { providers: [{ type: "simulated", node: "n".repeat(70), outageTolerance: "1h", namespaces: ["a"] }], admission: {} },
  {
    providers: [west],
    admission: true,
    kubeconfig: "<mine>",
    kubelet: { address: "10.0.0.1", serverTLSBootstrap: true, relay: true },
  },
  {
    providers: [{ ...west, services: false, storageClasses: {}, namespaces: ["a", "b"] }],
    admission: false,
    "x-note": "none",
  },
  {
    providers: [
      { type: "modules", mqtt: { username: "<&>" } },
      { type: "modules", node: "two", peerReplicas: false },
    ],
  },
  {
    providers: [{ type: "modules", http: {}, peerReplicas: false, namespaces: ["default"] }],
    kubelet: { clientCAFile: cluster.kubeconfig },
  },
  { controllers: { collaSet: {}, nodeLifecycle: { mode: "replace" }, podCIDR: { clusterCIDRs: ["10.244.0.0/16"] } } },
  { controllers: { nodeLifecycle: { dryRun: true } } },
])("the chart gives what farlet manifests does for %j", async (config) => {
  const replicas = config.controllers ? 2 : 1;
  const own = await runFarlet("manifests", "-c", saved(config), "-n", "ops", "--name", "f", `--replicas=${replicas}`);
  expect(own.stderr).toBe("");
  expect(meaningOf(await run("helm", "template", "f", chart, "-n", "ops", "-f", saved({ config, replicas })))).toEqual(
    meaningOf(own.stdout),
  );
});

test.for([
  { podRanges: [], hubRanges: [] },
  { podRanges: ["192.168.0.0/16", "10.1.0.0/16"], hubRanges: [] },
  { podRanges: [], hubRanges: ["10.9.0.0/20"] },
  { podRanges: ["192.168.0.0/16"], hubRanges: ["10.9.0.0/20"] },
])("the chart gives the gateway that farlet manifests does for %j", async (ranges) => {
  const flags = Object.entries(ranges).flatMap(([key, list]) =>
    list.length > 0 ? `--${key.replace("R", "-r")}=${list.join(",")}` : [],
  );
  const own = await runFarlet("manifests", "--gateway", "-n", "ops", "--image=a/b:1", ...flags);
  expect(own.stdout).toContain("kind: DaemonSet");
  const values = saved({ gateway: { enabled: true, ...ranges }, image: "a/b:1" });
  expect(meaningOf(await run("helm", "template", "f", chart, "-n", "ops", "-f", values))).toEqual(
    meaningOf(own.stdout),
  );
});

test.for([
  [{}, "there is nothing to run"],
  [{ providers: [{ type: "slurm", workDir: "/w" }] }, "the provider slurm runs on its host"],
  [{ providers: [{ type: "simulated", cuont: 1 }] }, "cuont"],
  [{ providers: [{ type: "cluster" }] }, "kubeconfig"],
  // With any of these, rights that are meant for some namespaces would be granted in all.
  [{ providers: [{ ...west, namespaces: [] }] }, "namespaces"],
  [{ providers: [{ ...west, namespaces: [""] }] }, "namespaces"],
  [{ providers: [{ ...west, namespaces: null }] }, "namespaces"],
  [{ providers: [west], kubelet: { clientCAFile: null } }, "clientCAFile"],
  [{ controllers: { nodeLifecycle: { dryRun: null } } }, "dryRun"],
  [{ controllers: { nodeLifecycle: { mode: "instead" } } }, "mode"],
] as const)("the chart and its schema refuse %j", async ([config, cause]) => {
  await expect(run("helm", "template", "f", chart, "-f", saved({ config }))).rejects.toThrow(cause);
});

test("the chart installs under the strictest pod security, its account and configuration work, and it uninstalls", async () => {
  // Definitions belong to a whole cluster, and other tests make them too.
  const plane = await ownCluster();
  onTestFinished(() => plane.stop());
  const namespace = await plane.createNamespace("chart");
  const helm = (...args: string[]) => run("helm", "--kubeconfig", plane.kubeconfig, "-n", namespace, ...args);
  const kubectl = (...args: string[]) => plane.kubectl(["-n", namespace, ...args]);
  await kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted");
  const config = { providers: [{ type: "simulated", node: namespace }], admission: {}, controllers: { collaSet: {} } };
  const install = (...flags: string[]) =>
    helm("upgrade", "--install", "farlet", chart, "-f", saved({ config }), ...flags);
  await install();
  await eventually(() => kubectl("get", "pods", "-o", "name")).toMatch(/^pod\/farlet-/);

  // No kubelet runs that pod here, so its process is started by hand.
  const inPod = JSON.parse(JSON.parse(await kubectl("get", "configmap", "farlet", "-o", "json")).data["farlet.json"]);
  const [kubeconfig, listen] = await Promise.all([kubeconfigFor(plane, namespace, "farlet"), freePort()]);
  const farlet = new FarletProcess(plane, { ...inPod, stateDir: temporaryDir(), monitoring: { listen }, kubeconfig });
  onTestFinished(() => farlet.dispose());
  await farlet.start();
  expect((await fetch(`http://127.0.0.1:${listen}/readyz`)).status).toBe(200);
  expect(farlet.log).not.toContain("forbidden");
  await farlet.kill("SIGTERM");

  const webhooks = () => kubectl("get", "mutatingwebhookconfigurations", "-o", "jsonpath={.items[*].webhooks[*].name}");
  await install();
  expect(await webhooks()).toBe("pods.farlet.io collaset-check.farlet.io collaset-delete.farlet.io");
  await helm("uninstall", "farlet");
  expect(await webhooks()).toBe("");
  const definition = ["crd", "collasets.apps.kusionstack.io"];
  const uid = () => kubectl("get", ...definition, "-o", "jsonpath={.metadata.uid}");
  const kept = await uid();

  // As if something else had made the definition, in a form of its own.
  await kubectl("label", ...definition, "app.kubernetes.io/managed-by-");
  await kubectl("annotate", ...definition, "meta.helm.sh/release-name-", "meta.helm.sh/release-namespace-");
  const path = "/spec/versions/0/schema/openAPIV3Schema/description";
  await kubectl("patch", ...definition, "--type=json", "-p", JSON.stringify([{ op: "add", path, value: "Theirs" }]));
  await expect(install()).rejects.toThrow("invalid ownership metadata");
  await install("--take-ownership", "--force-conflicts");
  expect(await uid()).toBe(kept);
  expect(await kubectl("get", ...definition, "-o", "json")).not.toContain("Theirs");
});

test("Prometheus takes the alerts, and the dashboard's queries", async () => {
  expect(await run("promtool", "check", "rules", deployed("monitoring/alerts.yaml"))).toContain("8 rules found");
  const { panels } = (await import("../../deploy/monitoring/dashboard.json")).default;
  const rules = panels.map(({ id, targets }) => ({
    record: `panel${id}`,
    expr: targets[0].expr.replace("$__rate_interval", "5m"),
  }));
  expect(await run("promtool", "check", "rules", saved({ groups: [{ name: "panels", rules }] }))).toContain(
    "12 rules found",
  );
});
