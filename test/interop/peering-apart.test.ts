// A peering whose pod ranges do not overlap, so addresses pass as they are. The remote is behind NAT.

import { expect, test } from "vitest";
import { planOf } from "../../src/pods/protocol/peering.ts";
import { manifestsOf } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { FarletProcess } from "../support/farlet.ts";
import { pushGatewayImage } from "../support/gateway-image.ts";
import { startRegistry } from "../support/images.ts";
import { keeperOf, needs } from "../support/interop.ts";
import { startKubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { farletSays, kubeconfigOf } from "../support/peer-command.ts";
import { shell, workspace } from "../support/pods.ts";
import { joinThroughNat, networkOf, tellsCaller } from "../support/wide-area.ts";

test("pods keep their addresses, and when the border's node dies, another takes over", async (context) => {
  needs(context, missingForKubelet());
  const kept = keeperOf(context);
  const registry = kept(await startRegistry());
  const [home, remote, gatewayImage, { reference: image }] = await Promise.all([
    startKubeletCluster(registry, ["home-a", "home-b"]).then(kept),
    startKubeletCluster(registry, ["west-a"], "10.89").then(kept),
    pushGatewayImage(registry),
    registry.push("busybox:1"),
  ]);
  kept(await joinThroughNat(remote, home));
  for (const { holder } of home.kubelets)
    (await networkOf(holder))("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter");
  const farlet = new FarletProcess(home, { kubeconfig: kubeconfigOf({ home, west: remote }), providers: [] });
  context.onTestFinished(() => farlet.dispose());
  await farlet.start();
  await farletSays("peer", "-c", farlet.file, "--remote-context", "west", "--image", gatewayImage);
  expect(await home.kubectl(["get", "tunnelendpoint", "west", "-o", "jsonpath={..seenAs}"])).toBe("None None");

  const pods = await workspace(home, "west");
  context.onTestFinished(() => pods.close());
  const names = ["home-a", "home-b", "west"];
  const containers = [shell(tellsCaller, { image })];
  const manifests = names.map((name) =>
    pods.manifest(name, { containers, nodeSelector: { "kubernetes.io/hostname": name } }),
  );
  await pods.kubectl(["create", "-f", "-"], { input: manifestsOf(manifests) });
  const ip: Record<string, string> = {};
  for (const name of names) ip[name] = (await pods.ready(name)).status!.podIP!;
  expect(ip.west).toMatch(/^10\.89\./);
  async function call(one: string, other: string) {
    for (const [from, to] of [
      [one, other],
      [other, one],
    ]) {
      const fetch = ["exec", from, "--", "timeout", "3", "wget", "-qO-", `http://${ip[to]}/cgi-bin/who`];
      await eventually(async () => (await pods.tryKubectl(fetch)).stdout.trim()).toBe(ip[from]);
    }
  }
  await Promise.all([call("home-a", "west"), call("home-b", "west"), call("home-a", "home-b")]);

  const stored = JSON.parse(await home.kubectl(["-n", "farlet-peer-west", "get", "configmap/tunnel", "-o", "json"]));
  const [border, other] = home.kubelets[0].node === planOf(stored)!.border ? home.kubelets : home.kubelets.toReversed();
  const diedAt = performance.now();
  await border.stop();
  await call(other.node, "west");
  await context.annotate(`calls passed again ${Math.round(performance.now() - diedAt)} ms after the node died`);
});
