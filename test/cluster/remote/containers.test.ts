// Real containers behind a `cluster` node: farlet's own node runs them in a second cluster.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Container } from "../../../src/kube/api/types.ts";
import { testConformance } from "../../support/conformance-test.ts";
import { testStreams } from "../../support/container-streams.ts";
import { eventually } from "../../support/eventually.ts";
import { apptainerPath, startRegistry, type Registry } from "../../support/images.ts";
import { peer, type Peering } from "../../support/peering.ts";
import { shell, type Workspace } from "../../support/pods.ts";
import { useRemoteCluster } from "../../support/remote-fixture.ts";

const remote = useRemoteCluster(async () => [
  { type: "local", node: "far", runtime: "apptainer", apptainer: await apptainerPath(), capacity: { cpu: "64" } },
]);
let west: Peering;
let image: string;
const fixture = {
  node: "",
  pods: undefined as unknown as Workspace,
  registry: undefined as unknown as Registry,
  shell: (script: string, more: Partial<Container> = {}) => shell(script, { image, ...more }),
};

beforeAll(async () => {
  [west, fixture.registry] = await Promise.all([
    peer(remote.cluster, { remoteNamespaces: "same", network: "direct" }),
    startRegistry(),
  ]);
  image = (await fixture.registry.push("busybox:1")).reference;
  Object.assign(fixture, { node: west.node, pods: west.pods });
});
afterAll(async () => {
  await west.stop();
  await remote.cluster
    .kubectl(["delete", "pods", "--all", "-A", "--grace-period=1", "--timeout=60s"])
    .finally(fixture.registry.stop);
});

describe("streams", () => testStreams(fixture));

describe("storage", () => {
  test.concurrent("data on a claim outlives its pod, and goes with the claim", async () => {
    const { pods } = west;
    const spec = {
      storageClassName: west.node,
      accessModes: ["ReadWriteOnce"],
      resources: { requests: { storage: "1Mi" } },
    };
    await pods.client.create(resources.persistentVolumeClaims, {
      metadata: { namespace: pods.namespace, name: "data" },
      spec,
    });
    for (const expected of ["x\n", "x\nx\n"]) {
      const container = fixture.shell("echo x >>/data/f; cat /data/f", {
        volumeMounts: [{ name: "v", mountPath: "/data" }],
      });
      const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "data" } }];
      await pods.apply("writer", { restartPolicy: "Never", containers: [container], volumes });
      await pods.phase("writer", "Succeeded");
      expect(await pods.logs("writer")).toBe(expected);
      await pods.kubectl(["delete", "pod", "writer"]);
    }
    const name = await pods.kubectl(["get", "pvc", "data", "-o", "jsonpath={.spec.volumeName}"]);
    expect(await west.find(resources.persistentVolumeClaims, name)).toBeDefined();
    await pods.kubectl(["delete", "pvc", "data"]);
    await eventually(() => west.find(resources.persistentVolumeClaims, name)).toBeUndefined();
    await eventually(() => pods.client.find(resources.persistentVolumes, { name })).toBeUndefined();
  });
});

// The API server will not proxy to a node on loopback.
testConformance("cluster", fixture, process.env.CASES ?? "sample", ["stats"]);
