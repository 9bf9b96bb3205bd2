import fc from "fast-check";
import { expect, test } from "vitest";
import { copyJson, sharing } from "../../../src/data/json-sharing.ts";

// Few keys and values, so that two trees often agree in part.
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, 0, "", "a"),
    fc.array(tie("tree"), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom("0", "a", "length", "__proto__", "constructor"), tie("tree"), { maxKeys: 2 }),
  ),
}));
const text = tree.map((value) => JSON.stringify(value));
const entries = (value) =>
  value && typeof value === "object"
    ? [
        Array.isArray(value),
        Object.keys(value)
          .toSorted()
          .map((key) => [key, entries(value[key])]),
      ]
    : value;

test("sharing changes the value of neither side", () => {
  fc.assert(
    fc.property(text, text, (fresh, known) => {
      const kept = JSON.parse(known);
      expect(entries(sharing(JSON.parse(fresh), kept))).toEqual(entries(JSON.parse(fresh)));
      expect(JSON.stringify(kept)).toBe(known);
    }),
    { numRuns: 2000 },
  );
});

test("equal parts become one, also beside parts that differ", () => {
  const known = { name: "a", spec: { tolerations: [{ key: "k" }], containers: [{ image: "1" }] } };
  const shared = sharing({ name: "b", spec: { tolerations: [{ key: "k" }], containers: [{ image: "2" }] } }, known);
  expect(shared.spec.tolerations).toBe(known.spec.tolerations);
  expect(shared.spec.containers).toEqual([{ image: "2" }]);
});

test("a copy is equal, and is not changed with its original", () => {
  fc.assert(fc.property(text, (json) => JSON.stringify(copyJson(JSON.parse(json))) === json));
  const original = { list: [{ count: 1 }] };
  const copy = copyJson(original);
  original.list[0].count = 2;
  expect(copy).toEqual({ list: [{ count: 1 }] });
  expect(copyJson({ at: new Date(0) })).toEqual({ at: "1970-01-01T00:00:00.000Z" });
});
