import fc from "fast-check";
import { expect, test } from "vitest";
import { unreserved } from "../../../src/controllers/pod-cidr/service-ranges.ts";
import { CidrAllocator } from "../../../src/index.ts";

/** The cluster range is 10.0.16.0/20: the 16 blocks from 10.0.16.0/24 on. */
const range = fc.tuple(fc.nat(47), fc.integer({ min: 18, max: 26 })).map(([third, prefix]) => {
  const size = 2 ** Math.max(0, 24 - prefix);
  const first = third - (third % size);
  return { text: `10.0.${first}.0/${prefix}`, blocks: Array.from({ length: size }, (_, i) => first + i) };
});
const steps = fc.array(fc.oneof({ weight: 3, arbitrary: fc.constant("allocate" as const) }, range, fc.nat()), {
  size: "medium",
});

test("it gives the next free block that a table of all blocks would, and none twice", () => {
  fc.assert(
    fc.property(steps, (script) => {
      const allocator = new CidrAllocator({
        clusterCIDRs: ["10.0.16.0/20", "fd00::/48"],
        serviceCIDRs: ["10.0.20.128/25", "fd00::/49"],
      });
      const held: { text: string; blocks: number[] }[] = [];
      const sixes = new Set<string>();
      let next = 0;
      for (const step of script) {
        if (step === "allocate") {
          const order = Array.from({ length: 16 }, (_, i) => 16 + ((next + i) % 16));
          const free = order.find((block) => block !== 20 && !held.some(({ blocks }) => blocks.includes(block)));
          const [four, six] = allocator.allocate() ?? [];
          expect(four).toBe(free && `10.0.${free}.0/24`);
          if (!free) continue;
          expect([sixes.has(six), /^fd00:0:0:[89a-f]\w{3}::\/64$/.test(six)]).toEqual([false, true]);
          sixes.add(six);
          held.push({ text: four, blocks: [free] });
          next = free - 15;
        } else if (typeof step === "number") {
          allocator.release(held.splice(step % (held.length + 1), 1)[0]?.text ?? "10.0.20.128/27");
        } else {
          expect(allocator.occupy(step.text)).toBe(step.blocks.every((block) => block >= 16 && block < 32));
          held.push(step.blocks.length > 16 ? { ...step, blocks: [] } : step);
        }
      }
    }),
  );
});

test("a range of 2^112 blocks costs what is used of it", () => {
  const allocator = new CidrAllocator({
    clusterCIDRs: ["fd00::/8"],
    serviceCIDRs: ["fd00::/9"],
    nodeMaskSizeIPv6: 120,
  });
  expect([allocator.allocate(), allocator.allocate()]).toEqual([["fd80::/120"], ["fd80::100/120"]]);
});

test.for([
  [{ clusterCIDRs: [] }, "must have one range"],
  [{ clusterCIDRs: ["10.0.0.0/16", "10.1.0.0/16"] }, "one for IPv4 and one for IPv6"],
  [{ clusterCIDRs: ["10.0.0.0/25"] }, "nodeMaskSizeIPv4 must be from 25 to 32"],
  [{ clusterCIDRs: ["fd00::/48"], nodeMaskSizeIPv6: 129 }, "nodeMaskSizeIPv6 must be from 48 to 128"],
  [{ clusterCIDRs: ["10.0.0.0/16"], serviceCIDRs: ["10.0.0.0/8"] }, "leave no block"],
  [{ clusterCIDRs: ["10.0.0/16"] }, "is no range"],
] as const)("%j is refused", ([options, message]) => {
  expect(() => new CidrAllocator(options)).toThrow(message);
});

test("a service range is unreserved if it has an address of the pods' range that serviceCIDRs does not", () => {
  const inside = (blocks: number[]) => blocks.filter((block) => block >= 16 && block < 32);
  const whole = range.filter(({ text }) => Number(text.split("/")[1]) <= 24);
  fc.assert(
    fc.property(whole, whole, (services, reserved) => {
      const options = { clusterCIDRs: ["10.0.16.0/20", "fd00::/48"], serviceCIDRs: [reserved.text] };
      const clashes = inside(services.blocks).some((block) => !reserved.blocks.includes(block));
      expect(unreserved([services.text, "fd01::/112"], options)).toEqual(clashes ? [services.text] : []);
    }),
  );
});
