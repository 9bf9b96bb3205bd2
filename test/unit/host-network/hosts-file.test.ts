import fc from "fast-check";
import { expect, test } from "vitest";
import { nextEdits } from "../../../src/pods/supervisor/host-network/hosts-edits.ts";
import { hostsLines } from "../../../src/pods/supervisor/host-network/hosts-lines.ts";

const line = fc
  .tuple(fc.constantFrom("10.0.0.1", "20.0.0.1", "fd00::1", "::1"), fc.constantFrom("a", "b", "a b", "c".repeat(70)))
  .map((words) => words.join(" "));
const step = fc.record({
  lines: fc.uniqueArray(line),
  quiet: fc.boolean(),
  added: fc.constantFrom("", "", "192.0.2.1 mine\n", "192.0.2.2 unended"),
});

/** As a resolver reads it. */
const entries = (file: string) => file.split("\n").flatMap((one) => one.replace(/#.*/, "").trim() || []);

test("after any byte of any edit, the file has only whole lines, and none that is wanted before and after is missing", () => {
  fc.assert(
    fc.property(fc.array(step, { maxLength: 6 }), (steps) => {
      let file = "127.0.0.1 localhost\n";
      const foreign = entries(file);
      let before: string[] = [];
      for (const { lines, quiet, added } of steps) {
        file += (file.endsWith("\n") || added === "" ? "" : "\n") + added;
        foreign.push(...entries(added));
        const lasting = [...foreign, ...before.filter((one) => lines.includes(one))];
        const allowed = new Set([...foreign, ...before, ...lines]);
        for (let rounds = 0, edits; (edits = nextEdits(file, lines, () => quiet)).length > 0; rounds++) {
          expect(rounds).toBeLessThan(4);
          for (const { text, at = file.length } of edits) {
            for (let index = 0; index < text.length; index++) {
              file = file.slice(0, at + index) + text[index] + file.slice(at + index + 1);
              const seen = entries(file);
              if (!seen.every((one) => allowed.has(one)) || !lasting.every((one) => seen.includes(one)))
                expect.fail(`a reader would see:\n${file}`);
            }
          }
        }
        expect(entries(file).sort()).toEqual([...foreign, ...lines].sort());
        before = lines;
      }
    }),
    { numRuns: 50 },
  );
});

test("the file does not grow while endpoints replace each other", () => {
  let file = "";
  for (let number = 0; number < 100; number++)
    for (let edits; (edits = nextEdits(file, [`10.0.0.${number} db`], () => true)).length > 0;)
      for (const { text, at = file.length } of edits) file = file.slice(0, at) + text + file.slice(at + text.length);
  expect([entries(file), file.length]).toEqual([["10.0.0.99 db"], 128]);
});

test("a pod gets the forms that its search list would complete, but no name that it has already", () => {
  const records = [
    { namespace: "own", service: "db", host: "db-0", address: "10.0.0.1" },
    { namespace: "other", service: "web", address: "10.96.0.2" },
  ];
  const all = hostsLines(records, { namespace: "own", scope: "all" }, "192.0.2.1\tDB # db.own\n");
  expect(all).toEqual([
    "10.0.0.1 db-0.db.own.svc.cluster.local db-0.db.own.svc db-0.db.own db-0.db",
    "10.0.0.1 db.own.svc.cluster.local db.own.svc db.own",
    "10.0.0.1 10-0-0-1.own.pod.cluster.local 10-0-0-1.own.pod",
    "10.96.0.2 web.other.svc.cluster.local web.other.svc web.other",
  ]);
  expect(hostsLines(records, { namespace: "other", scope: "headless" }, "")).toEqual([]);
});

test("no text of a record makes anything but one short line of an address and names", () => {
  const label = fc.oneof(fc.constantFrom("a", "b".repeat(63), "a\n1.1.1.1 b", "a\n", "a #"), fc.string());
  const record = fc.record({
    namespace: label,
    service: label,
    host: label,
    address: fc.oneof(fc.ipV4(), fc.ipV6(), label),
  });
  fc.assert(
    fc.property(fc.array(record, { size: "medium" }), label, (records, namespace) => {
      for (const one of hostsLines(records, { namespace, scope: "all" }, ""))
        expect(one).toMatch(/^(?=.{1,446}$)[\da-fA-F.:]+( [\da-zA-F.-]+)+$/);
    }),
  );
});
