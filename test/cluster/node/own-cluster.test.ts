import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { identify } from "../../../src/host/process-identity.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { cluster as otherCluster, ownCluster, temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { mailbox } from "../../support/mailbox.ts";
import { condition, firstContainer, shell, workspace } from "../../support/pods.ts";

// These tests need a control plane with short timers and an audit log, and one stops its API server.
const auditDir = temporaryDir();
const policy = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["ResponseStarted", "ResponseComplete"],
  rules: [{ level: "Metadata" }],
};
writeFileSync(join(auditDir, "policy.json"), JSON.stringify(policy));
const cluster = await ownCluster({
  flags: {
    apiServer: [
      `--audit-policy-file=${join(auditDir, "policy.json")}`,
      `--audit-log-path=${join(auditDir, "log")}`,
      "--default-unreachable-toleration-seconds=2",
      "--default-not-ready-toleration-seconds=2",
    ],
    controllerManager: ["--node-monitor-grace-period=12s", "--node-monitor-period=1s", "--node-eviction-rate=10"],
  },
});
afterAll(() => cluster.stop());

/** farlet's requests so far, as the API server logged them on arrival. */
function requests(matches: (object: Record<string, string>) => boolean): string[] {
  const entries = readFileSync(join(auditDir, "log"), "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  return entries
    .filter(({ userAgent, objectRef }) => userAgent?.startsWith("farlet/") && objectRef && matches(objectRef))
    .map(
      ({ verb, objectRef }) =>
        `${verb} ${objectRef.resource}${objectRef.subresource ? `/${objectRef.subresource}` : ""}`,
    );
}

async function farletWith(providers: object[], kubelet: object = {}) {
  const farlet = new FarletProcess(cluster, { kubelet: { nodeLeaseDuration: "4s", ...kubelet }, providers } as never);
  onTestFinished(() => farlet.dispose());
  return farlet.start();
}

async function podsOn(node: string) {
  const pods = await workspace(cluster, node);
  onTestFinished(() => pods.close());
  return pods;
}

describe("requests", () => {
  test.for([
    { type: "simulated", node: "counted-simulated" },
    { type: "local", node: "counted-local", runtime: "process" },
  ])("a pod that starts at once costs one write to Ready, and three in all: $type", async (provider) => {
    // On a busy machine "at once" can be more than the default delay.
    await farletWith([provider], { startingStatusDelay: "1m" });
    const pods = await podsOn(provider.node);
    const forPod = () => requests(({ resource, namespace }) => resource === "pods" && namespace === pods.namespace);
    await pods.apply("p", { containers: [shell("exec sleep 600")] });
    await pods.ready("p");
    expect(forPod()).toEqual(["update pods/status"]);
    await pods.kubectl(["delete", "pod", "p"]);
    expect(forPod()).toEqual(["update pods/status", "update pods/status", "delete pods"]);
  });

  test("a settled node writes nothing but its Lease, also after a restart", async () => {
    // In the usual range, another test's node could take its port during the restart.
    const farlet = await farletWith([{ type: "simulated", node: "settled" }], { ports: "11300-11399" });
    const pods = await podsOn("settled");
    await pods.apply("p", { containers: [shell("true")] });
    await pods.ready("p");
    const all = () => requests(({ name, namespace }) => name === "settled" || namespace === pods.namespace);
    await eventually(all).toContain("create events");
    const before = all().length;
    const isWrite = (request: string) => !/^(get|list|watch) /.test(request);

    await eventually(() => all().length).toBeGreaterThan(before + 4);
    expect(new Set(all().slice(before))).toEqual(new Set(["update leases"]));
    await farlet.kill();
    await farlet.start();
    const restarted = all().length;
    await eventually(() => all().length).toBeGreaterThan(restarted + 4);
    expect(new Set(all().slice(before).filter(isWrite))).toEqual(new Set(["update leases"]));
  });

  test("an unchanged node status is written each time that its report is due", async () => {
    await farletWith([{ type: "simulated", node: "reporting" }], { nodeStatusReportFrequency: "2s" });
    const pods = await podsOn("reporting");
    const ready = async () => condition(await pods.client.get(resources.nodes, { name: "reporting" }), "Ready");
    const first = await ready();
    await eventually(async () => (await ready())?.lastHeartbeatTime).not.toBe(first?.lastHeartbeatTime);
    expect((await ready())?.lastTransitionTime).toBe(first?.lastTransitionTime);
  });

  test("only the Secrets and ConfigMaps that our pods use are read", async () => {
    await farletWith([{ type: "local", node: "frugal", runtime: "process" }]);
    const pods = await podsOn("frugal");
    await pods.kubectl(["create", "secret", "generic", "used"]);
    await pods.apply("p", {
      restartPolicy: "Never",
      containers: [shell("true", { envFrom: [{ secretRef: { name: "used" } }] })],
    });
    await pods.phase("p", "Succeeded");
    expect(requests(({ resource, name }) => resource === "secrets" && name === "used")).toContain("list secrets");
    expect(requests(({ resource, name }) => ["secrets", "configmaps"].includes(resource!) && !name)).toEqual([]);
    const podLists = readFileSync(join(auditDir, "log"), "utf8")
      .split("\n")
      .filter((line) => /"\/api\/v1\/pods\?.*"farlet\//.test(line));
    expect([podLists.length > 0, podLists.filter((line) => !line.includes("spec.nodeName"))]).toEqual([true, []]);
  });
});

test("with outageTolerance a pod outlasts an outage that evicts one without it", async () => {
  const local = { type: "local", runtime: "process" };
  await farletWith([{ type: "simulated", node: "alive", count: 12 }]);
  const farlet = await farletWith([
    { ...local, node: "tolerant", outageTolerance: "1h" },
    { ...local, node: "plain" },
  ]);
  const [tolerant, plain] = await Promise.all([podsOn("tolerant"), podsOn("plain")]);
  await Promise.all([tolerant, plain].map((pods) => pods.apply("p", { containers: [shell("exec sleep 600")] })));
  const [before] = await Promise.all([tolerant.ready("p"), plain.ready("p")]);

  await farlet.kill();
  await plain.until("p", ({ metadata }) => metadata.deletionTimestamp);
  await tolerant.ready("p", "False");
  // This pod has the default toleration, and reaches the node after the outage began: its eviction comes later than p's would.
  await eventually(
    async () => (await tolerant.client.get(resources.nodes, { name: "tolerant" })).spec?.taints,
  ).toContainEqual(expect.objectContaining({ key: "node.kubernetes.io/unreachable", effect: "NoExecute" }));
  await tolerant.apply("witness", { nodeName: "tolerant", containers: [shell("exec sleep 600")] });
  await tolerant.until("witness", ({ metadata }) => metadata.deletionTimestamp);

  await farlet.start();
  await plain.gone("p");
  const after = await tolerant.ready("p");
  expect([after.metadata.deletionTimestamp, firstContainer(after)]).toEqual([undefined, firstContainer(before)]);
});

test("a state folder serves one process and one cluster", async () => {
  const providers = [{ type: "local", node: "bound", runtime: "process", outageTolerance: "unlimited" }];
  const farlet = await farletWith(providers);
  const [pods, box] = [await podsOn("bound"), mailbox()];
  await pods.apply("p", { containers: [shell(`echo $$$$ >${box.path("pid")}; exec sleep 600`)] });
  await eventually(() => box.lines("pid")).toHaveLength(1);

  const second = new FarletProcess(cluster, { stateDir: farlet.stateDir, providers });
  await expect(second.start()).rejects.toThrow(`is in use by another farlet (process ${farlet.child!.pid}`);
  expect(await farlet.kill("SIGTERM")).toBe(0);
  second.configure(otherCluster, { stateDir: farlet.stateDir, providers });
  await expect(second.start()).rejects.toThrow(/exited with 1.*belongs to another cluster/s);
  expect(identify(box.pid("pid"))).toBeDefined();
});

test("an API server that is down is one line in the log, and is waited for", async () => {
  const farlet = new FarletProcess(cluster, { providers: [{ type: "simulated", node: "patient" }] });
  await farlet.grant();
  await cluster.stopComponent("apiServer");
  onTestFinished(() => farlet.dispose());
  const started = farlet.start();
  await eventually(() => farlet.log).toContain("refused");
  await cluster.startComponent("apiServer");
  await started;
  expect(farlet.log.split("\n").filter((line) => line.includes("refused"))).toEqual([
    expect.stringContaining(new URL(cluster.server).host),
  ]);
});
