import fc from "fast-check";
import { expect, test } from "vitest";
import { contains, covers, overlap, parseAddress, parseCidr } from "../../../src/data/ip.ts";
import { Addresses, type Lease } from "../../../src/pods/client/network/addresses.ts";
import { networkKeys } from "../../../src/pods/client/network/options.ts";
import { chooseRange, clashOf, takenByHost } from "../../../src/pods/client/network/ranges.ts";

const ranges = ["10.1.0.0/29", "10.2.0.8/29"];

test("no address is given twice or lost, whatever starts, ends and restarts", () => {
  const step = fc.oneof(fc.constant("start"), fc.nat(), fc.record({ restartInOrder: fc.infiniteStream(fc.nat()) }));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 80, size: "max" }), (steps) => {
      let addresses = new Addresses();
      /** A pod that has ended keeps its spec. */
      const specs: { uid: string; lease: Lease; runs: boolean }[] = [];
      for (const one of steps) {
        const running = specs.filter(({ runs }) => runs);
        if (one === "start") {
          const lease = addresses.next(ranges);
          expect(lease === undefined).toBe(running.length === 10);
          if (!lease) continue;
          expect(running.map((pod) => pod.lease.address)).not.toContain(lease.address);
          expect(contains(parseCidr(lease.range), parseAddress(lease.address)!)).toBe(true);
          expect(Number(lease.address.split(".")[3]) % 8).toSatisfy((last: number) => last >= 2 && last <= 6);
          addresses.adopt(`${specs.length}`, lease);
          specs.push({ uid: `${specs.length}`, lease, runs: true });
        } else if (typeof one === "number") {
          const pod = running[one % running.length];
          if (pod) pod.runs = !addresses.release(pod.uid);
        } else {
          addresses = new Addresses();
          const shuffled = specs
            .map((pod) => [one.restartInOrder.next().value as number, pod] as const)
            .sort(([a], [b]) => a - b);
          for (const [, { uid, lease }] of shuffled) addresses.adopt(uid, lease);
          for (const { uid, runs } of specs) if (!runs) addresses.release(uid);
        }
        expect(specs.filter(({ uid, lease, runs }) => addresses.of(uid) !== (runs ? lease : undefined))).toEqual([]);
      }
    }),
  );
});

test("an address that was freed is the last to be given again", () => {
  const addresses = new Addresses();
  const given = [1, 2, 3, 4, 5, 6].map(() => {
    const lease = addresses.next(ranges)!;
    addresses.adopt("pod", lease);
    addresses.release("pod");
    return lease.address.slice("10.1.0.".length);
  });
  expect(given).toEqual(["2", "3", "4", "5", "6", "2"]);
});

test("a chosen range overlaps nothing that is taken", () => {
  const near = fc.tuple(
    fc.constantFrom("10.208", "10.215", "172.24", "100.96"),
    fc.nat(255),
    fc.integer({ min: 8, max: 32 }),
  );
  const taken = fc.array(near.map(([start, third, prefix]) => ({ range: `${start}.${third}.0/${prefix}`, by: "" })));
  fc.assert(
    fc.property(taken, fc.double({ min: 0, max: 1, maxExcluded: true, noNaN: true }), (others, random) => {
      const range = chooseRange(others, random);
      if (range) expect(others.some((other) => overlap(parseCidr(range), parseCidr(other.range)))).toBe(false);
      else expect(others.some((other) => covers(parseCidr(other.range), parseCidr("100.96.0.0/14")))).toBe(true);
    }),
  );
});

test("a site that routes all of 10.0.0.0/8 gets another private range", () => {
  const line = (to: string, mask: string) => ["eth0", to, "00000000", "0001", 0, 0, 0, mask, 0, 0, 0].join("\t");
  const table = [
    "Iface",
    line("00000000", "00000000"),
    line("00000080", "00000080"),
    line("0000000A", "000000FF"),
  ].join("\n");
  const taken = takenByHost({ routes: `${table}\n`, subnets: [] });
  expect(taken[0].range).toBe("10.0.0.0/8");
  expect(chooseRange(taken.slice(0, 1), 0)).toBe("172.24.0.0/20");
});

test("an entry keeps its range on a host whose gateway has a route to it", () => {
  const route = (link: string) => `Iface\n${[link, "00F0DF0A", 0, 1, 0, 0, 0, "00F0FFFF", 0, 0, 0].join("\t")}\n`;
  const ranges = (link: string) => takenByHost({ routes: route(link), subnets: [] }).map(({ range }) => range);
  expect(ranges("eth0")).toContain("10.223.240.0/20");
  expect(ranges("farlet0")).not.toContain("10.223.240.0/20");
});

test("a range of the operator's is refused if it is no range of IPv4, is too small, or is the protocol's", () => {
  expect(networkKeys.podCIDR.parse("10.1.2.3/16")).toBe("10.1.0.0/16");
  for (const text of ["fd00::/64", "10.1.0.0", "10.1.0.0/33", "10.1.0/16", "10.1.0.0/30"])
    expect(networkKeys.podCIDR.safeParse(text).success, text).toBe(false);
  for (const text of ["127.1.0.0/16", "169.254.0.0/20", "0.0.0.0/0"]) expect(clashOf(text, []), text).toBeDefined();
});
