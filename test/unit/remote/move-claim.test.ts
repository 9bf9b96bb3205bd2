import fc from "fast-check";
import { expect, test } from "vitest";
import { nodesFor, topologyOf } from "../../../src/cli/move-claim/place.ts";
import { claimTemplate } from "../../../src/cli/move-claim/record.ts";

test("a claim is made again with what its author wrote, and nothing of its old volume", () => {
  const own = fc.dictionary(fc.stringMatching(/^example\.com\/[a-z]{1,3}$/), fc.string());
  fc.assert(
    fc.property(own, own, (labels, annotations) => {
      const metadata = { namespace: "shop", name: "data", labels, annotations, ownerReferences: [] };
      const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
      const ofBinding = {
        "pv.kubernetes.io/bind-completed": "yes",
        "volume.kubernetes.io/selected-node": "west",
        "volume.beta.kubernetes.io/storage-class": "old",
      };
      const stored = {
        metadata: { ...metadata, uid: "1", resourceVersion: "2", annotations: { ...annotations, ...ofBinding } },
        spec: {
          ...spec,
          volumeName: "old",
          storageClassName: "old",
          dataSource: { kind: "VolumeSnapshot", name: "s" },
        },
      };
      expect(claimTemplate(stored)).toEqual({ metadata, spec });
    }),
  );
});

test("a pod of a move goes to a node in the class's zones, and to a cordoned one only if there is no other", () => {
  const zone = fc.constantFrom("a", "b");
  const node = fc
    .tuple(zone, fc.boolean())
    .map(([name, unschedulable]) => ({ metadata: { labels: { zone: name } }, spec: { unschedulable } }));
  fc.assert(
    fc.property(fc.array(node), zone, (nodes, wanted) => {
      const allowedTopologies = [{ matchLabelExpressions: [{ key: "zone", values: [wanted] }] }];
      const choose = () =>
        nodesFor({ remote: undefined, nodes }, topologyOf({ provisioner: "p", allowedTopologies }), "it");
      const able = nodes.filter(({ metadata }) => metadata.labels.zone === wanted);
      const open = able.filter(({ spec }) => !spec.unschedulable);
      if (able.length === 0) expect(choose).toThrow("no node that is Ready can mount it at home");
      else expect(choose()).toEqual(open.length > 0 ? open : able);
    }),
  );
});
