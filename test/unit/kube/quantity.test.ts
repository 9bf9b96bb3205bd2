import fc from "fast-check";
import { expect, test } from "vitest";
import { formatQuantity, isQuantity, parseQuantity } from "../../../src/kube/api/quantity.ts";

const unit = 10n ** 9n;

test.each([
  ["2", 2n * unit],
  ["500m", unit / 2n],
  [".5", unit / 2n],
  ["+5.", 5n * unit],
  ["1.5Gi", 1_610_612_736n * unit],
  ["1E", 10n ** 18n * unit],
  ["1E3", 1000n * unit],
  ["12e-3", 12_000_000n],
  ["0.1n", 1n],
  ["-0.1n", -1n],
  ["16Ei", (2n ** 63n - 1n) * unit],
])("%s is exact", (text, nano) => expect(parseQuantity(text)).toBe(nano));

test.each(["", ".", "Gi", "1K", "1gi", "1 Gi", "1GB", "1e", "1e1.5", "1e99999999", "--1", "1\n", "0x10"])(
  "%j is refused",
  (text) => expect(() => parseQuantity(text)).toThrow(`${JSON.stringify(text)} is not a quantity`),
);

test("isQuantity agrees with the parser", () => {
  const text = fc.string({ unit: fc.constantFrom(..."0123456789.+-eEKMGimnk ".split("")), maxLength: 6 });
  fc.assert(
    fc.property(text, (text) => {
      if (isQuantity(text)) expect(typeof parseQuantity(text)).toBe("bigint");
      else expect(() => parseQuantity(text)).toThrow("is not a quantity");
    }),
  );
});

test("formatting loses nothing", () => {
  const scale = fc.constantFrom(1n, 1000n, unit, 1024n * unit, 2n ** 30n * unit, 10n ** 18n);
  const format = fc.constantFrom("binary" as const, "decimal" as const);
  fc.assert(
    fc.property(fc.integer(), scale, format, (digits, scale, format) => {
      expect(parseQuantity(formatQuantity(BigInt(digits) * scale, format))).toBe(BigInt(digits) * scale);
    }),
  );
});
