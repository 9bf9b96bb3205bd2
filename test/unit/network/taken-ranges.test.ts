import { expect, test } from "vitest";
import { chooseRange, takenByNode, whyNoRange, whyTaken } from "../../../src/pods/client/network/ranges.ts";

const ofServices = [{ range: "192.168.0.0/16", by: "the cluster's Services" }];
const takenBy = (ranges: string, labels: Record<string, string> = { "farlet.io/entry": "old" }) =>
  takenByNode(
    { metadata: { name: "old-a", labels, annotations: { "farlet.io/pod-ranges": ranges } } },
    "new",
    ofServices,
  );

test("an annotation that no farlet could have written takes no range", () => {
  for (const ranges of ["0.0.0.0/0", "192.0.0.0/8", "nonsense"]) expect(takenBy(ranges), ranges).toEqual([]);
  expect(takenBy("10.0.0.0/8", {})).toEqual([]);
  expect(takenBy("0.0.0.0/0,10.208.0.0/20")).toMatchObject([{ range: "10.208.0.0/20" }]);
});

test("a node whose annotation takes every range is named, with the way out", () => {
  const taken = [{ range: "10.208.0.1", by: "a host" }, ...takenBy("10.0.0.0/8,172.16.0.0/12,100.64.0.0/10")];
  const cause = /10\.0\.0\.0\/8, of the pods of the node old-a .*delete it or its annotation farlet\.io\/pod-ranges/;
  expect(chooseRange(taken)).toBeUndefined();
  expect(whyNoRange(taken)).toMatch(cause);
  expect(whyTaken("10.1.0.0/16", taken)).toMatch(cause);
});
