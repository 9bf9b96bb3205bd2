import fc from "fast-check";
import { expect, test } from "vitest";
import { LineSplitter } from "../../../src/kube/client/transport/line-splitter.ts";

function split(text: string, cuts: number[], maxBytes = Infinity) {
  const bytes = Buffer.from(text);
  const lines: string[] = [];
  const splitter = new LineSplitter(maxBytes, (line) => lines.push(line));
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)), bytes.length].sort((a, b) => a - b);
  ends.forEach((end, index) => splitter.push(bytes.subarray(ends[index - 1] ?? 0, end)));
  return { lines, midLine: splitter.midLine };
}

const cuts = fc.array(fc.nat(), { maxLength: 40 });

test("events come out whole wherever the chunks end, and a cut-off one is held back", () => {
  const values = fc.array(fc.string({ unit: "binary" }));
  const ending = fc.constantFrom("\n", "\r\n", "\n\n", "\r\n\r\n");
  fc.assert(
    fc.property(values, ending, fc.constantFrom("", '{"ty'), cuts, (values, ending, tail, cuts) => {
      const { lines, midLine } = split(values.map((value) => JSON.stringify(value) + ending).join("") + tail, cuts);
      expect(lines.map((line) => JSON.parse(line))).toEqual(values);
      expect(midLine).toBe(tail !== "");
    }),
  );
});

test("the size limit is for each line, ended or not", () => {
  fc.assert(
    fc.property(cuts, fc.constantFrom("", "\n"), (cuts, ending) => {
      expect(split("12345678\n".repeat(3), cuts, 8).lines).toHaveLength(3);
      expect(() => split(`123456789${ending}`, cuts, 8)).toThrow("larger than 8 bytes");
    }),
  );
});
