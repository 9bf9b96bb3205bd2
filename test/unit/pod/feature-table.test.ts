import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { featurePage, featureTable } from "../../../scripts/feature-table.js";

test("docs/pod-features.md is what the providers declare; `node scripts/feature-table.js` renews it", () => {
  expect(readFileSync(featurePage, "utf8")).toBe(featureTable());
});
