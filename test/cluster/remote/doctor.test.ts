import { afterAll, beforeAll, expect, test } from "vitest";
import { cluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess, runFarlet } from "../../support/farlet.ts";
import { peer, type Peering } from "../../support/peering.ts";
import { useRemoteCluster } from "../../support/remote-fixture.ts";
import { doctorFinding, nodeIs } from "../../support/remote-node.ts";

const remote = useRemoteCluster(() => [{ type: "simulated", node: "sim", labels: { pool: "sim" } }]);
let sim: Peering;

beforeAll(async () => {
  sim = await peer(remote.cluster, { remoteNodeSelector: { pool: "sim" }, network: "direct" });
  await nodeIs(sim, "KubeletReady");
});
afterAll(() => sim.stop());

test("doctor finds an absent namespace or class, a remote that is home, and another's class at home", async ({
  onTestFinished,
}) => {
  const farlet = new FarletProcess(cluster, {});
  onTestFinished(() => farlet.dispose());
  const finding = (options: object, subject = "remote cluster") => {
    const entry = { type: "cluster", node: "west", kubeconfig: remote.cluster.kubeconfig, offer: { manual: true } };
    return doctorFinding(farlet, { ...entry, ...options }, subject);
  };
  const remoteNamespaces = { a: "default" };
  expect(await finding({ remoteNamespaces, storageClasses: { any: "" } })).toMatch(/^ok: /);
  expect(await finding({ remoteNamespaces: { ...remoteNamespaces, b: "typo" } })).toMatch(
    /^failed: .* no Namespace typo:/,
  );
  expect(await finding({ storageClasses: { fast: "ssd" } })).toMatch(/^failed: .* no StorageClass ssd:/);
  const atHome = { kubeconfig: cluster.kubeconfig, remoteNamespaces: { a: "typo" } };
  expect(await finding(atHome)).toMatch(/^warning: .* is the home cluster itself/);
  await eventually(() => finding({ storageClasses: { [sim.node]: "" } }, "home cluster")).toMatch(
    /^failed: the StorageClass \S+ belongs to \w+\.cluster\.farlet\.io/,
  );
  expect(await finding({ node: sim.node }, "home cluster")).toMatch(/^ok: /);
  expect(await finding({ node: sim.node, storageClasses: {} }, "home cluster")).toMatch(
    /^warning: .* not in storageClasses/,
  );
  expect(await finding({ node: sim.node, kubeconfig: cluster.kubeconfig })).toMatch(/^failed: .* is another cluster/);
  const mixedUp = await runFarlet("doctor", "-c", farlet.file, "--admin-kubeconfig", remote.cluster.kubeconfig);
  expect(mixedUp.stdout).toMatch(/^failed .*--admin-kubeconfig is for .* another cluster/m);
  // The least rights cannot see a class.
  const { kubeconfig } = sim;
  expect(await finding({ kubeconfig, storageClasses: { fast: "ssd" } })).toMatch(
    /^ok: .*cannot look for the StorageClass ssd/,
  );
});
