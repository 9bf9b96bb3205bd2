import { expect, test } from "vitest";
import { surprises, unclearEntries } from "../../node-conformance/verdict.ts";

const failures = { "over udp": "no network", privileged: "no root" };

test("listed failures and other passes are no surprise, nor is a listed test that did not run", () => {
  const results = [
    { name: "pods talk over udp", failure: "failed" },
    { name: "pods start", failure: undefined },
  ];
  expect(surprises(results, failures)).toEqual([]);
});

test("a new failure and a new pass are both surprises", () => {
  const results = [
    { name: "pods talk over udp", failure: undefined },
    { name: "pods start", failure: "skipped" },
  ];
  expect(surprises(results, failures)).toEqual([
    "passes, but is listed: pods talk over udp",
    "fails, but is not listed: pods start",
  ]);
});

test("an entry must name exactly one test", () => {
  expect(unclearEntries(["talk over udp", "privileged pod"], failures)).toEqual([]);
  expect(unclearEntries(["talk over udp", "listen over udp"], failures)).toEqual(["over udp", "privileged"]);
});
