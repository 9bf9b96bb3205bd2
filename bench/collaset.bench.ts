// An image rolled through a CollaSet in place, and through a Deployment with the same budget, on `simulated` nodes.

import { loadavg } from "node:os";
import { test } from "vitest";
import { childController } from "../src/async/abort.ts";
import { Changes } from "../src/async/changes.ts";
import { collaSets } from "../src/controllers/collaset/api/collaset-kind.ts";
import * as resources from "../src/kube/api/resources.ts";
import { Informer } from "../src/kube/runtime/informer.ts";
import { silentLogger as log } from "../src/telemetry/log.ts";
import { cluster } from "../test/support/cluster.ts";
import { FarletProcess } from "../test/support/farlet.ts";
import { workspace } from "../test/support/pods.ts";
import { settledWork, workPerPod } from "./support/api-work.ts";
import { seconds, summarize } from "./support/figures.ts";
import { rounds, size } from "./support/size.ts";

const replicas = size("PODS", 1000, 8);
const maxUnavailable = process.env.BUDGET ?? "25%";

const contenders = {
  CollaSet: {
    resource: collaSets,
    spec: { updateStrategy: { rollingUpdate: { maxUnavailable } } },
    done: "updatedAvailableReplicas",
  },
  Deployment: {
    resource: resources.deployments,
    spec: { strategy: { rollingUpdate: { maxUnavailable, maxSurge: 0 } } },
    done: "updatedReplicas",
  },
};

test(`${replicas} pods, with maxUnavailable ${maxUnavailable}`, async ({ onTestFinished }) => {
  const providers = [{ type: "simulated", node: "sim", count: 20, capacity: { pods: `${replicas}` } }];
  const farlet = await new FarletProcess(cluster, { providers, controllers: { collaSet: {} } }).start();
  const { client, namespace } = await workspace(cluster, "any");
  const watching = childController();
  onTestFinished(async () => {
    watching.abort();
    client.close();
    await farlet.kill();
  });

  const sides = [];
  for (const [kind, { resource, spec, done }] of Object.entries(contenders)) {
    const name = kind.toLowerCase();
    const changes = new Changes();
    const informer = new Informer(client, resource as never, { namespace, log, onChange: () => changes.notify() });
    void informer.run(watching.signal);
    const template = (image: string) => ({
      metadata: { labels: { app: name } },
      spec: {
        tolerations: [{ key: "virtual-kubelet.io/provider", operator: "Exists" }],
        containers: [{ name: "c", image }],
      },
    });
    const rolledOut = ({ metadata }) =>
      changes.until(() => {
        const { status = {} } = (informer.get(metadata) ?? {}) as { status?: Record<string, number> };
        return (
          status.observedGeneration >= metadata.generation &&
          [done, "replicas", "availableReplicas"].every((count) => status[count] === replicas)
        );
      });
    const first = { replicas, selector: { matchLabels: { app: name } }, template: template("app:0"), ...spec };
    await rolledOut(await client.create(resource as never, { metadata: { namespace, name }, spec: first } as never));
    const roll = async (image: string) =>
      rolledOut(
        await client.patch(
          resource as never,
          { namespace, name },
          { spec: { template: template(image) } },
          { type: "merge" },
        ),
      );
    sides.push({ kind, roll, times: [] as number[] });
  }

  for (let round = 1; round <= rounds; round++) {
    for (const { kind, roll, times } of sides) {
      const before = await settledWork(cluster);
      times.push(await seconds(() => roll(`app:${round}`)));
      const work = workPerPod(before, await settledWork(cluster), replicas);
      console.log(`${kind}: ${times.at(-1).toFixed(1)} s at load ${loadavg()[0].toFixed(1)}; for each pod ${work}`);
    }
  }
  for (const { kind, times } of sides) console.log(`${kind}: ${summarize(times, "s", 1)}`);
});
