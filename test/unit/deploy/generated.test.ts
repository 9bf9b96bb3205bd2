import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { generated } from "../../../scripts/generate/main.js";

test.each(Object.entries(generated))("%s follows from the source; `npm run generate` renews it", (path, make) => {
  expect(readFileSync(new URL(`../../../${path}`, import.meta.url), "utf8")).toBe(make());
});
