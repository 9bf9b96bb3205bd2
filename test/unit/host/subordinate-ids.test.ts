import fc from "fast-check";
import { expect, test } from "vitest";
import { fewestIds, rangeIn } from "../../../src/host/subordinate-ids.ts";

test("an account's range is the first of its own that holds an image's users", () => {
  const line = fc.tuple(
    fc.constantFrom("ann", "anna", "1000", "#ann"),
    fc.nat(),
    fc.integer({ min: fewestIds - 2, max: fewestIds + 2 }),
  );
  fc.assert(
    fc.property(fc.array(fc.oneof(line, fc.constant(["", "ann"]))), (lines) => {
      const own = lines.find(([owner, , count]) => ["ann", "1000"].includes(owner) && Number(count) >= fewestIds);
      const text = lines.map((fields) => fields.join(":")).join("\n");
      expect(rangeIn(text, ["ann", "1000"])).toEqual(own && { first: own[1], count: own[2] });
    }),
  );
});
