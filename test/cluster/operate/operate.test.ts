// One installation's life, in order, on a cluster of its own: doctor, manifests, run, status, metrics, drain and removal.

import { execFile, spawn } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { identify } from "../../../src/host/process-identity.ts";
import { createAuthority } from "../../../src/pki/certificates.ts";
import { kubeconfigFor } from "../../support/account.ts";
import { ownCluster, temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { applyManifests, farletCommand, FarletProcess, runFarlet } from "../../support/farlet.ts";
import { mailbox } from "../../support/mailbox.ts";
import { shell, workspace, type Workspace } from "../../support/pods.ts";
import { freePort, listenOnAnyPort } from "../../support/ports.ts";

const fromRoot = (path: string) => readFileSync(new URL(`../../../${path}`, import.meta.url), "utf8");
const box = mailbox();
let plane: Awaited<ReturnType<typeof ownCluster>>;
let farlet: FarletProcess;
let pods: Workspace;
let config;
let port: number;

beforeAll(async () => {
  [plane, port] = await Promise.all([ownCluster(), freePort()]);
  pods = await workspace(plane, "host");
  await plane.kubectl(["create", "serviceaccount", "nobody"]);
  config = {
    kubeconfig: await kubeconfigFor(plane, "default", "nobody"),
    kubelet: { ports: "12000-12019" },
    monitoring: { listen: port },
    admission: {},
    storage: { path: temporaryDir() },
    providers: [
      { type: "local", node: "host", runtime: "process" },
      { type: "simulated", node: "sim", count: 2 },
    ],
    controllers: { collaSet: {}, nodeLifecycle: {} },
  };
  farlet = new FarletProcess(plane, config);
});

afterAll(async () => {
  pods?.close();
  await farlet?.dispose();
  await plane?.stop();
});

async function doctor(...args: string[]) {
  const { code, stdout, stderr } = await runFarlet("doctor", "-c", farlet.file, "-o", "json", ...args);
  expect(stderr).toBe("");
  const bySubject = JSON.parse(stdout).checks.map(({ subject, outcome, message }) => [
    subject,
    `${outcome}: ${message}`,
  ]);
  return { code, ...Object.fromEntries(bySubject) };
}

const dial = "call to a kubelet port";
const monitored = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
const metrics = async () => (await monitored("/metrics")).text();
const says = (text: string) => expect.stringContaining(text);

test("doctor names the rights, kinds and ports that are missing", async () => {
  const squatter = createServer();
  onTestFinished(() => void squatter.close());
  const controllers = {
    nodeLifecycle: { mode: "replace", gracePeriod: "5s" },
    podCIDR: { clusterCIDRs: ["10.244.0.0/16"] },
    collaSet: {},
  };
  farlet.configure(plane, {
    ...config,
    controllers,
    kubelet: { ports: "12000-12001" },
    monitoring: { listen: await listenOnAnyPort(squatter) },
  });
  expect(await doctor()).toMatchObject({
    code: 1,
    "API server": says("ok: "),
    rights: expect.stringMatching(/^failed: .*list nodes.* more: .*farlet manifests/),
    "custom resources": says("skipped: "),
    StorageClass: says("skipped: "),
    "kubelet ports": says("widen kubelet.ports to at least 3"),
    nodeLifecycle: expect.stringMatching(
      /^warning: gracePeriod is too short.*-taint-eviction-controller,-node-ipam-controller/,
    ),
    "podCIDR: service ranges": expect.stringMatching(/^skipped: .*--admin-kubeconfig/),
    "monitoring port": says("failed: another program has port"),
    "host: runtime process": says("warning: "),
    [dial]: says("--admin-kubeconfig"),
  });
});

test("with the manifests applied, the API server reaches a port that doctor opens, and nothing is left", async () => {
  await applyManifests(plane, "-c", farlet.file);
  config.kubeconfig = await kubeconfigFor(plane, "farlet-system", "farlet");
  farlet.configure(plane, config);
  await eventually(() => doctor("--admin-kubeconfig", plane.kubeconfig)).toMatchObject({
    code: 0,
    "custom resources": "ok: all 5 kinds are served",
    StorageClass: says("ok: farlet will make"),
    [dial]: "ok: the API server reaches 127.0.0.1:12000",
  });
  expect([await plane.kubectl(["get", "nodes,pods", "-o", "name"]), existsSync(farlet.stateDir)]).toEqual(["", false]);
});

test("doctor finds pod ranges that take in the Services' addresses", async () => {
  onTestFinished(() => farlet.configure(plane, config));
  const podCIDR = { clusterCIDRs: ["10.0.0.0/8"] };
  farlet.configure(plane, { ...config, controllers: { podCIDR } });
  const finding = async () => (await doctor("--admin-kubeconfig", plane.kubeconfig))["podCIDR: service ranges"];
  expect(await finding()).toMatch(/^failed: .*overlap.* 10.96.0.0\/16: .*serviceCIDRs/);
  farlet.configure(plane, { ...config, controllers: { podCIDR: { ...podCIDR, serviceCIDRs: ["10.96.0.0/16"] } } });
  expect(await finding()).toBe("ok: no pod gets an address of 10.96.0.0/16");
});

test("doctor says what to change when the API server cannot get through, or is not let in", async () => {
  const clientCAFile = join(temporaryDir(), "another-ca.pem");
  writeFileSync(clientCAFile, (await createAuthority("another")).cert);
  for (const [kubelet, remedy] of [
    [{ address: "127.0.0.2", listenAddress: "127.0.0.1" }, /connection refused.*set kubelet.address/],
    [{ clientCAFile }, /set kubelet.clientCAFile/],
  ] as const) {
    farlet.configure(plane, { ...config, kubelet: { ...config.kubelet, ...kubelet } });
    expect((await doctor("--kubeconfig", plane.kubeconfig))[dial]).toMatch(remedy);
  }
  farlet.configure(plane, config);
});

test("status shows nodes, leaders and why pods wait, once and as they change", async () => {
  await farlet.start();
  const watching = spawn(process.execPath, [farletCommand, "status", "-c", farlet.file, "--watch", "-o", "json"]);
  onTestFinished(() => void watching.kill());
  let lines = "";
  watching.stdout.on("data", (chunk) => (lines += chunk));
  const latest = () => JSON.parse(lines.split("\n").at(-2) ?? "{}");
  await eventually(latest).toMatchObject({ waiting: [] });

  await pods.apply("runs", { containers: [shell(`echo $$$$ >${box.path("pid")}; exec sleep 600`)] });
  await pods.apply("needs", { containers: [shell("true", { envFrom: [{ secretRef: { name: "absent" } }] })] });
  await pods.apply("untolerant", { containers: [shell("true")], tolerations: [] });
  await eventually(latest).toMatchObject({
    nodes: [
      { name: "host", provider: "local", status: "Ready", pods: { ready: 1, waiting: 1 } },
      { name: "sim-0" },
      { name: "sim-1" },
    ],
    leaders: ["collaset", "nodelifecycle"].map((name) => ({ role: `controller-${name}`, leader: expect.any(String) })),
    waiting: [
      { name: "needs", node: "host", message: says("absent") },
      { name: "untolerant", node: null, reason: "Unschedulable" },
    ],
  });
  const { stdout } = await runFarlet("status", "--kubeconfig", plane.kubeconfig);
  expect(stdout).toMatch(/^NODE .*\nhost +local +Ready +\S+ +1 +1 +0 +ok\n/);
  expect(stdout).toMatch(/^webhooks-host +\w/m);
});

test("beside a running farlet, doctor calls its first and last port", async () => {
  expect(await doctor("--admin-kubeconfig", plane.kubeconfig)).toMatchObject({
    code: 0,
    StorageClass: expect.stringMatching(/^ok: .* has its volumes in/),
    [dial]: "ok: the API server reaches 127.0.0.1:12000 and 127.0.0.1:12002",
  });
});

test("doctor finds a StorageClass that belongs to another folder, and makes nothing in this one", async () => {
  const path = temporaryDir();
  onTestFinished(() => farlet.configure(plane, config));
  farlet.configure(plane, { ...config, storage: { path } });
  expect((await doctor()).StorageClass).toMatch(/^failed: .* belongs to farlet.io\/folders-.*storage.className/);
  expect(readdirSync(path)).toEqual([]);
});

test("the metrics count what happened, and have every name that the alerts, the dashboard and the manual use", async () => {
  await eventually(metrics).toContain('farlet_pod_start_duration_seconds_count{entry="host"} 1');
  const text = await metrics();
  expect(text.split("\n")).toEqual(
    expect.arrayContaining([
      'farlet_nodes{entry="sim",state="ready"} 2',
      'farlet_pod_start_duration_seconds_count{entry="sim"} 0',
      'farlet_pods{entry="host",phase="Running"} 1',
      'farlet_backend_up{entry="host",provider="local"} 1',
      'farlet_leader{role="controller-collaset"} 1',
      "farlet_api_reachable 1",
      says('farlet_queue_depth{queue="pod_status"}'),
      says('method="PUT",code="200"}'),
    ]),
  );
  expect(text).not.toMatch(/code="403"|queue="other"/);
  const namesIn = (source: string) =>
    new Set(source.match(/\bfarlet_\w+/g)!.map((name) => name.replace(/_bucket$/, "")));
  const served = namesIn(text.match(/^# TYPE .*/gm)!.join());
  expect(namesIn(fromRoot("docs/guides/operating.md"))).toEqual(served);
  const used = namesIn(fromRoot("deploy/monitoring/alerts.yaml") + fromRoot("deploy/monitoring/dashboard.json"));
  expect([...used].filter((name) => !served.has(name))).toEqual([]);
});

test("without the API server farlet is alive and not ready, and doctor and status say why", async () => {
  const codes = () => Promise.all(["/livez", "/readyz"].map(async (path) => (await monitored(path)).status));
  expect(await codes()).toEqual([200, 200]);
  await plane.stopComponent("apiServer");
  await eventually(codes).toEqual([200, 503]);
  expect(await doctor()).toMatchObject({
    code: 1,
    "API server": says("refused"),
    rights: says("skipped"),
    "state folder": says("ok"),
  });
  expect(await runFarlet("status", "-c", farlet.file)).toMatchObject({ code: 1, stderr: says("refused") });
  await plane.startComponent("apiServer");
  await eventually(codes).toEqual([200, 200]);
});

test("doctor takes the ports of a killed farlet for no fault, and tells of ports outside its range", async () => {
  await farlet.kill();
  const dialled = async () => (await doctor("--kubeconfig", plane.kubeconfig))[dial];
  expect(await dialled()).toBe("ok: the API server reaches 127.0.0.1:12000");
  await farlet.start();
  farlet.configure(plane, { ...config, kubelet: { ports: "12020-12029" } });
  expect(await dialled()).toMatch(/^warning: .* another farlet has an entry of the same name/);
  farlet.configure(plane, config);
});

test("SIGTERM gives the nodes up at once, and leaves pods running", async () => {
  expect(await farlet.kill("SIGTERM")).toBe(0);
  const { nodes, leaders } = JSON.parse((await runFarlet("status", "-c", farlet.file, "-o", "json")).stdout);
  expect([nodes.map(({ status }) => status), leaders.map(({ leader }) => leader)]).toEqual([
    Array(3).fill("Unserved"),
    [null, null],
  ]);
  expect(identify(box.pid("pid"))).toBeDefined();
  await farlet.start();
});

test("the manual's steps drain the nodes and remove all that farlet made", async () => {
  const section = fromRoot("docs/guides/operating.md").split("## Removing farlet")[1];
  const [drain, remove] = Array.from(section.matchAll(/```sh\n(.*?)```/gs), ([, lines]) => lines);
  writeFileSync(join(farlet.dir, "farlet.yaml"), readFileSync(farlet.file));
  const env = {
    PATH: `${dirname(plane.kubectlPath)}:${process.env.PATH}`,
    KUBECONFIG: plane.kubeconfig,
    HOME: farlet.dir,
  };
  const command = `farlet() { "${process.execPath}" "${farletCommand}" "$@"; }\n`;
  const follow = (lines: string) =>
    promisify(execFile)("bash", ["-eo", "pipefail", "-c", command + lines], { env, cwd: farlet.dir });

  await follow(drain);
  expect(identify(box.pid("pid"))).toBeUndefined();
  await farlet.kill("SIGTERM");
  await follow(remove);
  const kinds =
    "nodes,leases,storageclasses,mutatingwebhookconfigurations,crds,clusterroles,clusterrolebindings,roles,rolebindings,namespaces";
  const left = async () =>
    (await plane.kubectl(["get", kinds, "-A", "-o", "name"])).match(/.*(farlet|kusion|\/host|\/sim).*/g);
  await eventually(left).toBeNull();
  expect(existsSync(farlet.stateDir)).toBe(false);
});
