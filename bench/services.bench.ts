// Ten times the Services: how long until a pod on `local` reaches the last of them, and until `cluster` has copied them all.

import { test } from "vitest";
import * as resources from "../src/kube/api/resources.ts";
import { cluster } from "../test/support/cluster.ts";
import { useContainerNode } from "../test/support/container-fixture.ts";
import { eventually } from "../test/support/eventually.ts";
import { peer } from "../test/support/peering.ts";
import { workspace, type Workspace } from "../test/support/pods.ts";
import { withDescendants } from "../test/support/processes.ts";
import { useRemoteCluster } from "../test/support/remote-fixture.ts";
import { cpuSeconds, mebibytes, seconds } from "./support/figures.ts";
import { inLanes } from "./support/lanes.ts";
import { size } from "./support/size.ts";

const few = size("SERVICES", 100, 2);
const counts = [few, 10 * few];
const labels = { app: "served" };
const node = useContainerNode();
const remote = useRemoteCluster(() => [{ type: "simulated", node: "sim" }]);

async function measure(
  what: string,
  pid: number,
  { client, namespace }: Workspace,
  count: number,
  done: () => Promise<unknown>,
) {
  const spec = { selector: labels, ports: [{ port: 80, targetPort: 8080 }] };
  const cpuBefore = cpuSeconds(pid);
  const took = await seconds(async () => {
    await inLanes(count, (index) =>
      client.create(resources.services, { metadata: { namespace, name: `s-${index}` }, spec }),
    );
    await done();
  });
  const memory = withDescendants([pid]).reduce((sum, one) => sum + mebibytes(one.pid, "Pss"), 0);
  const cpu = (cpuSeconds(pid) - cpuBefore).toFixed(1);
  console.log(
    `${count} Services ${what}: ${took.toFixed(1)} s, ${cpu} s of farlet's CPU, ${memory.toFixed(0)} MiB with its helpers`,
  );
  await inLanes(count, (index) => client.delete(resources.services, { namespace, name: `s-${index}` }));
}

test.for(counts)("%i Services on local", async (count) => {
  const pods = await workspace(cluster, node.node);
  const serve = "trap exit TERM; echo served >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait";
  await pods.apply("served", { containers: [node.shell(serve)] }, { labels });
  await pods.ready("served");
  const fetch = async () =>
    (await pods.tryKubectl(["exec", "served", "--", "wget", "-qO-", `http://s-${count - 1}`])).stdout;
  await measure("on local", node.farlet.child!.pid!, pods, count, () =>
    eventually(fetch, 600_000, 200).toBe("served\n"),
  );
  await pods.kubectl(["delete", "pod", "served"]);
  pods.close();
});

test.for(counts)("%i Services through cluster", async (count) => {
  await node.farlet.kill("SIGTERM");
  const west = await peer(remote.cluster, { network: "direct" });
  await west.pods.apply("served", { containers: [{ name: "c", image: "none" }] }, { labels });
  await west.pods.ready("served");
  const namespace = await west.there();
  const hasLast = () => west.find(resources.services, `s-${count - 1}`);
  const copied = async () => (await west.client.list(resources.services, { namespace })).items.length;
  await measure("through cluster", west.farlet.child!.pid!, west.pods, count, async () => {
    await eventually(hasLast, 600_000, 200).toBeDefined();
    await eventually(copied, 600_000, 200).toBeGreaterThanOrEqual(count);
  });
  await eventually(copied, 600_000, 1000).toBe(0);
  await west.stop();
});
