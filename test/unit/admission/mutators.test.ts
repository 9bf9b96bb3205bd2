import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { candidateOf, destinationNames, destinationOf } from "../../../src/admission/destination.ts";
import type { Addition } from "../../../src/admission/json-patch.ts";
import { mutateClaim } from "../../../src/admission/mutate-claim.ts";
import { mutatePod } from "../../../src/admission/mutate-pod.ts";

/** RFC 6902's `add`, which fails where the parent is missing. Here it also refuses to replace anything. */
function patched<T extends object>(object: T, patch: Addition[]): T {
  const copy = JSON.parse(JSON.stringify(object));
  for (const { path, value } of structuredClone(patch)) {
    const keys = path.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    const last = keys.pop()!;
    const parent = keys.slice(1).reduce((inner, key) => inner[key], copy);
    if (last === "-") parent.push(value);
    else {
      expect(parent[last]).toBeUndefined();
      parent[last] = value;
    }
  }
  return copy;
}

const some = <T>(model: { [K in keyof T]: fc.Arbitrary<T[K]> }) =>
  fc.record(model, { requiredKeys: [], noNullPrototype: true }) as fc.Arbitrary<Partial<T>>;
const one = fc.constantFrom;
const [entryLabel, hostname] = ["farlet.io/entry", "kubernetes.io/hostname"];
const selectedNode = "volume.kubernetes.io/selected-node";

const effect = one("NoSchedule", "NoExecute", "PreferNoSchedule");
const taints = fc.array(fc.record({ key: one("a", "b/c"), value: one(undefined, "x", "y"), effect }), { maxLength: 3 });
const nodeLabels = some({ "slurm.farlet.io/default-partition": one("true", "false"), storage: one("ours", "other") });
const destination = fc
  .tuple(fc.array(fc.tuple(taints, nodeLabels), { maxLength: 3 }), taints, one("hpc", "hpc-0", "hpc-1"))
  .map(([nodes, expected, name]) => {
    const candidates = nodes.map(([taints, labels], index) => {
      const name = `hpc-${index}`;
      return { name, taints, labels: { ...labels, [entryLabel]: "hpc", [hostname]: name } };
    });
    return destinationOf(name, [{ name: "hpc", taints: expected }], candidates)!;
  })
  .filter(Boolean);

describe("a pod", () => {
  const toleration = some({ key: one("a", "b/c"), operator: one("Equal", "Exists"), value: one("x", "y"), effect });
  const term = { matchExpressions: [{ key: "disk", operator: "Exists" }] };
  const nodeAffinity = some({
    requiredDuringSchedulingIgnoredDuringExecution: fc.constant({ nodeSelectorTerms: [term] }),
    preferredDuringSchedulingIgnoredDuringExecution: fc.constant([{ weight: 5, preference: term }]),
  });
  const unplaced = {
    tolerations: fc.array(toleration, { maxLength: 3 }),
    nodeSelector: some({ disk: one("ssd"), [hostname]: one("hpc-2") }),
    affinity: some({ nodeAffinity, podAffinity: fc.constant({}) }),
  };
  const freePod = some(unplaced).map((spec) => ({ spec }));
  const anyPod = fc.record({
    spec: some({
      ...unplaced,
      nodeSelector: some({ [entryLabel]: one("hpc", "other"), [hostname]: one("hpc-2") }),
      nodeName: one("hpc-0", "elsewhere"),
    }),
  });

  test("loses nothing of its own, and is not changed a second time", () => {
    fc.assert(
      fc.property(anyPod, destination, (pod, to) => {
        const before = JSON.stringify(pod);
        const result = patched(pod, mutatePod(pod, to));
        expect(JSON.stringify(pod)).toBe(before);
        expect(mutatePod(result, to)).toEqual([]);
        if (pod.spec.nodeName) expect({ ...result.spec, tolerations: 0 }).toEqual({ ...pod.spec, tolerations: 0 });
        if (pod.spec.nodeName === "elsewhere") expect(result).toEqual(pod);
      }),
      { numRuns: 500 },
    );
  });

  test("selects the destination and tolerates each of its taints", () => {
    fc.assert(
      fc.property(freePod, destination, (pod, to) => {
        const { spec } = patched(pod, mutatePod(pod, to));
        expect(spec.nodeSelector).toEqual({ [entryLabel]: "hpc", [hostname]: to.node?.name, ...pod.spec.nodeSelector });
        for (const taint of to.taints) {
          const fits = ({ key = taint.key, effect = taint.effect, operator, value }: Record<string, string>) =>
            key === taint.key && effect === taint.effect && (operator === "Exists" || value === taint.value);
          expect(spec.tolerations.some(fits)).toBe(true);
        }
        const hasDefault = to.nodes.some(({ labels }) => labels["slurm.farlet.io/default-partition"] === "true");
        expect(JSON.stringify(spec).includes("default-partition")).toBe(hasDefault && !to.node);
      }),
      { numRuns: 500 },
    );
  });

  test("of a DaemonSet or a kubelet's own is left alone", () => {
    const metadata = one<object>(
      { ownerReferences: [{ kind: "DaemonSet", controller: true }] },
      { annotations: { "kubernetes.io/config.mirror": "" } },
    );
    fc.assert(
      fc.property(freePod, metadata, destination, (pod, metadata, to) => {
        expect(mutatePod({ ...pod, metadata }, to)).toEqual([]);
      }),
    );
  });
});

