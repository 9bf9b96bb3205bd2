import { expect, vi } from "vitest";

/** Like `expect.poll`, which loses track of its test when tests run concurrently. */
export function eventually<T>(read: () => T | Promise<T>, timeout = 90_000, interval = 100) {
  const matchers = (negated: boolean): unknown =>
    new Proxy(
      {},
      {
        get(_, matcher) {
          if (matcher === "not") return matchers(!negated);
          return (...expected: unknown[]) =>
            vi.waitFor(
              async () => {
                const assertion = expect(await read());
                Reflect.get(negated ? assertion.not : assertion, matcher).apply(
                  negated ? assertion.not : assertion,
                  expected,
                );
              },
              { timeout, interval },
            );
        },
      },
    );
  return matchers(false) as ReturnType<typeof expect.poll<T>>;
}
