import { setTimeout } from "node:timers/promises";
import { expect, vi } from "vitest";

/**
 * Like `expect.poll`, which loses track of its test when tests run concurrently. Without an interval it looks less often
 * as the wait grows, so that the looking does not take the processor from what it waits for.
 */
export function eventually<T>(read: () => T | Promise<T>, timeout = 90_000, interval?: number) {
  const matchers = (negated: boolean): unknown =>
    new Proxy(
      {},
      {
        get(_, matcher) {
          if (matcher === "not") return matchers(!negated);
          return (...expected: unknown[]) => {
            let looks = 0;
            return vi.waitFor(
              async () => {
                if (interval === undefined && ++looks > 5) await setTimeout(Math.min(10 * looks, 400));
                const assertion = expect(await read());
                Reflect.get(negated ? assertion.not : assertion, matcher).apply(
                  negated ? assertion.not : assertion,
                  expected,
                );
              },
              { timeout, interval: interval ?? 100 },
            );
          };
        },
      },
    );
  return matchers(false) as ReturnType<typeof expect.poll<T>>;
}
