import { expect, test } from "vitest";
import { isDnsLabel, isDnsSubdomain, isLabelKey, isLabelValue } from "../../../src/kube/api/names.ts";

const a = (length: number) => "a".repeat(length);

test.each([
  [isDnsLabel, ["a", "0-a", a(63)], ["", "A", "a.b", "-a", "a-", "a\n", a(64)]],
  [isDnsSubdomain, ["a.b-c", a(253)], ["", "a..b", ".a", "a.", "a_b", "a-.b", a(254)]],
  [isLabelKey, ["A_b", "farlet.io/Name", `a/${a(63)}`], ["", "/a", "a/", "A/b", "a/b/c", a(64)]],
  [isLabelValue, ["", "A.b_c-1", a(63)], ["_a", "a.", "a b", "a/b", a(64)]],
])("%o", (check, good, bad) => {
  expect(good.filter(check)).toEqual(good);
  expect(bad.filter(check)).toEqual([]);
});
