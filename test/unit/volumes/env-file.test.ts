import fc from "fast-check";
import { expect, test } from "vitest";
import { valueIn, withFileVariables } from "../../../src/pods/supervisor/volumes/env-file.ts";

test("a quoted value is read as it was written, whatever stands around it", () => {
  const value = fc.string({ unit: fc.constantFrom(...Array.from(' \t\n#=\\"$aKé')) });
  const filler = fc.constantFrom("", "\n", "  # K='no'\n", "OTHER=K=no\n");
  const variables = fc.array(fc.tuple(filler, value, fc.constantFrom("", " ", " # why")), { minLength: 1 });
  fc.assert(
    fc.property(variables, fc.constantFrom("\n", "\r\n"), (entries, newline) => {
      const lines = entries.map(([before, text, after], index) => `${before} V${index}='${text}'${after}`);
      const file = lines.join("\n").replaceAll("\n", newline);
      expect(entries.map((_, index) => valueIn(file, `V${index}`))).toEqual(entries.map(([, text]) => text));
      expect(valueIn(file, "K")).toBeUndefined();
    }),
  );
});

test.for([
  ["K = a b \nK=second", "a b"],
  ["K=a \\\n  b", "a b"],
  ["K=", ""],
  ["K=it's", "it's"],
])("%j gives %j, as for Kubernetes 1.34", ([file, value]) => {
  expect(valueIn(file, "K")).toBe(value);
});

test.for(["A=1\nsecret", "A=1\nK='secret", "A=1\nK='a'secret", "A=1\n=secret"])(
  "%j is refused by its line alone",
  (file) => {
    expect(() => valueIn(file, "K")).toThrow(/^line 2 is not NAME='value'$/);
  },
);

test("references to a file's value cannot expand beyond the limit of an environment", () => {
  const fileVariables = [{ name: "A", mark: "|", volumeName: "v", path: "p", key: "K" }];
  const launch = { argv: ["|$(A)|".repeat(100)], env: [], imageID: "", fileVariables };
  expect(() => withFileVariables(launch, () => "x".repeat(100_000))).toThrow("more than 4 MiB");
});
