import fc from "fast-check";
import { expect, test } from "vitest";
import { versionIn } from "../../../src/kube/client/metadata-answer.ts";

const varint = (value) => (value < 128 ? [value] : [128 + (value % 128), ...varint(value >> 7)]);
const bytes = (number, content) => [...varint(number * 8 + 2), ...varint(content.length), ...content];
const answer = (name, version) => {
  const metadata = [...bytes(1, name), 7 * 8, ...varint(300), ...bytes(6, Buffer.from(version)), ...bytes(17, name)];
  return Buffer.from([...Buffer.from("k8s\0"), ...bytes(1, name), ...bytes(2, bytes(1, metadata))]);
};

test("the version is found behind any other fields, and in JSON", () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 400, size: "max" }), fc.nat().map(String), (name, version) => {
      expect(versionIn(answer(name, version))).toBe(version);
    }),
  );
  expect(versionIn(Buffer.from('{"metadata":{"resourceVersion":"7"}}'))).toBe("7");
});

test("an answer that is cut short, or is something else, is refused", () => {
  const whole = answer(Buffer.from("pod"), "12345");
  for (let length = 0; length < whole.length; length++)
    expect(() => versionIn(whole.subarray(0, length))).toThrow(expect.objectContaining({ name: "BadAnswerError" }));
  expect(() => versionIn(Buffer.from("{}"))).toThrow("names no resource version");
  expect(() => versionIn(Buffer.concat([whole.subarray(0, 4), Buffer.alloc(500, 255)]))).toThrow("names no");
});
