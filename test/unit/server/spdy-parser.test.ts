import { createHash } from "node:crypto";
import { constants, deflateSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ProtocolError } from "../../../src/kube/client/streams/protocol-error.ts";
import { dictionary } from "../../../src/kube/client/streams/spdy/dictionary.ts";
import { FrameParser, maxControlBytes } from "../../../src/kube/client/streams/spdy/frame-parser.ts";
import { maxInflatedBytes } from "../../../src/kube/client/streams/spdy/header-blocks.ts";
import { control, data, streamOpener, u32 } from "./spdy-frames.ts";

const id = fc.integer({ min: 1, max: 2 ** 31 - 1 });
const headers = fc.dictionary(
  fc.stringMatching(/^[a-z]{1,10}$/),
  fc.oneof(fc.string({ unit: "grapheme" }), fc.constant("content-type")),
);
const frames = fc.array(
  fc.oneof(
    fc.record({ kind: fc.constant("open" as const), id, headers, fin: fc.boolean() }),
    fc.record({ kind: fc.constant("data" as const), id, bytes: fc.uint8Array({ maxLength: 40 }), fin: fc.boolean() }),
    fc.record({ kind: fc.constantFrom("ping" as const, "reset" as const, "window" as const), id }),
  ),
  { minLength: 1 },
);
const cuts = fc.array(fc.nat());

/** The bytes of some frames, and what they say with one entry for each byte of data. */
async function encode(list: typeof frames extends fc.Arbitrary<infer T> ? T : never) {
  const open = streamOpener();
  const parts = [];
  const meaning: unknown[][] = [];
  for (const frame of list) {
    if (frame.kind === "open") {
      parts.push(await open(frame.id, frame.headers, frame.fin));
      meaning.push(["open", frame.id, Object.entries(frame.headers)]);
    } else if (frame.kind === "data") {
      parts.push(data(frame.id, frame.bytes, frame.fin));
      for (const byte of frame.bytes) meaning.push(["data", frame.id, byte]);
    } else if (frame.kind === "ping") parts.push(control(6, u32(frame.id)));
    else parts.push(control(frame.kind === "reset" ? 3 : 9, Buffer.concat([u32(frame.id), u32(5)])));
    if (frame.kind === "ping" || frame.kind === "reset") meaning.push([frame.kind, frame.id]);
    if ("fin" in frame && frame.fin) meaning.push(["end", frame.id]);
  }
  return { bytes: Buffer.concat(parts), meaning };
}

function parse(bytes: Buffer, at: number[] = []) {
  const meaning: unknown[][] = [];
  const parser = new FrameParser((event) => {
    if (event.kind === "data") for (const byte of event.data) meaning.push(["data", event.id, byte]);
    else meaning.push(event.kind === "open" ? ["open", event.id, [...event.headers]] : [event.kind, event.id]);
  });
  const ends = [...at.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  ends.forEach((end, index) => parser.push(bytes.subarray(ends[index - 1] ?? 0, end)));
  return meaning;
}

test("the dictionary is SPDY/3's", () => {
  expect(createHash("sha256").update(dictionary).digest("hex")).toBe(
    "51d27341373f923f3cd88e1eb7162aeaa3723d7585ff2399201dc06498407f02",
  );
});

test("frames read the same however they are split", () =>
  fc.assert(
    fc.asyncProperty(frames, cuts, async (list, at) => {
      const { bytes, meaning } = await encode(list);
      expect(parse(bytes, at)).toEqual(meaning);
      expect(parse(bytes, [...bytes.keys()])).toEqual(meaning);
    }),
  ));

test("truncated input gives the frames that are whole, and of the next only its data so far", () =>
  fc.assert(
    fc.asyncProperty(frames, fc.nat(), cuts, async (list, length, at) => {
      const { bytes, meaning } = await encode(list);
      const whole = await encode(list.slice(0, -1));
      const kept = length % (bytes.length - whole.bytes.length);
      const dataBytes = list.at(-1)!.kind === "data" ? Math.max(0, kept - 8) : 0;
      const read = parse(bytes.subarray(0, whole.bytes.length + kept), at);
      expect(read).toEqual(meaning.slice(0, whole.meaning.length + dataBytes));
    }),
  ));

test("damaged input fails only with a ProtocolError", () =>
  fc.assert(
    fc.asyncProperty(
      frames,
      fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1 }),
      cuts,
      async (list, changes, at) => {
        const { bytes } = await encode(list);
        for (const [index, value] of changes) bytes[index % bytes.length] = value;
        try {
          parse(bytes, at);
        } catch (error) {
          expect(error).toBeInstanceOf(ProtocolError);
        }
      },
    ),
    { numRuns: 500 },
  ));

test("an oversized control frame is refused on its header alone", () =>
  fc.assert(
    fc.property(fc.nat(0xffff), fc.integer({ min: maxControlBytes + 1, max: 2 ** 24 - 1 }), (type, length) => {
      for (const tried of [type, type % 10]) {
        expect(() => parse(Buffer.concat([u32(0x80030000 + tried), u32(length)]))).toThrow(ProtocolError);
      }
    }),
  ));

test("the largest DATA frame is passed on before it is whole", () => {
  expect(parse(Buffer.concat([u32(1), u32(2 ** 24 - 1), Buffer.of(7)]))).toEqual([["data", 1, 7]]);
});

test("a small block is refused exactly when it inflates beyond the limit", () =>
  fc.assert(
    fc.asyncProperty(fc.oneof(fc.integer({ min: -3, max: 3 }), fc.nat(200_000)), cuts, async (excess, at) => {
      // The count, two lengths and the name take 13 bytes.
      const frame = await streamOpener()(1, { a: "x".repeat(maxInflatedBytes - 13 + excess) });
      expect(frame.length).toBeLessThan(500);
      if (excess > 0) expect(() => parse(frame, at)).toThrow(/does not inflate/);
      else expect(parse(frame, at)).toHaveLength(1);
    }),
    {
      examples: [
        [0, []],
        [1, []],
      ],
    },
  ));

test("a block that claims more headers or longer ones than it holds is refused", () =>
  fc.assert(
    fc.property(fc.nat(2), fc.integer({ min: 12, max: 2 ** 32 - 1 }), cuts, (field, claim, at) => {
      const [count, name, value] = [0, 1, 2].map((index) => u32(index === field ? claim : 1));
      const text = Buffer.concat([count!, name!, Buffer.from("a"), value!, Buffer.from("b")]);
      const block = deflateSync(text, { dictionary, finishFlush: constants.Z_SYNC_FLUSH });
      const frame = control(1, Buffer.concat([u32(1), Buffer.alloc(6), block]));
      expect(() => parse(frame, at)).toThrow("a header block is cut short");
    }),
  ));

test("blocks refer to earlier ones after the zlib window has moved on", async () => {
  const list = Array.from({ length: 300 }, (_, index) => {
    const value = createHash("sha512")
      .update(String(index % 150))
      .digest("hex");
    return { kind: "open" as const, id: 2 * index + 1, headers: { streamtype: "data", value }, fin: false };
  });
  const { bytes, meaning } = await encode(list);
  expect(parse(bytes)).toEqual(meaning);
});
