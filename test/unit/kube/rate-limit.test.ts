import fc from "fast-check";
import { expect, test } from "vitest";
import { limitPerCaller } from "../../../src/async/rate-limit.ts";

test("a caller gets its burst, and no more than its rate after that, whatever others do", () => {
  const calls = fc.array(fc.record({ caller: fc.constantFrom("a", "b"), afterMs: fc.nat(300) }), { size: "large" });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 20 }), fc.integer({ min: 1, max: 5 }), calls, (rate, burst, all) => {
      const [shared, alone] = [limitPerCaller(rate, burst), limitPerCaller(rate, burst)];
      const granted: boolean[] = [];
      let now = 0;
      for (const { caller, afterMs } of all) {
        const verdict = shared(caller, (now += afterMs));
        if (caller === "a") expect(alone(caller, now)).toBe(granted[granted.push(verdict) - 1]);
      }
      expect(granted.slice(0, burst)).not.toContain(false);
      expect(granted.filter(Boolean).length).toBeLessThanOrEqual(burst + (rate * now) / 1000 + 1e-6);
    }),
  );
});
