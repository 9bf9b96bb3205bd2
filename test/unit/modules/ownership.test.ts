import fc from "fast-check";
import { expect, test } from "vitest";
import type { Pod } from "../../../src/kube/api/types.ts";
import { newClaim, versionThatRan } from "../../../src/providers/modules/claim.ts";
import { Ledger, readLedger } from "../../../src/providers/modules/ledger.ts";
import { nextStep } from "../../../src/providers/modules/next-step.ts";
import { barredClaims } from "../../../src/providers/modules/ownership.ts";

const namespace = fc.constantFrom("t1", "t2");
const version = fc.constantFrom("1", "2", "3");

function claimOf(pod: { namespace: string; version: string; containerID?: string }) {
  const container = { name: "a", env: [{ name: "BIZ_VERSION", value: pod.version }] };
  const request = { bizName: "a", bizVersion: pod.version, bizUrl: `file:///${pod.version}.jar` };
  const facts = pod.containerID ? { state: { running: {} }, containerID: pod.containerID } : undefined;
  return newClaim({ metadata: { uid: "u", namespace: pod.namespace } } as Pod, container, request, facts);
}

test("no step takes a module that is not farlet's, or takes one from its namespace for another", () => {
  const modules = fc.uniqueArray(
    fc.record({ bizVersion: version, state: fc.constantFrom("ACTIVATED", "BROKEN"), isOurs: fc.boolean() }),
    { selector: ({ bizVersion }) => bizVersion },
  );
  fc.assert(
    fc.property(fc.array(fc.record({ namespace, version })), modules, namespace, (pods, listed, owner) => {
      const present = listed.map((module) => ({ ...module, bizName: "a" }));
      const isOurs = (module: object) => present.some((one) => one === module && one.isOurs);
      const all = pods.map(claimOf);
      const barred = barredClaims(all, present, (module) => (isOurs(module) ? { namespace: owner } : undefined));
      const claims = all.filter((claim) => !barred.has(claim));
      const namespaces = new Set([...claims.map((claim) => claim.namespace), ...(present.some(isOurs) ? [owner] : [])]);
      expect(namespaces.size).toBeLessThan(2);
      if (present.length === 0 && all.length > 0) expect(claims).toContain(all[0]);

      const step = nextStep({ claims, barred, present, isOurs, removableAt: () => 0, now: 0 });
      if ("uninstall" in step) expect(isOurs(step.uninstall)).toBe(true);
      if ("install" in step) expect(present).toEqual([]);
    }),
    { numRuns: 500 },
  );
});

test("a pod that Koupleless's controller ran keeps its version", () => {
  const claim = claimOf({ namespace: "t1", version: "1.0", containerID: "a" });
  expect([claim.version, versionThatRan(claim)]).toEqual(["1.0", "1.0"]);
});

test.for([
  { sent: 0, isAlready: false, owner: undefined },
  { sent: 1, isAlready: true, owner: undefined },
  { sent: 1, isAlready: false, owner: "t1" },
  { sent: 2, isAlready: true, owner: "t1" },
])("a module that shows after $sent installs (answered as a repeat: $isAlready) is of $owner", (story) => {
  const module = { bizName: "a", bizVersion: "1" };
  for (const wanted of ["1", undefined]) {
    const ledger = new Ledger([], 0);
    const entry = { name: "a", version: wanted, namespace: "t1" };
    for (let step = 0; step <= story.sent; step++) ledger.intend(entry, 0, () => step > 0);
    if (story.isAlready) ledger.wasThere("a");
    ledger.settle(() => [module], 1);
    const reopened = new Ledger(readLedger(ledger.text), 0);
    expect(reopened.namespaceOf(module)).toBe(story.owner);
    expect(reopened.namespaceOf({ ...module, bizVersion: "2" })).toBeUndefined();
  }
});

test("a ledger of another version is not read", () => {
  expect(readLedger('{"version":2,"modules":[]}')).toBeUndefined();
});
