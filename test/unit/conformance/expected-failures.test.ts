import { expect, test } from "vitest";
import { scores, surprises, unclearEntries } from "../../node-conformance/verdict.ts";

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

test("the tests of the network are counted apart from those of a node", () => {
  const node = { name: "[sig-network] Networking works [NodeConformance] [Conformance]", failure: undefined };
  const network = [
    { name: "[sig-network] DNS answers [Conformance]", failure: undefined },
    { name: "[sig-network] Services have node ports [Conformance]", failure: "failed" },
  ];
  expect(scores([node, ...network])).toEqual(["1 of 1 node tests passed", "1 of 2 network tests passed"]);
  expect(scores([node])).toEqual(["1 of 1 node tests passed"]);
});
