import { describe, expect, test } from "vitest";
import { findCgroupParents } from "../../../src/pods/supervisor/cgroups/parents.ts";
import { outputOf, useContainerNode } from "../../support/container-fixture.ts";
import { settingsOptions, testSettings } from "../../support/container-settings.ts";
import { eventually } from "../../support/eventually.ts";
import { testOneIdentity } from "../../support/one-identity.ts";
import { condition, firstContainer } from "../../support/pods.ts";

const options = settingsOptions();
const node = useContainerNode({ ...options, capacity: { cpu: "64", memory: "10Gi" } });

testSettings(node, options);
testOneIdentity(node);

const { memory, cpu } = findCgroupParents();

test.runIf(memory && cpu)(
  "a container finds its own limits at the top of /sys/fs/cgroup, and nowhere else",
  async () => {
    const script = `cd /sys/fs/cgroup
    cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us memory.max cpu.max 2>/dev/null | cut -d' ' -f1
    grep -cE ' - cgroup2? .*memory| /sys/fs/cgroup [^-]*- cgroup2' /proc/self/mountinfo
    awk '$5 ~ "^/sys/fs" && $6 !~ "^ro"' /proc/self/mountinfo; cat /sys/class/net/lo/mtu`;
    const resources = { limits: { memory: "128Mi", cpu: "500m" } };
    expect(await outputOf(node, "own-limits", script, { resources })).toBe("134217728\n50000\n1\n65536\n");
  },
);

describe.runIf(memory && cpu)("a resize", () => {
  const idle = "trap exit TERM; sleep 600 & wait";
  const resize = (name: string, resources: object) =>
    node.pods.kubectl([
      "patch",
      "pod",
      name,
      "--subresource=resize",
      "-p",
      JSON.stringify({ spec: { containers: [{ name: "c", resources }] } }),
    ]);
  const has = (name: string, resources: object, restartCount = 0) =>
    eventually(async () => firstContainer(await node.pods.get(name))).toMatchObject({
      resources,
      restartCount,
      ready: true,
    });
  const inside = (name: string, script: string) => node.pods.kubectl(["exec", name, "--", "sh", "-c", script]);
  const memoryLimit = "cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes 2>/dev/null || cat memory.max";
  const requests = { memory: "16Mi" };

  test("moves the limits of a running container either way, and gives it one that it lacked", async () => {
    await node.pods.apply("elastic", {
      containers: [node.shell(idle, { resources: { requests, limits: { memory: "64Mi" } } })],
    });
    await node.pods.ready("elastic");
    for (const mebibytes of [128, 32]) {
      await resize("elastic", { limits: { memory: `${mebibytes}Mi` } });
      await has("elastic", { limits: { memory: `${mebibytes}Mi` } });
      expect(await inside("elastic", memoryLimit)).toBe(`${mebibytes * 2 ** 20}\n`);
    }
    await resize("elastic", { requests: { cpu: "100m" }, limits: { cpu: "500m" } });
    await has("elastic", { limits: { cpu: "500m" } });
    expect(await inside("elastic", "cat /proc/1/cgroup")).toMatch(/:cpu(,cpuacct)?:.*farlet-|^0::\/$/m);
    const { conditions } = (await node.pods.get("elastic"))!.status!;
    expect(conditions!.filter(({ type }) => type.includes("Resize"))).toEqual([]);
  });

  test("restarts a container whose policy says so", async () => {
    const resizePolicy = [{ resourceName: "memory", restartPolicy: "RestartContainer" }];
    const container = node.shell(idle, { resizePolicy, resources: { requests, limits: { memory: "64Mi" } } });
    await node.pods.apply("rigid", { restartPolicy: "OnFailure", containers: [container] });
    await node.pods.ready("rigid");
    await resize("rigid", { limits: { memory: "128Mi" } });
    await has("rigid", { limits: { memory: "128Mi" } }, 1);
    expect(await inside("rigid", memoryLimit)).toBe("134217728\n");
  });

  test("takes no memory that is in use", async () => {
    const script =
      "trap exit TERM; mkfifo /tmp/p; dd if=/dev/zero bs=64M count=1 | (head -c1; echo full; cat /tmp/p) >/dev/stdout & wait; sleep 600 & wait";
    await node.pods.apply("full", {
      containers: [node.shell(script, { resources: { requests, limits: { memory: "128Mi" } } })],
    });
    await eventually(() => node.pods.logs("full")).toContain("full");
    await resize("full", { limits: { memory: "32Mi" } });
    await eventually(() => node.pods.events("full")).toContainEqual(expect.objectContaining({ reason: "ResizeError" }));
    await node.pods.until("full", (pod) => condition(pod, "PodResizeInProgress"));
    await inside("full", "echo >/tmp/p");
    await has("full", { limits: { memory: "32Mi" } });
  });

  test("takes no shared memory either", async () => {
    const script = `dd if=/dev/zero of=/dev/shm/f bs=1M count=64 2>/dev/null; echo full; ${idle}`;
    await node.pods.apply("shared", {
      containers: [node.shell(script, { resources: { requests, limits: { memory: "128Mi" } } })],
    });
    await eventually(() => node.pods.logs("shared")).toBe("full\n");
    await resize("shared", { limits: { memory: "32Mi" } });
    await eventually(() => node.pods.events("shared")).toContainEqual(
      expect.objectContaining({ message: expect.stringContaining("below what it uses") }),
    );
  });

  test("waits until the node has room, and is refused if it never will", async () => {
    const asking = (amount: string) => ({ requests: { memory: amount }, limits: { memory: "20Gi" } });
    await node.pods.apply("large", { containers: [node.shell(idle, { resources: asking("6Gi") })] });
    await node.pods.apply("growing", { containers: [node.shell(idle, { resources: asking("1Gi") })] });
    await Promise.all([node.pods.ready("large"), node.pods.ready("growing")]);
    for (const [amount, reason] of [
      ["11Gi", "Infeasible"],
      ["5Gi", "Deferred"],
    ]) {
      await resize("growing", asking(amount));
      const pod = await node.pods.until("growing", (one) => condition(one, "PodResizePending")?.reason === reason);
      expect(firstContainer(pod)?.resources).toEqual(asking("1Gi"));
    }
    await node.pods.kubectl(["delete", "pod", "large"]);
    await has("growing", asking("5Gi"));
  });
});
