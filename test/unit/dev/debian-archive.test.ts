import { expect, test } from "vitest";
import { requireUnexpired } from "../../../src/dev/programs/debian-archive/archive.ts";

const check = (field: string) => () =>
  requireUnexpired(`Date: Sat, 03 Jan 2026 08:00:00 UTC\n${field}\nSHA256:`, "URL", Date.parse("2026-01-10T08:00:00Z"));

test("an index counts until its Valid-Until, or for ever without one", () => {
  expect(check("Suite: stable")).not.toThrow();
  expect(check("Valid-Until: Sat, 10 Jan 2026 08:00:00 UTC")).not.toThrow();
  expect(check("Valid-Until: Sat, 10 Jan 2026 07:59:59 UTC")).toThrow(/^URL expired on Sat, 10 Jan .*clock/);
  expect(check("Valid-Until: soon")).toThrow('no date: "soon"');
});
