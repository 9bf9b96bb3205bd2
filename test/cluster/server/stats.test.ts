import { afterAll, expect, test } from "vitest";
import type { PodStreams } from "../../../src/sdk/provider.ts";
import { cluster } from "../../support/cluster.ts";
import { callKubelet } from "../../support/kubelet-port.ts";
import { aborted, addNode, admin, listen, startServer } from "./fixture.ts";

const namespace = await cluster.createNamespace("stats");
const server = await startServer();
const time = "2030-01-01T00:00:00Z";
const ms = Date.parse(time);

/** One backend for both nodes, which answers with the pods of both. */
const backend: PodStreams = {
  async stats(name) {
    const usage = (n: number) => ({ time: ms, cpuNanoseconds: n * 1.5e9, workingSetBytes: n * 1024, rssBytes: n });
    return {
      node: usage(10 * (1 + nodes.findIndex((node) => node.name === name))),
      pods: Object.fromEntries(nodes.map(({ pod }, index) => [pod.metadata.uid, { main: usage(1 + index) }])),
    };
  },
};
const nodes: Awaited<ReturnType<typeof addNode>>[] = await Promise.all(
  [1, 2].map(() => addNode(server, namespace, backend)),
);
afterAll(async () => {
  await Promise.all(nodes.map((node) => node.remove()));
  await server.close();
});

async function get(port: number, path: string) {
  const { code, body } = await callKubelet(port, path, admin);
  expect(code).toBe(200);
  return body;
}

const samples = (text: string) => text.split("\n").filter((line) => line && !line.startsWith("#"));

test.for([1, 2])("node %i of one process has its own summary, metrics and pods", async (n) => {
  const { name, port, pod } = nodes[n - 1]!;
  pod.status!.startTime = time;
  pod.status!.containerStatuses![0]!.state = { running: { startedAt: time } };
  const figures = (factor: number) => ({
    cpu: { time, usageCoreNanoSeconds: factor * 1.5e9 },
    memory: { time, workingSetBytes: factor * 1024, rssBytes: factor },
  });
  expect(JSON.parse(await get(port, "/stats/summary?only_cpu_and_memory=true"))).toEqual({
    node: { nodeName: name, startTime: expect.stringMatching(/^\d{4}-.*Z$/), ...figures(10 * n) },
    pods: [
      {
        podRef: { namespace, name: pod.metadata.name, uid: pod.metadata.uid },
        startTime: time,
        containers: [{ name: "main", startTime: time, ...figures(n) }],
        ...figures(n),
      },
    ],
  });
  const labels = `namespace="${namespace}",pod="${pod.metadata.name}"`;
  expect(samples(await get(port, "/metrics/resource"))).toEqual([
    `container_cpu_usage_seconds_total{container="main",${labels}} ${n * 1.5} ${ms}`,
    `container_memory_working_set_bytes{container="main",${labels}} ${n * 1024} ${ms}`,
    `container_start_time_seconds{container="main",${labels}} ${ms / 1000}`,
    `node_cpu_usage_seconds_total ${n * 15} ${ms}`,
    `node_memory_working_set_bytes ${n * 10_240} ${ms}`,
    `pod_cpu_usage_seconds_total{${labels}} ${n * 1.5} ${ms}`,
    `pod_memory_working_set_bytes{${labels}} ${n * 1024} ${ms}`,
  ]);
  expect(JSON.parse(await get(port, "/pods")).items).toEqual([pod]);
});

test("a provider without stats gives no figures", async () => {
  const { name, port } = await listen(server, {}, nodes[0]!.pods);
  expect(JSON.parse(await get(port, "/stats/summary"))).toEqual({
    node: { nodeName: name, startTime: expect.any(String) },
    pods: [],
  });
  expect(samples(await get(port, "/metrics/resource"))).toEqual([]);
});

test("a provider's failure reaches the scraper", async () => {
  const { port } = await listen(server, { stats: () => Promise.reject(new Error("the backend is down")) });
  expect(await callKubelet(port, "/metrics/resource", admin)).toEqual({
    code: 500,
    body: "provider test gave no stats: the backend is down",
  });
});

test("a measurement is aborted when its node is no longer served", async () => {
  let reason: Error | undefined;
  const node = await listen(server, {
    async stats(_node, _pods, signal) {
      node.close();
      await aborted(signal);
      throw (reason = signal.reason);
    },
  });
  await expect(callKubelet(node.port, "/stats/summary", admin)).rejects.toMatchObject({ code: "ECONNRESET" });
  expect(reason?.message).toBe(`farlet has stopped serving node ${node.name}`);
});
