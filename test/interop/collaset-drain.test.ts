// Real containers behind a real Service, with default settings and no preStop hook. A server ends at once on SIGTERM.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { childController } from "../../src/async/abort.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { type Cluster, ownCluster } from "../support/cluster.ts";
import { collaSetSpace, names, uids } from "../support/collaset.ts";
import { eventually } from "../support/eventually.ts";
import { FarletProcess } from "../support/farlet.ts";
import { apptainerPath, type Registry, startRegistry } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { startKubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { curlImage, webServer, webService } from "../support/pod-network.ts";
import { clientOf, firstContainer, shell } from "../support/pods.ts";

const farletConfig = { admission: true, controllers: { collaSet: {} } };
let registry: Registry;
let image: string;

beforeAll(async () => {
  registry = await startRegistry();
  image = await curlImage({ registry } as never);
});
afterAll(() => registry.stop());

/** The load comes from the first node. If there is a second, the set's three pods begin there, and it is drained. */
async function disrupt(plane: Cluster, [other, drained]: string[], signal: AbortSignal) {
  const client = await clientOf(plane);
  signal.addEventListener("abort", () => client.close());
  const common = { tolerations: [{ key: "virtual-kubelet.io/provider", operator: "Exists" }] };
  const space = await collaSetSpace(client, {}, signal);
  const kubectl = (...args: string[]) => plane.kubectl(["-n", space.namespace, ...args]);
  await plane.kubectl(["-n", space.namespace, "apply", "-f", "-"], { input: webService("web", { app: "web" }) });
  const quick = webServer({ shell: (script, more) => shell(script, { image, ...more }) });
  const env = quick.env!.map((one) => ({ ...one, value: one.value!.replace("\n", "\nsleep ${QUERY_STRING:-0}\n") }));
  const server = { ...quick, env };
  if (drained) await kubectl("cordon", other);
  const [set] = await space.running({ replicas: 3, template: { spec: { ...common, containers: [server] } } });
  await kubectl("uncordon", other);

  const get = "curl -sSf -m 30 http://web:8080/cgi-bin/who";
  const loop = (seconds: number) => `while :; do ${get}?${seconds} 2>&1; sleep 0.02; done &`;
  // Some requests take a second, so that a pod that stops too soon has one to break off.
  const loops = [0, 0, 1, 1, 1, 1].map(loop).join(" ");
  const script = `trap exit TERM; until ${get} >/dev/null 2>&1; do sleep 0.1; done; ${loops} wait`;
  await space.create(resources.pods, "load", { ...common, nodeName: other, containers: [shell(script, { image })] });
  await kubectl("wait", "pod/load", "--for=condition=Ready", "--timeout=120s");
  const answers = async () => (await kubectl("logs", "load")).split("\n").slice(0, -1);
  /** Each pod has answered since, and nothing but a pod ever has. */
  async function served() {
    const pods = await set.settled({ replicas: 3, availableReplicas: 3 });
    const from = (await answers()).length;
    const servers = async () => (await answers()).slice(from).map((line) => line.split(" ")[0]);
    await eventually(servers).toEqual(expect.arrayContaining(names(pods)));
    expect((await answers()).filter((line) => !/^web-\w{5} [\d.]+$/.test(line))).toEqual([]);
    return pods;
  }
  const kept = (before, after) => uids(after).filter((uid) => uids(before).includes(uid)).length;
  let moved = await served();

  if (drained) {
    expect(moved.map(({ spec }) => spec.nodeName)).toEqual(Array(3).fill(drained));
    await kubectl("drain", drained, "--timeout=240s");
    moved = await served();
    expect(moved.map(({ spec }) => spec.nodeName)).toEqual(Array(3).fill(other));
    await kubectl("uncordon", drained);
  }

  await kubectl("delete", "pod", moved[0].metadata.name);
  const deleted = await served();
  expect(kept(moved, deleted)).toBe(2);

  for (const round of [1, 2]) {
    await (await space.job(`restart-${round}`, "Restart", deleted)).status({ progress: "Processing" });
    await kubectl("wait", `opj/restart-${round}`, "--for=jsonpath={.status.progress}=Succeeded", "--timeout=240s");
    const restarted = await served();
    expect(kept(deleted, restarted)).toBe(3);
    expect(restarted.map((pod) => firstContainer(pod)!.restartCount)).toEqual([round, round, round]);
  }

  await space.job("replace", "Replace", deleted.slice(1));
  await kubectl("wait", "opj/replace", "--for=jsonpath={.status.progress}=Succeeded", "--timeout=240s");
  expect(kept(deleted, await served())).toBe(1);
  expect((await answers()).length).toBeGreaterThan(500);
  console.log(`${(await answers()).length} requests`);
  await set.remove();
  await kubectl("delete", "pods", "--all", "--grace-period=1");
}

describe("a delete and OperationJobs fail no request", () => {
  test("on real kubelets with kube-proxy, nor does a drain", async (context) => {
    needs(context, missingForKubelet());
    const over = childController();
    const plane = await startKubeletCluster(registry);
    const farlet = new FarletProcess(plane, farletConfig);
    context.onTestFinished(async () => {
      over.abort();
      await farlet.kill();
      await plane.stop();
    }, 120_000);
    await farlet.start();
    const nodes = plane.kubelets.map(({ node }) => node);
    await disrupt(plane, nodes, over.signal);
  });

  test("on local", async (context) => {
    const over = childController();
    const plane = await ownCluster();
    const providers = [{ type: "local", node: "here", apptainer: await apptainerPath() }];
    const farlet = new FarletProcess(plane, { ...farletConfig, providers });
    context.onTestFinished(async () => {
      over.abort();
      await farlet.dispose();
      await plane.stop();
    }, 120_000);
    await farlet.start();
    await disrupt(plane, ["here"], over.signal);
  });
});
