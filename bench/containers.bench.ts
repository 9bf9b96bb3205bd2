// One pod at a time on `local` and on a real kubelet, in turns, and what a pod's supervisor costs. Needs root.

import { join } from "node:path";
import { expect, test } from "vitest";
import { childController } from "../src/async/abort.ts";
import { sleep } from "../src/async/time.ts";
import { lockHolder } from "../src/host/lock.ts";
import * as resources from "../src/kube/api/resources.ts";
import { condition, shell } from "../test/support/pods.ts";
import { withDescendants } from "../test/support/processes.ts";
import { besideKubelet } from "./support/beside-kubelet.ts";
import { mebibytes, seconds, summarize } from "./support/figures.ts";
import { watchPods } from "./support/watched-pods.ts";

const rounds = 15;
const idlePods = 20;

test("containers beside a real kubelet", async (context) => {
  const { farlet, pods, image } = await besideKubelet(context);
  const watching = childController();
  context.onTestFinished(() => watching.abort());
  const until = watchPods(pods, watching.signal);

  const container = shell("trap exit TERM; sleep 600 & wait", { image });
  async function start(name: string, node: string) {
    const spec = { containers: [container], nodeSelector: { "kubernetes.io/hostname": node } };
    await pods.client.create(resources.pods, pods.manifest(name, spec));
    return until(name, (pod) => condition(pod, "Ready")?.status === "True");
  }
  async function remove(name: string) {
    await pods.client.delete(resources.pods, { namespace: pods.namespace, name });
    await until(name, (pod) => !pod);
  }

  const times = ["farlet", "kubelet"].map((node) => ({ node, ready: [] as number[], gone: [] as number[] }));
  for (let round = 0; round <= rounds; round++) {
    for (const { node, ready, gone } of times) {
      // A kubelet looks at its containers once a second. Without this, every round would meet that at the same moment.
      await sleep((1000 * round) / rounds);
      ready.push(await seconds(() => start(`${node}-${round}`, node)));
      gone.push(await seconds(() => remove(`${node}-${round}`)));
    }
  }
  // The first round pulls the image.
  for (const { node, ready, gone } of times) {
    console.log(`${node}: Ready in ${summarize(ready.slice(1), "s")}, gone in ${summarize(gone.slice(1), "s")}`);
  }

  const names = Array.from({ length: idlePods }, (_, index) => `idle-${index}`);
  const idle = await Promise.all(names.map((name) => start(name, "farlet")));
  // Each has its own network.
  expect(new Set(idle.map(({ status }) => status?.podIP)).size).toBe(idlePods);
  const folders = idle.map(({ metadata }) => join(farlet.stateDir, "providers/farlet/pods", metadata.uid));
  const supervisors = folders.map((folder) => lockHolder(folder, "lock")!.pid);
  const whole = (pid: number) => withDescendants([pid]).reduce((sum, child) => sum + mebibytes(child.pid, "Pss"), 0);
  console.log(
    `a supervisor's RSS: ${summarize(
      supervisors.map((pid) => mebibytes(pid, "Rss")),
      "MiB",
      0,
    )}`,
  );
  console.log(
    `a supervisor's PSS: ${summarize(
      supervisors.map((pid) => mebibytes(pid, "Pss")),
      "MiB",
      0,
    )}`,
  );
  console.log(`the PSS of all a pod's processes: ${summarize(supervisors.map(whole), "MiB", 0)}`);
  await Promise.all(names.map(remove));
});
