import { expect, onTestFinished, test } from "vitest";
import { defineProvider, volumeRights } from "../../../src/index.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Workload } from "../../../src/sdk/provider.ts";
import { claimSpec } from "../../support/claims.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { startFarlet } from "../../support/farlet.ts";
import { shell, workspace } from "../../support/pods.ts";

test("a ReadWriteOncePod claim waits for a pod of another node, also one that was deleted while farlet was down", async () => {
  const node = uniqueName("claims");
  const [east, west] = [`${node}-east`, `${node}-west`];
  const mounted = new Map<string, Workload & { node: string }>();
  const holders = () => [...mounted.values()].map(({ name }) => name);
  let mayStop = true;
  const provider = defineProvider({
    type: "mounting",
    rights: volumeRights,
    start({ setNode, report }) {
      for (const name of [east, west]) setNode({ name, capacity: {} });
      return {
        supports: "everything",
        async ensure({ metadata: { uid, namespace, name }, spec }, context) {
          await context.resolveVolume(spec.volumes![0]);
          mounted.set(uid, { uid, namespace, name, node: spec.nodeName! });
          report(uid, { containers: { c: { state: { running: {} } } } });
        },
        async stop({ uid }) {
          if (!mayStop) throw new Error("it is still writing");
          mounted.delete(uid);
        },
        list: (name) => [...mounted.values()].filter((one) => one.node === name),
      };
    },
  });
  const start = () => startFarlet(cluster, { providers: [{ type: "mounting", node }] }, [provider]);
  let farlet = await start();
  const pods = await workspace(cluster, node);
  onTestFinished(() => (pods.close(), farlet.stop()));
  const { client, namespace } = pods;
  const { accessModes, resources: size } = claimSpec("", { accessModes: ["ReadWriteOncePod"] });
  await client.create(resources.persistentVolumes, {
    metadata: { name: node },
    spec: { accessModes, capacity: size.requests, hostPath: { path: "/data" }, claimRef: { namespace, name: "alone" } },
  });
  await client.create(resources.persistentVolumeClaims, {
    metadata: { namespace, name: "alone" },
    spec: claimSpec("", { accessModes, volumeName: node }),
  });
  const create = (name: string, nodeName: string) =>
    pods.apply(name, {
      nodeName,
      nodeSelector: {},
      volumes: [{ name: "data", persistentVolumeClaim: { claimName: "alone" } }],
      containers: [shell("", { volumeMounts: [{ name: "data", mountPath: "/data" }] })],
    });
  const force = (name: string) => client.delete(resources.pods, { namespace, name }, { gracePeriodSeconds: 0 });
  /** Several refusals, since the first may only mean that farlet is starting. */
  const waits = (name: string) =>
    eventually(
      async () => (await pods.events(name)).find(({ message }) => message?.includes("in use"))?.count,
    ).toSatisfy((count = 0) => count > 2 || holders().includes(name));

  await create("first", east);
  await pods.phase("first", "Running");
  await create("second", west);
  await waits("second");
  expect(holders()).toEqual(["first"]);
  await force("first");
  await eventually(holders).toEqual(["second"]);

  await farlet.stop();
  mayStop = false;
  await force("second");
  await create("third", east);
  farlet = await start();
  await waits("third");
  expect(holders()).toEqual(["second"]);
  mayStop = true;
  await eventually(holders).toEqual(["third"]);
});