test("a claim gets a node that can mount it, only if our class is to serve it, and only once", () => {
  const served = { className: "ours", nodeLabels: { storage: "ours" } };
  const claims = fc.record({
    metadata: some({ annotations: some({ [selectedNode]: one("chosen") }) }),
    spec: fc.oneof(
      some({ storageClassName: one("ours", "other", "") }),
      some({ storageClassName: one("ours"), volumeName: one("pv"), selector: fc.constant({}) }),
    ),
  });
  fc.assert(
    fc.property(claims, destination, (claim, to) => {
      const result = patched(claim, mutateClaim(claim, to, served));
      const { storageClassName = "ours", volumeName, selector } = claim.spec;
      const able = (to.node ? [to.node] : to.nodes).filter(({ labels }) => labels["storage"] === "ours");
      if (storageClassName === "ours" && !volumeName && !selector && able.length > 0) {
        const fitting = claim.metadata.annotations?.[selectedNode] ? ["chosen"] : able.map(({ name }) => name);
        expect(fitting).toContain(result.metadata.annotations[selectedNode]);
        expect(result.spec.storageClassName).toBe("ours");
      } else expect(result).toEqual(claim);
      expect(mutateClaim(result, to, served)).toEqual([]);
      expect(mutateClaim(claim, to, { ...served, className: undefined })).toEqual([]);
    }),
    { numRuns: 1000 },
  );
});

test.for([
  ["no class", {}, {}, "west"],
  ["the cluster's default class", { storageClassName: "default" }, { "f:accessModes": {} }, "west"],
  ["a class that its author chose", { storageClassName: "default" }, { "f:storageClassName": {} }, undefined],
])("for a node with volumes of its own, a claim with %s", ([, spec, written, expected]) => {
  const claim = { metadata: { managedFields: [{ fieldsV1: { "f:spec": written } }] }, spec };
  const patch = mutateClaim(claim, { nodes: [{ name: "west", labels: {}, ownClass: "west" }] }, undefined);
  expect(patch.find(({ path }) => path === "/spec/storageClassName")?.value).toBe(expected);
});

test("only the taints that farlet put on a node are tolerated", () => {
  const taints = ["ours", "node.kubernetes.io/unschedulable"].map((key) => ({ key, effect: "NoSchedule" }));
  const annotations = { "farlet.io/managed": JSON.stringify({ version: 1, taints: ["ours:NoSchedule"] }) };
  expect(candidateOf({ metadata: { annotations }, spec: { taints } }).taints).toEqual([taints[0]]);
});

test("each registered name has a destination, also that of a node with a long name, and no other name has", () => {
  const entries = [{ name: "e", taints: [] }];
  const nodes = ["e", "e-1", `e-${"x".repeat(80)}`].map((name) => ({
    name,
    labels: { [entryLabel]: "e" },
    taints: [],
  }));
  const names = destinationNames(entries, nodes);
  expect(names.map((name) => destinationOf(name, entries, nodes)?.node)).toEqual([undefined, nodes[1], nodes[2]]);
  expect(destinationOf("f", entries, nodes)).toBeUndefined();
});

test("a namespace that names one base of a host sends its pods to that one alone", () => {
  const bases = ["a", "b"].map((name) => ({
    name,
    taints: [],
    labels: { [entryLabel]: "modules", [hostname]: "shared", "farlet.io/node": name },
  }));
  const pod = { spec: { nodeSelector: {} } };
  const patch = mutatePod(pod, destinationOf("b", [{ name: "modules", taints: [] }], bases)!);
  expect(patched(pod, patch).spec.nodeSelector).toEqual({ [entryLabel]: "modules", "farlet.io/node": "b" });
});
