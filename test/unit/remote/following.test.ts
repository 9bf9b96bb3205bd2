import fc from "fast-check";
import { expect, test } from "vitest";
import { addressAnnotation, addressesOf, addressPatch } from "../../../src/providers/cluster/copies/address-patch.ts";
import {
  balancerClassOf,
  carriedAnnotations,
  ingressClassOf,
  withoutCarried,
} from "../../../src/providers/cluster/copies/exposure.ts";
import { clusterOptions } from "../../../src/providers/cluster/options.ts";
import { countedUse } from "../../../src/providers/cluster/stats.ts";

function show(object, node: string, addresses: string[]) {
  const patch = addressPatch(object, "Service", node, addresses);
  const all = Object.entries({ ...object.metadata?.annotations, ...patch?.metadata.annotations });
  const annotations = Object.fromEntries(all.filter(([, value]) => value !== null));
  return { metadata: { annotations }, status: patch?.status ?? object.status };
}
const turns = fc.array(fc.tuple(fc.constantFrom("west", "east"), fc.subarray(["192.0.2.1", "2001:db8::1", "lb.test"])));

test("the status lists the addresses of every node's copy, and a repeat writes nothing", () => {
  fc.assert(
    fc.property(turns, (steps) => {
      let object = {};
      const latest: Record<string, string[]> = {};
      for (const [node, addresses] of steps) {
        object = show(object, node, (latest[node] = addresses));
        expect(addressesOf(object)).toEqual([...new Set(Object.values(latest).flat())].sort());
        expect(addressPatch(object, "Service", node, addresses)).toBeUndefined();
      }
    }),
  );
});

test("a status that has a controller's own address is never written", () => {
  fc.assert(
    fc.property(turns, turns, (before, after) => {
      const status = { loadBalancer: { ingress: [{ ip: "198.51.100.1" }] } };
      let object = { ...before.reduce((one, step) => show(one, ...step), {}), status };
      for (const [node, addresses] of after) {
        object = show(object, node, addresses);
        expect([object.status, object.metadata.annotations[addressAnnotation(node)] ?? ""]).toEqual([
          status,
          addresses.join(),
        ]);
      }
    }),
  );
});

test("an address that a controller has cleared is not put back", () => {
  const cleared = { ...show({}, "west", ["192.0.2.1"]), status: {} };
  expect(addressPatch(cleared, "Service", "west", ["192.0.2.1"])).toBeUndefined();
});

test("only a class that the operator has named is exposed", () => {
  const name = fc.constantFrom("", "nginx", "constructor", "toString");
  fc.assert(
    fc.property(name, fc.uniqueArray(name), (own, named) => {
      const classes = Object.fromEntries(named.map((one) => [one, `remote-${one}`]));
      const expected = named.includes(own) ? `remote-${own}` : undefined;
      expect(ingressClassOf({ spec: { ingressClassName: own || undefined } }, classes)).toBe(expected);
      expect(ingressClassOf({ metadata: { annotations: { "kubernetes.io/ingress.class": own } } }, classes)).toBe(
        expected,
      );
      expect(balancerClassOf({ spec: { type: "LoadBalancer", loadBalancerClass: own || undefined } }, classes)).toBe(
        expected,
      );
      expect(balancerClassOf({ spec: { type: "NodePort" } }, classes)).toBeUndefined();
    }),
  );
});

test("what was carried to a copy can be taken off again, and leaves the remote's own annotations", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.stringMatching(/^example\.com\/[a-z]{1,3}$/), fc.string()), (annotations) => {
      const staying = {
        "cluster.farlet.io/mark": "forged",
        [addressAnnotation("west")]: "lb.test",
        "cert-manager.io/issuer": "i",
      };
      const carried = carriedAnnotations({ annotations: { ...annotations, ...staying } }, "");
      expect(carried).toMatchObject(annotations);
      expect(Object.keys(carried).filter((key) => key in staying)).toEqual([]);
      expect(withoutCarried({ annotations: { ...carried, theirs: "1" } })).toEqual({ theirs: "1" });
    }),
  );
});

test.for([
  [{ services: false, ingressClasses: { "": "" } }, "must be true for"],
  [{ remoteNamespaces: { a: "b" }, serviceNamespaces: ["c"] }, "remoteNamespaces leaves out"],
  [{ loadBalancerClasses: { "": "no class" } }, "not a valid name"],
] as const)("%j is refused", ([keys, message]) => {
  expect(clusterOptions.safeParse({ kubeconfig: "k", ...keys }).error?.message).toContain(message);
});

test("a count of CPU time gives the rate back, is never 0, and starts again with its container", () => {
  const seconds = fc.integer({ min: 1, max: 50 }).map((one) => 1000 * one);
  fc.assert(
    fc.property(fc.nat(2e9), fc.nat(1e9), seconds, (rate, age, step) => {
      const before = { time: age, cpuNanoseconds: countedUse(undefined, age, 0, rate), workingSetBytes: 1 };
      expect(before.cpuNanoseconds).toBeGreaterThan(0);
      expect(countedUse(before, age + step, 0, rate) - before.cpuNanoseconds).toBe((rate * step) / 1000);
      expect(countedUse(before, age + 1 + step, age + 1, rate)).toBe(1 + (rate * step) / 1000);
    }),
  );
});
