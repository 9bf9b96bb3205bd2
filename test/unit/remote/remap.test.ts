import fc from "fast-check";
import { expect, test } from "vitest";
import { contains, formatAddress, formatCidr, parseAddress, parseCidr, sizeOf } from "../../../src/data/ip.ts";
import { remapBy } from "../../../src/providers/cluster/remap.ts";

/** Two ranges of one family and length, and two addresses of the first. */
const cases = fc.constantFrom(32, 128).chain((bits) => {
  const value = fc.bigInt(0n, 2n ** BigInt(bits) - 1n);
  return fc.tuple(fc.integer({ min: 0, max: bits }), value, value, value, value).map(([prefix, a, b, ...hosts]) => {
    const [from, to] = [a, b].map((one) => parseCidr(`${formatAddress({ bits, value: one })}/${prefix}`));
    const addresses = hosts.map((host) => formatAddress({ bits, value: from.value + (host % sizeOf(from)) }));
    return { cidr: formatCidr(from), seenAs: formatCidr(to), addresses, stranger: { bits, value: hosts[0] } };
  });
});

test.for([
  ["10.244.3.7", "10.244.0.0/16", "10.71.0.0/16", "10.71.3.7"],
  ["10.50.9.14", "10.50.9.0/24", "192.168.0.0/16", "192.168.9.14"],
  ["10.244.77.9", "10.244.64.0/18", "172.16.128.0/18", "172.16.141.9"],
  ["10.71.3.7", "10.244.0.0/16", "10.71.0.0/16", undefined],
  ["fd00:1::a:b", "fd00:1::/61", "fd71:0:0:8::/61", "fd71::8:0:0:a:b"],
  ["10.244.3.7", "10.244.0.0/16", "None", "10.244.3.7"],
  ["::ffff:10.244.3.7", "10.244.0.0/16", "10.71.0.0/16", "::ffff:10.244.3.7"],
  ["db.example.test", "0.0.0.0/0", "None", "db.example.test"],
])("the address %s of the range %s, seen as the range %s, is %s", ([address, cidr, seenAs, expected]) => {
  expect(remapBy([{ cidr, seenAs }])(address)).toBe(expected);
});

test("an address lands in the alias, apart from every other, and the way back gives it again", () => {
  fc.assert(
    fc.property(cases, ({ cidr, seenAs, addresses }) => {
      const seen = addresses.map((address) => remapBy([{ cidr, seenAs }])(address)!);
      expect(seen.every((address) => contains(parseCidr(seenAs), parseAddress(address)!))).toBe(true);
      expect(seen[0] === seen[1]).toBe(addresses[0] === addresses[1]);
      expect(seen.map(remapBy([{ cidr: seenAs, seenAs: cidr }]))).toEqual(addresses);
    }),
  );
});

test("an address outside both ranges, or of the other family, passes unchanged", () => {
  fc.assert(
    fc.property(cases, ({ cidr, seenAs, stranger }) => {
      const others = [
        stranger.bits === 32 ? "fd00::1" : "10.0.0.1",
        ...([cidr, seenAs].some((range) => contains(parseCidr(range), stranger)) ? [] : [formatAddress(stranger)]),
      ];
      expect(others.map(remapBy([{ cidr, seenAs }]))).toEqual(others);
    }),
  );
});

test("the narrowest range counts, in any order", () => {
  const aliases = [{ cidr: "10.0.0.0/8", seenAs: "11.0.0.0/8" }, { cidr: "10.1.0.0/16" }];
  for (const order of [aliases, aliases.toReversed()])
    expect(["10.1.0.1", "10.2.0.1"].map(remapBy(order))).toEqual(["10.1.0.1", "11.2.0.1"]);
});

test.for(["10.0.0/8", "10.0.0.0", "10.0.0.0/33", "010.0.0.0/8", "fe80::1%eth0/64", ""])("%j is no range", (text) => {
  expect(() => parseCidr(text)).toThrow("is no range");
});
