import fc from "fast-check";
import { expect, test } from "vitest";
import { checkDescription } from "../../../src/kubelet/node/description.ts";
import { describeBase, recordedBase } from "../../../src/providers/modules/base-node.ts";
import {
  readHealth,
  readHeartbeat,
  readList,
  readOperation,
  readOperationReply,
} from "../../../src/providers/modules/messages.ts";
import { ModuleTable } from "../../../src/providers/modules/module-table.ts";

const ref = { bizName: "a", bizVersion: "1" };

test("no message makes a reader throw", () => {
  const keys =
    "code data state baseMetadata identity name bizName bizState bizStateRecords changeTime healthData masterBizInfo jvm command response bizInfos port";
  const key = fc.constantFrom(...keys.split(" "));
  const values = [fc.constantFrom("SUCCESS", "installBiz", "activated", null, -1, 1e300), fc.string()];
  fc.assert(
    fc.property(fc.anything({ key, values, maxDepth: 4, maxKeys: 8 }), (message) => {
      for (const read of [readHeartbeat, readHealth, readList, readOperationReply])
        expect(() => read(message)).not.toThrow();
    }),
    { numRuns: 300 },
  );
});

test("a Java stack trace is told by its causes, the root first", () => {
  const frames = "\tat a.B.c(B.java:1)\n".repeat(500);
  const trace = `Outer: failed\n${frames}Caused by: Inner: two\nlines\n${frames}\t... 35 more\n`;
  const message = "Inner: two\nlines\nWrapped in: Outer: failed";
  for (const result of [
    { code: "CMD_PROCESS_INTERNAL_ERROR", message: "Internal Error: failed", errorStackTrace: trace },
    { code: "FAILED", message: "failed", data: { code: "FAILED", message: trace } },
  ])
    expect(readOperation("installBiz", ref, result)).toMatchObject({ outcome: "failed", message });
  expect(
    readList([{ ...ref, bizState: "broken", bizStateRecords: [{ changeTime: 1, message: trace }] }]),
  ).toMatchObject({
    modules: [{ message }],
  });
});

test("the empty state records of SOFAArk 3.1.7 leave a module's state readable", () => {
  expect(readList([{ ...ref, bizState: "activated", bizStateRecords: [{}, {}] }])).toMatchObject({
    modules: [{ ...ref, state: "ACTIVATED", changeTime: undefined }],
  });
});

test("any base makes a valid node, from which it is read back", () => {
  const text = fc.string({ unit: "grapheme", minLength: 1, maxLength: 100, size: "max" });
  fc.assert(
    fc.property(text, text, (identity, name) => {
      const baseMetadata = { identity, name, version: name, clusterName: name };
      const base = { ...readHeartbeat({ baseMetadata, localHostName: name, state: "ACTIVATED" })!, tunnel: "mqtt" };
      const description = describeBase(base, "dev", undefined);
      checkDescription(description);
      expect(recordedBase({ metadata: description })?.record).toMatchObject({
        baseMetadata,
        tunnel: "mqtt",
        state: "activated",
      });
    }),
  );
});

test("the newest report wins in any order, across a minute, at second 0 and within a second", () => {
  const minute = Date.UTC(2026, 0, 1, 10, 5);
  const times = fc.uniqueArray(
    fc.constantFrom(-15_000, -1, 0, 1, 400, 10_000, 60_000).map((ms) => minute + ms),
    { minLength: 1 },
  );
  const kind = fc.constantFrom("listed", "absent", "installed", "uninstalled");
  fc.assert(
    fc.property(times, fc.array(kind, { minLength: 7, maxLength: 7 }), (order, kinds) => {
      const table = new ModuleTable();
      const modules = order.map((time, index) =>
        /^(listed|installed)/.test(kinds[index]) ? [{ ...ref, state: `${time}`, changeTime: time }] : [],
      );
      for (const [now, time] of order.entries()) {
        if (kinds[now].endsWith("stalled")) table.takeOne(ref, modules[now][0], { time, now });
        else table.takeList(modules[now], { time, now });
      }
      expect(table.all()).toEqual(modules[order.indexOf(Math.max(...order))]);
    }),
    { numRuns: 500 },
  );
});

test("a list that was asked for before an install ended does not undo it", () => {
  const table = new ModuleTable();
  table.takeOne(ref, { ...ref, state: "ACTIVATED" }, { now: 10 });
  table.takeList([], { askedAt: 5, now: 11 });
  expect(table.all()).toHaveLength(1);
  table.takeList([], { askedAt: 12, now: 13 });
  expect(table.all()).toEqual([]);
});

test("a base whose clock was set back is believed again after a minute", () => {
  const table = new ModuleTable();
  table.takeList([{ ...ref, state: "ACTIVATED" }], { time: 9e6, now: 0 });
  table.takeList([], { time: 1, now: 61_000 });
  expect(table.all()).toEqual([]);
});
