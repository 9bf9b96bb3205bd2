import fc from "fast-check";
import { expect, test } from "vitest";
import { HttpError } from "../../../src/kubelet/server/http-error.ts";
import { logInstance } from "../../../src/kubelet/server/logs/log-instance.ts";
import { parseLogQuery } from "../../../src/kubelet/server/logs/log-query.ts";

const now = Date.UTC(2030, 0, 1);
const parse = (query: string | Record<string, string>) => parseLogQuery(new URLSearchParams(query), now);

test("reads every option that the API server sends", () => {
  const flag = fc.constant(true);
  const options = fc.record(
    { follow: flag, previous: flag, timestamps: flag, tailLines: fc.nat(), limitBytes: fc.integer({ min: 1 }) },
    { requiredKeys: [] },
  );
  const seconds = fc.integer({ min: 1, max: now / 1000 });
  fc.assert(
    fc.property(options, seconds, (given, ago) => {
      const query = Object.fromEntries(Object.entries(given).map(([name, value]) => [name, String(value)]));
      const expected = { follow: false, previous: false, timestamps: false, ...given };
      const since = new Date(now - ago * 1000);
      expect(parse(query)).toEqual(expected);
      expect(parse({ ...query, sinceSeconds: String(ago) })).toEqual({ ...expected, since });
      expect(parse({ ...query, sinceTime: since.toISOString().replace(".000", "") })).toEqual({ ...expected, since });
    }),
  );
});

test("gives sound options or a refusal for any query", () => {
  const names = fc.constantFrom("follow", "tailLines", "limitBytes", "sinceSeconds", "sinceTime", "stream");
  const values = fc.oneof(
    fc.string(),
    fc.bigInt(-9n, 2n ** 70n).map(String),
    fc.stringMatching(/^\d{4}-[01]\d-[0-3]\dT\d\d:\d\d:\d\dZ$/),
  );
  fc.assert(
    fc.property(fc.dictionary(names, values, { maxKeys: 2 }), (query) => {
      let options;
      try {
        options = parse({ ...query });
      } catch (error) {
        expect(error).toBeInstanceOf(HttpError);
        return;
      }
      const { tailLines = 0, limitBytes = 1, since } = options;
      expect([tailLines, limitBytes, since?.getTime() ?? 0].every(Number.isSafeInteger)).toBe(true);
      expect(tailLines >= 0 && limitBytes >= 1).toBe(true);
    }),
    { numRuns: 1000 },
  );
});

test("tells 0 from absent, and false from true", () => {
  expect(parse("tailLines=0&follow=false&previous=0&timestamps=1")).toEqual({
    tailLines: 0,
    follow: false,
    previous: false,
    timestamps: true,
  });
  expect(parse("sinceTime=2029-01-01T02:00:00.123456789%2B02:00").since).toEqual(new Date("2029-01-01T00:00:00.123Z"));
});

test.for([
  ["tailLines=x", 400],
  ["tailLines=1.5", 400],
  ["sinceTime=yesterday", 400],
  ["sinceTime=2029-02-30T00:00:00Z", 400],
  ["stream=Stderr", 400],
  ["tailLines=-1", 422],
  ["limitBytes=0", 422],
  ["sinceSeconds=0", 422],
  ["sinceSeconds=1&sinceTime=2029-01-01T00:00:00Z", 422],
] as const)("refuses %s with %i, naming the option", ([query, code]) => {
  expect(() => parse(query)).toThrow(
    expect.objectContaining({ code, message: expect.stringContaining(query.split("=")[0]!) }),
  );
});

test("finds the instance that a request means", () => {
  const lastState = { terminated: { exitCode: 1 } };
  const instance = (status: object | undefined, previous = false) => logInstance("p", "c", status as never, previous);
  expect(instance({ state: { running: {} }, lastState })).toBe("latest");
  expect(instance({ state: { running: {} }, lastState }, true)).toBe("previous");
  expect(instance({ state: { waiting: { reason: "CrashLoopBackOff" } }, lastState })).toBe("latest");
  expect(instance({ state: { waiting: { reason: "CrashLoopBackOff" } }, lastState }, true)).toBe("latest");
  expect(() => instance(undefined)).toThrow('container "c" in pod "p" is not available');
  expect(() => instance({ state: { waiting: { reason: "ErrImagePull" } } })).toThrow("image can't be pulled");
  expect(() => instance({ state: lastState }, true)).toThrow('previous terminated container "c" in pod "p" not found');
});
