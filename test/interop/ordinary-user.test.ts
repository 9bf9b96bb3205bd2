// Root runs the main tests of real containers again as `nobody`.

import { expect, test } from "vitest";
import { runAsNobody } from "../support/nobody.ts";

test("an ordinary user runs containers, with their network", async (context) => {
  const files = ["cluster/containers/conformance", "cluster/containers/runtime", "cluster/network/local"];
  expect(await runAsNobody(context, files, false)).toContain("Test Files  3 passed (3)");
});

test("an ordinary user who has subordinate ids gets several users", async (context) => {
  const files = ["cluster/users/", "interop/stock-servers"];
  expect(await runAsNobody(context, files, true)).toContain("Test Files  2 passed (2)");
});
