import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { identify } from "../../../src/host/process-identity.ts";
import { eventually } from "../../support/eventually.ts";
import { useHostNode } from "../../support/host-fixture.ts";
import { mailbox } from "../../support/mailbox.ts";
import { condition, firstContainer, shell } from "../../support/pods.ts";

const host = useHostNode({ maxRestartDelay: "2s" });

describe.concurrent("a pod's life", () => {
  test.for([
    [0, "Succeeded", "Completed", "PodCompleted"],
    [7, "Failed", "Error", "PodFailed"],
  ] as const)("is Running and Ready, then ends with exit code %i as %s", async ([exitCode, phase, reason, why]) => {
    const { pods } = host;
    const [name, box] = [`exit-${exitCode}`, mailbox()];
    await pods.apply(name, { restartPolicy: "Never", containers: [shell(`${box.wait("end")}; exit ${exitCode}`)] });
    const running = await pods.ready(name);
    expect(running.status).toMatchObject({ phase: "Running", podIP: "127.0.0.1", hostIP: "127.0.0.1" });
    expect(firstContainer(running)).toMatchObject({ ready: true, started: true, restartCount: 0 });
    expect(await pods.kubectl(["get", "pod", name, "--no-headers"])).toMatch(/1\/1\s+Running\s+0/);

    box.open("end");
    const ended = await pods.phase(name, phase);
    const { startedAt } = firstContainer(running)!.state!.running!;
    expect(firstContainer(ended)).toMatchObject({
      ready: false,
      state: { terminated: { exitCode, reason, startedAt } },
    });
    expect(condition(ended, "Ready")).toMatchObject({ status: "False", reason: why });
  });

  test("keeps a terminal phase that someone else wrote, and stops the workload", async () => {
    const { pods } = host;
    const box = mailbox();
    await pods.apply("failed", { containers: [shell(`echo $$$$ >${box.path("pid")}; exec sleep 600`)] });
    await pods.ready("failed");
    await pods.kubectl(["patch", "pod", "failed", "--subresource=status", "-p", '{"status":{"phase":"Failed"}}']);
    const pod = await pods.until("failed", (p) => firstContainer(p)?.state?.terminated);
    expect(pod.status?.phase).toBe("Failed");
    expect(identify(box.pid("pid"))).toBeUndefined();
  });

  test("fails with StartError for a program that does not exist", async () => {
    const { pods } = host;
    await pods.apply("typo", {
      restartPolicy: "Never",
      containers: [{ name: "c", image: "x", command: ["/no/such"] }],
    });
    expect(firstContainer(await pods.phase("typo", "Failed"))?.state?.terminated).toMatchObject({
      exitCode: 128,
      reason: "StartError",
      message: 'exec: "/no/such": no such file or directory',
    });
  });

  test("restarts by its policy, backs off, and keeps the previous log", async () => {
    const { pods } = host;
    const box = mailbox();
    const script = `echo >>${box.path("runs")} x; n=$(wc -l <${box.path("runs")}); echo run $n; [ $n -ge 4 ] && exec sleep 600; exit 3`;
    await pods.apply("crashing", { restartPolicy: "OnFailure", containers: [shell(script)] });
    const pod = await pods.until("crashing", (p) => firstContainer(p)?.restartCount === 3 && firstContainer(p)?.ready);
    expect(firstContainer(pod)?.lastState?.terminated?.exitCode).toBe(3);
    await eventually(() => pods.logs("crashing")).toBe("run 4\n");
    expect(await pods.logs("crashing", "--previous")).toBe("run 3\n");
    await eventually(async () => (await pods.events("crashing")).map(({ reason }) => reason)).toContain("BackOff");
  });

  test("ends although a process that has escaped it keeps writing to its log", async () => {
    const box = mailbox();
    const escapee = `env -i setsid sh -c 'while echo x; do : >${box.path("escaped")}; sleep 0.1; done' &`;
    await host.pods.apply("escaped", {
      restartPolicy: "Never",
      containers: [shell(`${escapee} ${box.wait("escaped")}; exit 3`)],
    });
    expect(firstContainer(await host.pods.phase("escaped", "Failed"))?.state?.terminated?.exitCode).toBe(3);
  });

  test("leaves no process behind when its container ends, not even a daemon", async () => {
    const { pods } = host;
    const box = mailbox();
    const daemon = `setsid sh -c 'echo $$$$ >${box.path("pid")}; exec sleep 600' >/dev/null 2>&1 &`;
    await pods.apply("daemon", {
      restartPolicy: "Never",
      containers: [shell(`${daemon} until [ -s ${box.path("pid")} ]; do sleep 0.1; done`)],
    });
    await pods.phase("daemon", "Succeeded");
    expect(identify(box.pid("pid"))).toBeUndefined();
  });
});

