// Root runs the further tests of real containers again as `nobody`.

import { expect, test } from "vitest";
import { runAsNobody } from "../support/nobody.ts";

test.for([[["cluster/containers/"]], [["cluster/slurm/as-anywhere", "cluster/network/slurm"]]])(
  "%s pass as an ordinary user",
  async ([files], context) => {
    expect(await runAsNobody(context, files, false)).toMatch(/Test Files +\d+ passed/);
  },
);

test("with subordinate ids, so do images on slurm and the host's network", async (context) => {
  const files = ["cluster/slurm/image-forms", "cluster/network/host-local"];
  expect(await runAsNobody(context, files, true)).toContain("Test Files  2 passed (2)");
});
