// A Node.js module beside a real kubelet's container, which needs root, and memory over many swaps in place.

import { writeFileSync } from "node:fs";
import { loadavg } from "node:os";
import { join } from "node:path";
import { expect, test, type TestContext } from "vitest";
import { childController } from "../src/async/abort.ts";
import { exampleImages } from "../src/dev/example-module.ts";
import { spawnGuarded } from "../src/host/guarded-process.ts";
import * as resources from "../src/kube/api/resources.ts";
import type { PodSpec } from "../src/kube/api/types.ts";
import { ownCluster, temporaryDir, uniqueName } from "../test/support/cluster.ts";
import { FarletProcess, farletCommand } from "../test/support/farlet.ts";
import { startRegistry } from "../test/support/images.ts";
import { needs } from "../test/support/interop.ts";
import { missingForKubelet, startKubelet } from "../test/support/kubelet.ts";
import { tolerations } from "../test/support/modules-fixture.ts";
import { condition, firstContainer, shell, workspace } from "../test/support/pods.ts";
import { freePort } from "../test/support/ports.ts";
import { mebibytes, seconds, summarize } from "./support/figures.ts";
import { watchPods } from "./support/watched-pods.ts";

const rounds = 15;
const swaps = Number(process.env.SWAPS ?? 1000);

const module: PodSpec = {
  nodeSelector: { "farlet.io/base-runtime": "nodejs" },
  tolerations,
  containers: [{ name: "greeter", image: exampleImages.first }],
};

/** `farlet run` and `farlet base`, each a process, on a cluster of their own. */
async function startAll({ onTestFinished }: TestContext) {
  const cluster = await ownCluster();
  onTestFinished(() => cluster.stop());
  const tokenFile = join(temporaryDir(), "token");
  writeFileSync(tokenFile, uniqueName("a-token-of-some-length"));
  const [listen, port] = [`127.0.0.1:${await freePort()}`, await freePort()];
  const provider = { type: "modules", node: "modules", http: { listen, tokenFile } };
  const farlet = await new FarletProcess(cluster, { providers: [provider] }).start();
  onTestFinished(() => farlet.dispose());
  const args = ["--farlet", `http://${listen}`, "--token-file", tokenFile, "--port", `${port}`, "--command-port", "0"];
  const base = spawnGuarded(process.execPath, [farletCommand, "base", ...args], { env: process.env, output: "pipe" });
  base.stderr!.resume();
  onTestFinished(async () => {
    base.kill("SIGTERM");
    await base.ended;
  });
  const pods = await workspace(cluster, "kubelet");
  const watching = childController();
  onTestFinished(() => (watching.abort(), pods.close()));
  const until = watchPods(pods, watching.signal);

  async function start(name: string, spec: PodSpec) {
    await pods.client.create(resources.pods, pods.manifest(name, spec));
    await until(name, (pod) => condition(pod, "Ready")?.status === "True");
  }
  const pids = { base: base.pid!, farlet: farlet.child!.pid! };
  return { cluster, pods, until, start, pids, url: `http://127.0.0.1:${port}/greeter` };
}

test("a module beside a real kubelet's container", async (context) => {
  needs(context, missingForKubelet());
  const { cluster, pods, until, start } = await startAll(context);
  const registry = await startRegistry();
  context.onTestFinished(registry.stop);
  context.onTestFinished((await startKubelet({ ...cluster, kubectl: cluster.kubectlPath }, registry, "kubelet")).stop);
  const container = shell("trap exit TERM; sleep 600 & wait", { image: (await registry.push("busybox:1")).reference });

  const specs = { module, container: { containers: [container] } };
  const times = Object.entries(specs).map(([kind, spec]) => ({ kind, spec, ready: [] as number[] }));
  for (let round = 0; round <= rounds; round++) {
    for (const { kind, spec, ready } of times) {
      const name = `${kind}-${round}`;
      ready.push(await seconds(() => start(name, spec)));
      await pods.client.delete(resources.pods, { namespace: pods.namespace, name });
      await until(name, (pod) => !pod);
    }
  }
  // The first round waits for the nodes, and pulls the image.
  for (const { kind, ready } of times) console.log(`a ${kind} is Ready in ${summarize(ready.slice(1), "s", 3)}`);
  console.log(`load: ${loadavg()[0].toFixed(1)}`);
});

test("memory over swaps in place", async (context) => {
  const { pods, until, start, pids, url } = await startAll(context);
  await start("greeter", module);
  const times: number[] = [];
  for (let swap = 1; swap <= swaps; swap++) {
    const [image, version] = swap % 2 ? [exampleImages.second, 2] : [exampleImages.first, 1];
    const patch = { spec: { containers: [{ name: "greeter", image }] } };
    times.push(
      await seconds(async () => {
        await pods.client.patch(resources.pods, { namespace: pods.namespace, name: "greeter" }, patch, {
          type: "strategic",
        });
        await until("greeter", (pod) => firstContainer(pod)?.imageID.startsWith(image) && firstContainer(pod)?.ready);
      }),
    );
    expect(await (await fetch(url)).text()).toContain(`version ${version}`);
    if (swap % Math.ceil(swaps / 10) !== 0) continue;
    const memory = Object.entries(pids).map(([name, pid]) => `${name} ${mebibytes(pid, "Rss").toFixed(0)} MiB`);
    console.log(`RSS after ${swap} swaps: ${memory.join(", ")}`);
  }
  console.log(`a swap is Ready in ${summarize(times, "s", 3)}; load: ${loadavg()[0].toFixed(1)}`);
});