describe.concurrent("a deleted pod", () => {
  /** Notes SIGTERM, and then goes on until the test lets it end. */
  const lingering = (box: ReturnType<typeof mailbox>) =>
    shell(`trap 'echo term >>${box.path("signals")}' TERM; echo $$$$ >${box.path("pid")}; ${box.wait("end")}`);

  test("stays until its workload has stopped, and then goes with its files", async () => {
    const { pods, farlet, node } = host;
    const box = mailbox();
    const { metadata } = await pods.apply("slow", {
      terminationGracePeriodSeconds: 3600,
      containers: [lingering(box)],
    });
    await eventually(() => box.lines("pid")).toHaveLength(1);
    await pods.kubectl(["delete", "pod", "slow", "--wait=false"]);
    await eventually(() => box.lines("signals")).toEqual(["term"]);
    expect(await pods.kubectl(["get", "pod", "slow", "--no-headers"])).toContain("Terminating");
    box.open("end");
    await pods.gone("slow");
    expect(identify(box.pid("pid"))).toBeUndefined();
    await eventually(() => readdirSync(join(farlet.stateDir, "providers", node, "pods"))).not.toContain(metadata.uid);
  });

  test("is killed when a shortened grace period ends, and its last status says so", async () => {
    const { pods } = host;
    const box = mailbox();
    await pods.apply(
      "stubborn",
      { terminationGracePeriodSeconds: 3600, containers: [lingering(box)] },
      { finalizers: ["example.com/hold"] },
    );
    await eventually(() => box.lines("pid")).toHaveLength(1);
    await pods.kubectl(["delete", "pod", "stubborn", "--wait=false"]);
    await eventually(() => box.lines("signals")).toEqual(["term"]);
    await pods.kubectl(["delete", "pod", "stubborn", "--wait=false", "--grace-period=1"]);
    expect(firstContainer(await pods.phase("stubborn", "Failed"))?.state?.terminated?.exitCode).toBe(137);
    await pods.kubectl(["patch", "pod", "stubborn", "-p", '{"metadata":{"finalizers":null}}']);
    await pods.gone("stubborn");
  });

  test("goes at once if it is Pending", async () => {
    const { pods } = host;
    const containers = [shell("true", { envFrom: [{ secretRef: { name: "never" } }] })];
    await pods.apply("pending", { terminationGracePeriodSeconds: 3600, containers });
    await pods.until("pending", (pod) => firstContainer(pod)?.state?.waiting?.reason === "CreateContainerConfigError");
    await pods.kubectl(["delete", "pod", "pending", "--wait=false"]);
    await pods.gone("pending");
  });

  test("has nothing to do with a new pod of its name", async () => {
    const { pods } = host;
    const [old, fresh] = [mailbox(), mailbox()];
    await pods.apply("twin", { containers: [lingering(old)] });
    await eventually(() => old.lines("pid")).toHaveLength(1);
    await pods.kubectl(["delete", "pod", "twin", "--force", "--grace-period=0"]);
    const { metadata } = await pods.apply("twin", {
      containers: [shell(`echo new; echo $$$$ >${fresh.path("pid")}; exec sleep 600`)],
    });
    await pods.ready("twin");
    await eventually(() => identify(old.pid("pid"))).toBeUndefined();

    await eventually(() => pods.logs("twin")).toBe("new\n");
    expect(firstContainer(await pods.get("twin"))).toMatchObject({
      ready: true,
      restartCount: 0,
      containerID: expect.stringContaining(metadata.uid),
    });
    expect(identify(fresh.pid("pid"))).toBeDefined();
  });
});

describe.concurrent("conditions", () => {
  const setCondition = (name: string, type: string, status: string) =>
    host.pods.kubectl([
      "patch",
      "pod",
      name,
      "--subresource=status",
      "-p",
      JSON.stringify({ status: { conditions: [{ type, status }] } }),
    ]);

  test("follow readiness gates, and those of others survive", async () => {
    const { pods } = host;
    await pods.apply("gated", {
      readinessGates: [{ conditionType: "example.com/gate" }],
      containers: [shell("exec sleep 600")],
    });
    const waiting = await pods.until("gated", (pod) => condition(pod, "ContainersReady")?.status === "True");
    expect(condition(waiting, "Ready")).toMatchObject({ status: "False", reason: "ReadinessGatesNotReady" });
    await setCondition("gated", "example.com/other", "Unknown");
    await setCondition("gated", "example.com/gate", "True");
    expect(condition(await pods.ready("gated"), "example.com/other")?.status).toBe("Unknown");
    await setCondition("gated", "example.com/gate", "False");
    await pods.ready("gated", "False");
  });

  test("are repaired after the control plane has set Ready to False", async () => {
    const { pods } = host;
    await pods.apply("repaired", { containers: [shell("exec sleep 600")] });
    await pods.ready("repaired");
    await setCondition("repaired", "Ready", "False");
    expect(firstContainer(await pods.ready("repaired"))?.restartCount).toBe(0);
  });
});
