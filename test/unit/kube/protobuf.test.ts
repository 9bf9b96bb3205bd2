import fc from "fast-check";
import { expect, test } from "vitest";
import { sharing } from "../../../src/data/json-sharing.ts";
import { writableCopy } from "../../../src/data/readonly.ts";
import { timestamp } from "../../../src/kube/api/time.ts";
import { decode } from "../../../src/kube/client/protobuf/decode.ts";
import { decodeObject, encodeObject } from "../../../src/kube/client/protobuf/envelope.ts";
import { FrameSplitter } from "../../../src/kube/client/protobuf/frame-splitter.ts";
import { messageNamed } from "../../../src/kube/client/protobuf/schema.ts";
import { Reader, UnknownFieldError, Writer } from "../../../src/kube/client/protobuf/wire.ts";

// Few different values, so that the same bytes come again, also in other fields.
const text = fc.oneof(fc.constantFrom("a", "b", "__proto__", "\ufeffü"), fc.string({ minLength: 1, unit: "grapheme" }));
const nonZero = (integers) => integers.filter((value) => value !== 0);
const scalars = {
  string: text,
  bool: fc.constant(true),
  int32: nonZero(fc.integer()),
  int64: nonZero(fc.maxSafeInteger()),
  Time: fc.nat().map((seconds) => timestamp(1000 * seconds)),
  Quantity: text,
  IntOrString: fc.oneof(text, nonZero(fc.integer())),
};

function anyOf(type: string) {
  if (type in scalars) return scalars[type];
  const fields = messageNamed(type).fields.filter((field) => field.type !== "ignored");
  const entries = fields.map((field) => {
    const one = anyOf(field.type);
    const size = { minLength: 1, maxLength: 2 };
    const list = fc.array(one, size);
    const map = fc.array(fc.tuple(text, one), size).map(Object.fromEntries);
    const value = { value: one, pointer: one, list, map }[field.form];
    const entry = value.map((made) => (field.key ? { [field.key]: made } : made));
    return field.omitsEmpty ? fc.option(entry, { freq: 2 }) : entry;
  });
  return fc.tuple(...entries).map((parts) => Object.assign({}, ...parts));
}

const asPod = (parts: object) => ({ kind: "Pod", apiVersion: "v1", ...parts });
const pods = anyOf("Pod").map(asPod);

test("any pod comes back as it was, also once its parts are shared and their bytes are known", () => {
  fc.assert(
    fc.property(pods, (pod) => {
      let passed = pod;
      for (let round = 0; round < 4; round++) {
        passed = decodeObject(encodeObject(passed));
        expect(JSON.stringify(passed)).toBe(JSON.stringify(pod));
      }
    }),
  );
});

test("pods of one workload share their parts", () => {
  const env = [{ name: "SHARED", value: "by all" }];
  const [, second, third] = ["a", "b", "c"].map((name) =>
    decodeObject(encodeObject(asPod({ metadata: { name }, spec: { containers: [{ name, env }] } }))),
  );
  expect(third.spec.containers[0].env).toEqual(env);
  expect(third.spec.containers[0].env).toBe(second.spec.containers[0].env);
});

test("a write to one container reaches no other, and no later pod", () => {
  const containers = ["a", "b"].map((name) => ({ name, env: [{ name: "OWN" }] }));
  const read = () => decodeObject(encodeObject(asPod({ spec: { containers } })));
  const [, pod] = [read(), sharing(read(), structuredClone(read()))];
  const copy = writableCopy(pod);
  copy.spec.containers[0].env.push({ name: "SECRET" });
  expect(copy.spec.containers[1]).toEqual(containers[1]);
  expect(() => pod.spec.containers[0].env.push({ name: "SECRET" })).toThrow(TypeError);
  expect(() => (pod.spec.containers[0].env[0].value = "secret")).toThrow(TypeError);
  expect(read().spec.containers).toEqual(containers);
});

test("an error with an unknown field keeps its words", () => {
  const bytes = Buffer.from([0x1a, 2, ...Buffer.from("no"), 0x78, 1]);
  expect(decode(bytes, "Status")).toMatchObject({ message: "no" });
});

test.for([
  { spec: { future: 1 } },
  { spec: { volumes: [{ name: "v", future: {} }] } },
  { spec: { containers: {} } },
  { spec: { priority: 2 ** 31 } },
  { spec: { priority: "1" } },
  { spec: { hostNetwork: 1 } },
  { spec: { hostname: 1 } },
  { status: { startTime: "2030-01-01T01:00:00+01:00" } },
  { status: { startTime: "2030-13-01T00:00:00Z" } },
  { metadata: { managedFields: [{ manager: "m" }] } },
])("%j is refused, and neither dropped nor changed", (parts) => {
  expect(() => encodeObject(asPod(parts))).toThrow(UnknownFieldError);
});

test("a pod that is cut short is never read as another", () => {
  fc.assert(
    fc.property(pods, fc.nat(), (pod, cut) => {
      const bytes = encodeObject(pod);
      const envelopeBytes = 16;
      fc.pre(bytes.length > envelopeBytes + 1);
      const length = envelopeBytes + (cut % (bytes.length - envelopeBytes));
      expect(() => decodeObject(bytes.subarray(0, length))).toThrow(RangeError);
    }),
    { numRuns: 30 },
  );
});

test("integers are written as protobuf has them", () => {
  const written = (value: number) => {
    const writer = new Writer();
    writer.integer(value);
    return writer.written;
  };
  expect([0, 127, 300, -1].map((value) => written(value).toString("hex"))).toEqual([
    "00",
    "7f",
    "ac02",
    "ffffffffffffffffff01",
  ]);
  fc.assert(fc.property(fc.maxSafeInteger(), (value) => new Reader(written(value)).integer() === value));
});

function framed(content: Uint8Array) {
  const frame = Buffer.concat([Buffer.alloc(4), content]);
  frame.writeUInt32BE(content.length);
  return frame;
}

test("frames are found wherever the chunks end", () => {
  fc.assert(
    fc.property(fc.array(fc.uint8Array()), fc.infiniteStream(fc.integer({ min: 1, max: 20 })), (contents, sizes) => {
      const found: Uint8Array[] = [];
      const splitter = new FrameSplitter(100, (frame) => found.push(new Uint8Array(frame)));
      let rest = Buffer.concat(contents.map(framed));
      for (const size of sizes) {
        if (rest.length === 0) break;
        splitter.push(rest.subarray(0, size));
        rest = rest.subarray(size);
      }
      expect(found).toEqual(contents);
      expect(splitter.midFrame).toBe(false);
    }),
  );
});

test("a frame that is too large is refused by its length alone", () => {
  const splitter = new FrameSplitter(100, () => {});
  expect(() => splitter.push(framed(new Uint8Array(101)).subarray(0, 4))).toThrow("larger than 100 bytes");
});
