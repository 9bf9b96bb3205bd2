import fc from "fast-check";
import { expect, test } from "vitest";
import { surplus, wantsMore } from "../../../src/kubelet/replicas/balance.ts";
import { Outbox, readMessages } from "../../../src/kubelet/replicas/messages.ts";

const without = (loads: number[], index: number) => loads.toSpliced(index, 1);

test("from any start, and whoever wins each race, the nodes come to rest near even", () => {
  const starts = fc.array(fc.nat(300), { minLength: 2, maxLength: 8 });
  fc.assert(
    fc.property(starts, fc.infiniteStream(fc.nat()), (start, luck) => {
      const loads = [...start];
      const total = loads.reduce((sum, load) => sum + load);
      for (let round = 0; ; round++) {
        const given = loads.map((load, i) => surplus(load, without(loads, i)));
        if (given.every((count) => count === 0)) break;
        expect(round).toBeLessThan(100);
        given.forEach((count, i) => (loads[i] -= count));
        for (let free = given.reduce((sum, count) => sum + count); free > 0; free--) {
          const takers = [...loads.keys()].filter((i) => wantsMore(loads[i], without(loads, i), total));
          loads[takers[luck.next().value % takers.length]]++;
        }
      }
      expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(Math.max(1, (0.1 * total) / loads.length));
    }),
  );
});

test("a replica that is alone takes all and gives up none", () => {
  expect([wantsMore(299, [], 300), surplus(300, [])]).toEqual([true, 0]);
});

test("every node's latest message arrives, in batches that an annotation can hold", () => {
  const messages = fc.array(fc.tuple(fc.string({ maxLength: 2 }), fc.string({ unit: "binary", maxLength: 4 })), {
    size: "medium",
  });
  fc.assert(
    fc.property(messages, (short) => {
      const sent = short.map(([node, text]) => [node, text.repeat(1000)] as const);
      const [outbox, received] = [new Outbox(), [] as [string, string][]];
      for (const [node, text] of sent) outbox.put(node, text);
      for (let batch; (batch = outbox.take());) {
        expect(Buffer.byteLength(batch)).toBeLessThan(130 * 1024);
        received.push(...readMessages(batch));
      }
      expect(received).toEqual([...new Map(sent)]);
    }),
    { numRuns: 20 },
  );
});

test.for(["{", "7", '{"version":2,"messages":[["a","b"]]}', '{"version":1,"messages":[[1]]}'])(
  "%s holds no message",
  (text) => {
    expect(readMessages(text)).toEqual([]);
  },
);
