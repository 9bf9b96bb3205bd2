// It takes eleven minutes, nearly all idle: the API server gives no token for less than ten, and allows one more.

import { expect, test } from "vitest";
import { ownCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { FarletProcess } from "../support/farlet.ts";
import { asToken, farletSays, kubeconfigOf, tokenOf } from "../support/peer-command.ts";
import { workspace } from "../support/pods.ts";
import { useRemoteCluster } from "../support/remote-fixture.ts";

const remote = useRemoteCluster(() => [{ type: "simulated", node: "sim", taints: [] }]);

test("a peering outlives its first token", async ({ onTestFinished }) => {
  const home = await ownCluster();
  onTestFinished(() => home.stop());
  const farlet = new FarletProcess(home, { kubeconfig: kubeconfigOf({ home, west: remote.cluster }), providers: [] });
  onTestFinished(() => farlet.dispose());
  const said = await farletSays("peer", "-c", farlet.file, "--remote-context", "west", "--token-lifetime", "10m");
  expect(said).toContain(`The node appears with: farlet run -c ${farlet.file}`);
  const first = await tokenOf(home, "west");
  await farlet.start();

  const listed = () => asToken(remote.cluster, first, "get", "nodes", "-o", "name");
  expect(await listed()).toBe("node/sim");
  await eventually(listed, 780_000, 10_000).toMatch(/logged in|Unauthorized/);
  const pods = await workspace(home, "west");
  onTestFinished(() => pods.close());
  await pods.apply("late", { containers: [{ name: "c", image: "none" }] });
  await pods.ready("late");
  expect(farlet.log).not.toMatch(/Unauthorized|cannot renew/);
});
