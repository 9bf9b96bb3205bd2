import { expect, test } from "vitest";
import type { Pod } from "../../../src/kube/api/types.ts";
import { newClaim } from "../../../src/providers/modules/claim.ts";
import { readHealth, readList, readOperation } from "../../../src/providers/modules/messages.ts";
import { containerFacts } from "../../../src/providers/modules/next-step.ts";
import { modulesOptions } from "../../../src/providers/modules/options.ts";

const ref = { bizName: "a", bizVersion: "1" };
const lists = {
  mqtt: (state: string, record: object | null) => [null, { name: "a", version: "1", state, latestStateRecord: record }],
  http: (bizState: string, record: object | null) => ({
    code: "SUCCESS",
    data: [null, { ...ref, bizState, bizStateRecords: [null, record] }],
  }),
};
const tunnels = ["mqtt", "http"] as const;

test.for(tunnels)("a list over %s may have null records, and states in either case", (tunnel) => {
  for (const state of ["activated", "ACTIVATED"])
    expect(readList(lists[tunnel](state, null))).toMatchObject({ modules: [{ ...ref, state: "ACTIVATED" }] });
});

test("a result without data is not taken for an empty list of modules", () => {
  expect(readList({ code: "SUCCESS" })).toBeUndefined();
});

test("a base whose metaspace has no limit offers no memory", () => {
  const jvm = { "java max metaspace": -1, "java committed metaspace": 2 ** 20 };
  const healthData = { masterBizInfo: { bizState: "ACTIVATED" }, jvm };
  expect(readHealth({ code: "SUCCESS", data: { healthData } })).toMatchObject({
    capacity: { memory: "0Ki" },
    allocatable: { memory: "0Ki" },
  });
});

test.for(tunnels)("a broken module's container has the reason and message of its record over %s", (tunnel) => {
  const report = readList(lists[tunnel]("broken", { changeTime: 1, reason: "INSTALL_FAILED", message: "no database" }));
  const container = { name: "a", env: [{ name: "BIZ_VERSION", value: "1" }] };
  const claim = newClaim({ metadata: { uid: "u" } } as Pod, container, { ...ref, bizUrl: "file:///a.jar" }, undefined);
  const present = report?.kind === "list" ? report.modules : [];
  expect(
    containerFacts(claim, {
      claims: [claim],
      barred: new Map(),
      isOurs: () => true,
      present,
      removableAt: () => 0,
      now: 0,
    }).state,
  ).toEqual({
    waiting: { reason: "InstallFailed", message: "no database" },
  });
});

test.for([
  ["installBiz", "REPEAT_BIZ", "already"],
  ["uninstallBiz", "NOT_FOUND_BIZ", "already"],
  ["installBiz", "NOT_FOUND_BIZ", "failed"],
] as const)("%s answered with %s has the outcome '%s'", ([command, code, outcome]) => {
  expect(readOperation(command, ref, { code: "FAILED", data: { code } }).outcome).toBe(outcome);
});

test("by default a silent base is not Ready after 25 s, and gone after 60 s", () => {
  expect(modulesOptions.parse({})).toMatchObject({ unreachableAfter: 25_000, deadAfter: 60_000 });
});
