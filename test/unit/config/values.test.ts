import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parsePorts } from "../../../src/config/ports.ts";
import { nearMiss, suggest } from "../../../src/config/suggest.ts";
import { parseDuration } from "../../../src/data/duration.ts";
import { resources } from "../../../src/sdk/options.ts";

describe("durations", () => {
  test.each([
    ["1m30s", 90_000],
    ["1.5h", 5_400_000],
    [".5s", 500],
    ["5.s", 5000],
    ["+0s", 0],
    ["3d", 259_200_000],
    ["1500us", 1.5],
    ["1000µs", 1],
    ["250000ns", 0.25],
    ["1.1s", 1100],
  ])("%s is %d ms", (text, ms) => expect(parseDuration(text)).toBe(ms));

  test.each(["", "s", ".s", "1m30", "1 s", "1S", "5min", "1e3s", "1..5s", "-1s", "1m-1s", "300000d"])(
    "%j is refused by name",
    (text) => expect(() => parseDuration(text)).toThrow(JSON.stringify(text)),
  );

  test("terms add up in any order", () => {
    const unit = fc.constantFrom(...Object.entries({ ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }));
    fc.assert(
      fc.property(fc.array(fc.tuple(fc.nat(9999), unit), { minLength: 1, maxLength: 6 }), (terms) => {
        const text = terms.map(([count, [name]]) => `${count}${name}`).join("");
        expect(parseDuration(text)).toBe(terms.reduce((sum, [count, [, ms]]) => sum + count * ms, 0));
      }),
    );
  });

  test("a bare number is refused with a fix that works", () => {
    fc.assert(
      fc.property(fc.nat(), (number) => {
        expect(() => parseDuration(String(number))).toThrow(`write ${number}s`);
        expect(parseDuration(`${number}s`)).toBe(number * 1000);
      }),
    );
  });

  test("any text gives a length of time or our own error", () => {
    fc.assert(
      fc.property(fc.string({ unit: fc.constantFrom(..."019.+- dhmsn".split("")) }), (text) => {
        let outcome;
        try {
          outcome = `${parseDuration(text)}`;
        } catch (error) {
          outcome = (error as Error).message;
        }
        expect(outcome).toMatch(/^[\d.]+$|duration|no unit/);
      }),
      { numRuns: 1000 },
    );
  });
});

describe("ports", () => {
  const port = fc.integer({ min: 1, max: 65_535 });

  test("one port is a range of one", () => {
    fc.assert(
      fc.property(port, (n) => {
        expect(parsePorts(n)).toEqual({ first: n, last: n });
      }),
    );
  });

  test("a range reads back, and one that runs backwards is told the right way round", () => {
    fc.assert(
      fc.property(port, port, fc.constantFrom("-", " - ", "–"), (a, b, dash) => {
        if (a <= b) expect(parsePorts(`${a}${dash}${b}`)).toEqual({ first: a, last: b });
        else expect(() => parsePorts(`${a}${dash}${b}`)).toThrow(`write ${b}-${a}`);
      }),
    );
  });

  test("no range leaves 1 to 65535", () => {
    fc.assert(
      fc.property(port, fc.integer({ min: 65_536 }), (inside, outside) => {
        expect(() => parsePorts(`${inside}-${outside}`)).toThrow(`no port ${outside}`);
        expect(() => parsePorts(`0-${inside}`)).toThrow("no port 0");
      }),
    );
  });

  test.each(["", "1-", "-1", "1-2-3", "1,2", 1.5])("%j is refused", (value) => {
    expect(() => parsePorts(value)).toThrow("such as 10250-11249");
  });
});

describe("suggestions", () => {
  const word = fc.stringMatching(/^[a-e]{0,8}$/);
  const keys = ["stateDir", "kubeconfig", "context", "kubelet", "providers", "controllers"];

  test("any one slip leads back to the key", () => {
    fc.assert(
      fc.property(fc.constantFrom(...keys), fc.nat(), fc.stringMatching(/^[a-z]$/), (key, place, letter) => {
        const i = place % (key.length - 1);
        const [head, tail] = [key.slice(0, i), key.slice(i)];
        const swapped = head + tail[1] + tail[0] + tail.slice(2);
        for (const slip of [head + tail.slice(1), head + letter + tail, head + letter + tail.slice(1), swapped]) {
          expect(suggest(slip, keys)).toBe(key);
        }
      }),
    );
  });

  test("a suggestion is always a candidate, and a word with no letter in common gets none", () => {
    fc.assert(
      fc.property(word, fc.array(word), fc.stringMatching(/^[w-z]{2,12}$/), (text, candidates, foreign) => {
        expect([undefined, ...candidates]).toContain(suggest(text, candidates));
        expect(suggest(foreign, candidates)).toBeUndefined();
      }),
    );
  });

  test("case and separators cost nothing", () => expect(suggest("STATE_DIR", keys)).toBe("stateDir"));
  test("a longer name is no near miss", () => expect(nearMiss("local-gpu", ["local"])).toBeUndefined());
});

test("resources turn numbers into text", () => {
  expect(resources.parse({ cpu: 0.5, memory: "16Gi" })).toEqual({ cpu: "0.5", memory: "16Gi" });
});
