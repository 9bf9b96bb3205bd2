import fc from "fast-check";
import { expect, test } from "vitest";
import {
  idCalls,
  outcomeOf,
  unchanged,
  type IdCall,
} from "../../../src/pods/supervisor/runtimes/apptainer/one-identity/requests.ts";

const root = { ids: { uid: 0, gid: 0 }, mayChangeGroup: true };

test.for([
  ["setuid", [7, 8, 9], { uid: 7, gid: 0 }],
  ["setresgid", [7, 7, 0], { uid: 0, gid: 7 }],
  ["setreuid", [7, unchanged], { uid: 7, gid: 0 }],
  ["setresuid", [unchanged, 7, unchanged], "pretended"],
  ["setreuid", [7, 0], "pretended"],
  ["setresuid", [0, unchanged, 0], "unchanged"],
] as const)("%s(%j) of root is %j", ([call, args, outcome]) => {
  expect(outcomeOf(call, args, root)).toEqual(outcome);
});

test("a process that has dropped never gets another user, and a call that was granted changes nothing a second time", () => {
  const id = fc.constantFrom(0, 7, 8);
  const args = fc.array(fc.oneof(id, fc.constant(unchanged)), { minLength: 3, maxLength: 3 });
  const caller = fc.record({ ids: fc.record({ uid: id, gid: id }), mayChangeGroup: fc.boolean() });
  fc.assert(
    fc.property(fc.constantFrom(...(Object.keys(idCalls) as IdCall[])), args, caller, (call, given, before) => {
      const ids = outcomeOf(call, given, before);
      fc.pre(typeof ids === "object");
      expect(before.ids.uid === 0 || ids.uid === before.ids.uid).toBe(true);
      expect(outcomeOf(call, given, { ...before, ids })).toMatch(/^(unchanged|pretended)$/);
    }),
  );
});
