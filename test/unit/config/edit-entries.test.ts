import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { withEntryEdit } from "../../../src/config/edit-entries.ts";
import { parseSource } from "../../../src/config/source.ts";

const keys = { type: "cluster", node: "west", peered: true, suffixedNamespaces: ["default"] };
const valueOf = (text: string) => parseSource(text, "f").value;

test("an entry that is added and taken out leaves all else as it was", () => {
  const entries = fc.array(fc.record({ type: fc.string(), count: fc.nat(), labels: fc.record({ a: fc.string() }) }), {
    maxLength: 3,
  });
  const spellings = [stringify, JSON.stringify, (value: object) => stringify(value, { collectionStyle: "flow" })];
  fc.assert(
    fc.property(entries, fc.constantFrom(...spellings), (providers, spell) => {
      const [config, index] = [{ stateDir: "a", providers }, providers.length];
      const added = withEntryEdit(spell(config), "f", { index, keys });
      expect(valueOf(added)).toEqual({ ...config, providers: [...providers, keys] });
      expect(valueOf(withEntryEdit(added, "f", { index, keys: undefined }))).toEqual(config);
    }),
  );
});

test.for([
  ["comments and spellings", "# A\nproviders:\n  - { type: simulated, labels: { a: 007, b: 1.10, c: yes } } # B\n", 1],
  ["Windows's line ends", "providers:\r\n  - type: simulated\r\n", 1],
  ["anchors elsewhere", "x-a: &a { type: simulated }\nproviders:\n  - *a\n  - <<: *a\n    node: b\n", 2],
] as const)("it keeps %s", ([, text, index]) => {
  const added = withEntryEdit(text, "f", { index, keys });
  expect([added.slice(0, text.length), withEntryEdit(added, "f", { index, keys: undefined })]).toEqual([text, text]);
});

test("it keeps the keys that the user has added, and adds a list where there is none", () => {
  const text = "providers:\n  - type: cluster\n    hostAccess: [ hostPath ] # Ours.\n    network: none\n";
  expect(withEntryEdit(text, "f", { index: 0, keys: { network: "direct" } })).toBe(text.replace("none", "direct"));
  for (const bare of ["controllers: { collaSet: {} }\n", "controllers: { collaSet: {} }\nproviders:\n"])
    expect(valueOf(withEntryEdit(bare, "f", { index: 0, keys }))).toEqual({
      controllers: { collaSet: {} },
      providers: [keys],
    });
});

test("it refuses a list that it would not change alone", () => {
  for (const text of [
    "x-a: &a [{ type: simulated }]\nproviders: *a\n",
    "providers: &a [{ type: simulated }]\nx-a: *a\n",
  ])
    expect(() => withEntryEdit(text, "f", { index: 1, keys })).toThrow("f cannot be changed without changing more");
});
