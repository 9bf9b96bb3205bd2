import { expect, test } from "vitest";
import { manifestsOf, ownCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { startRegistry } from "../support/images.ts";
import { keeperOf, needs } from "../support/interop.ts";
import { startKubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { peer } from "../support/peering.ts";
import { shell } from "../support/pods.ts";
import { nodeIs, running } from "../support/remote-node.ts";

test("a remote pod calls db.data.svc once the namespace data, which has no pod, asks for it", async (context) => {
  needs(context, missingForKubelet());
  const kept = keeperOf(context);
  const registry = kept(await startRegistry());
  const { reference: image } = await registry.push("busybox:1");
  const [home, remote] = await Promise.all([
    ownCluster().then(kept),
    startKubeletCluster(registry, ["far"]).then(kept),
  ]);
  const west = kept(await peer(remote, { remoteNamespaces: "same" }, home));
  await nodeIs(west, "KubeletReady");

  // No network joins the clusters, so the backend is one that the remote's pods can reach: its CoreDNS's check.
  const metadata = { namespace: "data", name: "db" };
  const objects = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "data" } },
    { apiVersion: "v1", kind: "Service", metadata, spec: { ports: [{ port: 80 }] } },
    {
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: { ...metadata, labels: { "kubernetes.io/service-name": "db" } },
      addressType: "IPv4",
      ports: [{ name: "", port: 8181 }],
      endpoints: [{ addresses: [remote.kubelets[0]!.address] }],
    },
  ];
  await home.kubectl(["create", "-f", "-"], { input: manifestsOf(objects) });
  await running(west, "client", { containers: [shell("exec sleep 3600", { image })] });
  const call = () =>
    west.pods.kubectl(["exec", "client", "--", "sh", "-c", "timeout 5 wget -qO- http://db.data.svc/ready 2>&1; :"]);
  expect(await call()).toContain("bad address");
  await home.kubectl(["label", "namespace", "data", `copy.cluster.farlet.io/${west.node}=services`]);
  await eventually(call).toBe("OK");
});
