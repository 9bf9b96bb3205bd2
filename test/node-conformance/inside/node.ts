// farlet, with the one node on which the tests' pods are scheduled.

import { createWriteStream } from "node:fs";
import { NetworkNamespace } from "../../../src/pods/supervisor/network/namespace.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { apptainerPath } from "../../support/images.ts";
import { hubProcesses } from "../../support/pod-network.ts";
import { ownSlurm } from "../../support/slurm.ts";
import type { Setup } from "../setups.ts";
import { serveEgress } from "./egress.ts";

export async function startNode({ provider: type }: Setup, address: string, log: string) {
  const slurm = type === "slurm" ? await ownSlurm({ partitions: [{ name: "main" }] }) : undefined;
  const own = slurm
    ? { binDir: slurm.binDir, workDir: temporaryDir(), networkInterface: "eth0", pollInterval: "1s" }
    : { runtime: "apptainer", capacity: { cpu: "64" } };
  const common = {
    type,
    node: "node",
    apptainer: await apptainerPath(),
    taints: [],
    hostPaths: ["/tmp", "/etc/hosts"],
  };
  const farlet = new FarletProcess(cluster, { kubelet: { address }, providers: [{ ...common, ...own }] });
  await farlet.start();
  const file = createWriteStream(log);
  file.write(farlet.log);
  farlet.child!.stderr!.pipe(file);

  await cluster.kubectl(["wait", "nodes", "--all", "--for=condition=Ready", "--timeout=120s"]);
  await eventually(() => cluster.kubectl(["get", "nodes", "-o", "jsonpath={.items[*].spec.taints}"])).toBe("");
  const hub = NetworkNamespace.of(hubProcesses(farlet.stateDir, common.node).coredns!.pid, temporaryDir());
  const egress = await serveEgress(address, hub);
  return {
    async stop() {
      egress.stop();
      hub.close();
      await farlet.dispose();
      await slurm?.stop();
    },
  };
}
