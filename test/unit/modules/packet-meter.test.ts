import fc from "fast-check";
import { expect, test } from "vitest";
import { packetMeter } from "../../../src/providers/modules/packet-meter.ts";

function packet(length: number) {
  const groups = [];
  for (let rest = length; groups.length === 0 || rest > 0; rest >>= 7)
    groups.push((rest & 127) | (rest > 127 ? 128 : 0));
  return Buffer.concat([Buffer.from([0x30, ...groups]), Buffer.alloc(length, 0xff)]);
}

test("a connection is cut exactly if a packet is too long, however it is split", () => {
  const lengths = fc.array(fc.oneof(fc.nat(300), fc.nat(22_000)), { maxLength: 5 });
  fc.assert(
    fc.property(lengths, fc.integer({ min: 1, max: 500 }), (sizes, step) => {
      const [bytes, fits] = [Buffer.concat(sizes.map(packet)), packetMeter(20_000)];
      let passed = true;
      for (let at = 0; passed && at < bytes.length; at += step) passed = fits(bytes.subarray(at, at + step));
      expect(passed).toBe(sizes.every((size) => size <= 20_000));
    }),
  );
});

test("it is cut at the header, before the packet has come", () => {
  expect(packetMeter(20_000)(packet(20_001).subarray(0, 4))).toBe(false);
});
