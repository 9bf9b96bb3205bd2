import { expect, test } from "vitest";
import { selectsNode } from "../../../src/kube/api/node-selector.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { boundVolume, claimSpec, newStorage, testClaims } from "../../support/claims.ts";
import { uniqueName } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";

const storage = newStorage();
const others = [
  { type: "local", node: uniqueName("process"), runtime: "process" },
  { type: "simulated", node: uniqueName("sim") },
];
const node = useContainerNode({}, { storage, providers: others });

function claim(name: string, more: object = {}) {
  const annotations = { "volume.kubernetes.io/selected-node": node.node };
  const metadata = { namespace: node.pods.namespace, name, annotations };
  const spec = claimSpec(storage.className, more);
  return node.pods.client.create(resources.persistentVolumeClaims, { metadata, spec });
}

testClaims(node, storage);

test.concurrent("a volume fits only the nodes that can mount it", async () => {
  await claim("placed");
  const { required } = (await (await boundVolume(node.pods, "placed")).find())!.spec!.nodeAffinity!;
  const { items } = await node.pods.client.list(resources.nodes);
  expect(items.filter((each) => selectsNode(required!, each)).map(({ metadata }) => metadata?.name)).toEqual([
    node.node,
  ]);
});

test.concurrent.each([
  ["block", { volumeMode: "Block" }, "volumeMode Block is not supported"],
  ["clone", { dataSource: { kind: "PersistentVolumeClaim", name: "placed" } }, "a data source is not supported"],
])("a %s claim is refused with an event", async (name, more, message) => {
  const { metadata } = await claim(name, more);
  const events = ["get", "events", `--field-selector=involvedObject.name=${name},reason=ProvisioningFailed`];
  await eventually(() => node.pods.kubectl(events)).toContain(message);
  expect(await node.pods.client.find(resources.persistentVolumes, { name: `pvc-${metadata?.uid}` })).toBeUndefined();
});
