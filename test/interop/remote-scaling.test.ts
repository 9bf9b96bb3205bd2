// Metrics, autoscaling and resizing through a `cluster` node, with a real kubelet and a metrics-server in each cluster.

import { expect, test } from "vitest";
import * as resources from "../../src/kube/api/resources.ts";
import { between } from "../support/between.ts";
import { ownCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { startRegistry } from "../support/images.ts";
import { keeperOf, missingProgram, needs } from "../support/interop.ts";
import { missingForKubelet, startKubelet } from "../support/kubelet.ts";
import { buildMetricsServer, startMetricsServer } from "../support/metrics-server.ts";
import { peer } from "../support/peering.ts";
import { condition, firstContainer, shell } from "../support/pods.ts";
import { nodeIs, running } from "../support/remote-node.ts";

test("a pod is resized in place, kubectl top shows it, and an autoscaler follows its load", async (context) => {
  needs(context, missingForKubelet() ?? missingProgram("go"));
  const kept = keeperOf(context);
  const program = await buildMetricsServer(context);
  const registry = kept(await startRegistry());
  const { reference: image } = await registry.push("busybox:1");
  const controllerManager = ["sync-period=2s", "downscale-stabilization=1s"].map(
    (one) => `--horizontal-pod-autoscaler-${one}`,
  );
  const [home, remote] = await Promise.all([
    ownCluster({ flags: { controllerManager } }).then(kept),
    ownCluster().then(kept),
  ]);
  kept(await startKubelet({ ...remote, kubectl: remote.kubectlPath }, registry));
  const west = kept(await peer(remote, {}, home));
  const { pods } = west;
  const kubectl = (line: string) => pods.kubectl(line.split(" "));
  await nodeIs(west, "KubeletReady");
  for (const plane of [home, remote]) await startMetricsServer(context, program, plane, "--kubelet-insecure-tls");

  const size = (cpu: string, memory: string) => ({ requests: { cpu, memory }, limits: { cpu, memory } });
  const works = "while :; do if [ -e /tmp/busy ]; then :; else sleep 1; fi; done";
  const containers = [
    shell(works, { image, resources: size("100m", "32Mi") }),
    shell("exec sleep 3600", { name: "idle", image }),
  ];
  const { spec } = pods.manifest("web", { containers, terminationGracePeriodSeconds: 1 });
  const labels = { app: "web" };
  const deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
  const metric = { name: "cpu", container: "c", target: { type: "Utilization", averageUtilization: 40 } };
  const autoscaler = {
    apiVersion: "autoscaling/v2",
    kind: "HorizontalPodAutoscaler",
    metadata: { name: "web" },
    spec: {
      scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "web" },
      maxReplicas: 2,
      metrics: [{ type: "ContainerResource", containerResource: metric }],
    },
  };
  for (const object of [deployment, autoscaler])
    await pods.kubectl(["create", "-f", "-"], { input: JSON.stringify(object) });

  const there = await running(west, "sized", {
    containers: [shell("exec sleep 3600", { image, resources: size("100m", "32Mi") })],
  });
  const resize = (resources: object) =>
    pods.kubectl([
      "patch",
      "pod/sized",
      "--subresource=resize",
      "-p",
      JSON.stringify({ spec: { containers: [{ name: "c", resources }] } }),
    ]);
  // Of either version of cgroups.
  const script =
    "cd /sys/fs/cgroup; cat cpu.max memory.max cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes 2>/dev/null | cut -d' ' -f1";
  const enforced = () => pods.kubectl(["exec", "sized", "--", "sh", "-c", script]);
  const granted = async () => firstContainer(await pods.get("sized"));
  expect(await enforced()).toBe(`10000\n${32 * 2 ** 20}\n`);
  await resize(size("250m", "64Mi"));
  await eventually(granted).toMatchObject({ resources: size("250m", "64Mi"), restartCount: 0 });
  expect(await enforced()).toBe(`25000\n${64 * 2 ** 20}\n`);
  await resize(size("1000", "64Mi"));
  await eventually(async () => condition(await pods.get("sized"), "PodResizePending")?.reason).toBe("Infeasible");
  expect((await granted())?.resources).toEqual(size("250m", "64Mi"));
  await resize(size("50m", "64Mi"));
  await eventually(granted).toMatchObject({ resources: size("50m", "64Mi"), restartCount: 0 });
  await eventually(async () => condition(await pods.get("sized"), "PodResizePending")).toBeUndefined();
  expect(await enforced()).toBe(`5000\n${64 * 2 ** 20}\n`);
  expect((await west.find(resources.pods, "sized"))?.metadata?.uid).toBe(there.metadata.uid);

  /** Millicores, by the name that stands before them. */
  const top = async (what: string) =>
    Object.fromEntries(
      [...(await kubectl(`top ${what} --no-headers`)).matchAll(/(\S+) +(\d+)m /g)].map(([, name, cpu]) => [
        name,
        +cpu!,
      ]),
    );
  const first = await kubectl("get pods -l app=web -o jsonpath={.items[0].metadata.name}");
  // A container that uses no CPU at all has figures too.
  await eventually(() => top("pod"), 180_000).toEqual({ sized: 0, [first]: between(0, 20) });
  const scale = () => kubectl("get deployment/web -o jsonpath={.spec.replicas}/{.status.readyReplicas}");
  expect(await scale()).toBe("1/1");

  await kubectl(`exec ${first} -c c -- touch /tmp/busy`);
  await eventually(() => top(`pod ${first} --containers`), 180_000).toEqual({ c: between(70, 120), idle: 0 });
  await eventually(() => top("node"), 180_000).toEqual({ [west.node]: between(70, 130) });
  await eventually(scale, 180_000).toBe("2/2");
  await kubectl(`exec ${first} -c c -- rm /tmp/busy`);
  await eventually(scale, 240_000).toBe("1/1");
}, 1_800_000);
