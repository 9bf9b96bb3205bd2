import { PassThrough } from "node:stream";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ProtocolError } from "../../../src/kube/client/streams/protocol-error.ts";
import { formatOutcome } from "../../../src/kubelet/server/streams/outcome.ts";
import { TerminalSizeParser, terminalSizes } from "../../../src/kubelet/server/streams/terminal-sizes.ts";
import { decodeMessage, encodeMessage } from "../../../src/kubelet/server/streams/websocket/messages.ts";

const bytes = fc.uint8Array({ maxLength: 200 }).map((array) => Buffer.from(array));
const binary = ["", "channel.k8s.io", "v4.channel.k8s.io", "v5.channel.k8s.io"];
const protocol = fc.constantFrom(...binary, "base64.channel.k8s.io", "v4.base64.channel.k8s.io");

describe("WebSocket messages", () => {
  test("decode to what was encoded", () =>
    fc.assert(
      fc.property(fc.nat(79), bytes, protocol, (channel, data, name) => {
        const message = Buffer.from(encodeMessage(channel, data, name));
        expect(decodeMessage(message, name)).toEqual({ kind: "data", channel, data });
      }),
    ));

  test("when truncated, give a beginning of their data or a ProtocolError", () =>
    fc.assert(
      fc.property(bytes, protocol, fc.nat(), (data, name, cut) => {
        const whole = Buffer.from(encodeMessage(0, data, name));
        const part = whole.subarray(0, 1 + (cut % whole.length));
        if (name.includes("base64") && part.length % 4 !== 1) {
          expect(() => decodeMessage(part, name)).toThrow(ProtocolError);
        } else {
          const { data: read } = decodeMessage(part, name) as { data: Buffer };
          expect(read).toEqual(data.subarray(0, read.length));
        }
      }),
    ));

  test("fail only with a ProtocolError", () =>
    fc.assert(
      fc.property(bytes, protocol, (message, name) => {
        try {
          decodeMessage(message, name);
        } catch (error) {
          expect(error).toBeInstanceOf(ProtocolError);
        }
      }),
    ));

  test("end an input only in v5, and only with two bytes", () =>
    fc.assert(
      fc.property(bytes, (rest) => {
        const message = Buffer.concat([Buffer.of(255), rest]);
        expect(decodeMessage(message, "v4.channel.k8s.io")?.kind).toBe("data");
        const decode = () => decodeMessage(message, "v5.channel.k8s.io");
        if (rest.length === 1) expect(decode()).toEqual({ kind: "end", channel: rest[0] });
        else expect(decode).toThrow(ProtocolError);
      }),
      { examples: [[Buffer.of(0)], [Buffer.of()]] },
    ));

  test("may be large in base64", () => {
    const data = Buffer.alloc(20 << 20, 7);
    const message = Buffer.from(encodeMessage(0, data, "base64.channel.k8s.io"));
    expect((decodeMessage(message, "base64.channel.k8s.io") as { data: Buffer }).data.equals(data)).toBe(true);
  });
});

describe("terminal sizes", () => {
  const size = fc.record({ width: fc.nat(65_535), height: fc.nat(65_535) });

  test("are read however they are split, in either spelling, after any rubbish", () =>
    fc.assert(
      fc.property(
        fc.array(fc.tuple(size, fc.boolean())),
        fc.integer({ min: 1, max: 99 }),
        fc.nat(999),
        (list, step, junk) => {
          const texts = list.map(([{ width, height }, go]) =>
            go ? `{"Width":${width},"Height":${height}}\n` : JSON.stringify({ height, width }, null, 1),
          );
          const input = Buffer.from(`${"[".repeat(junk)}{"Width":70000,"Height":1}{"Width":-1}${texts.join("")}`);
          const parser = new TerminalSizeParser();
          const read = [];
          for (let at = 0; at < input.length; at += step) read.push(...parser.push(input.subarray(at, at + step)));
          expect(read).toEqual(list.map(([each]) => each));
        },
      ),
    ));

  test("do not pile up, and end with their channel", async () => {
    const input = new PassThrough();
    const sizes = terminalSizes(input);
    for (let width = 1; width <= 5000; width++) input.write(`{"Width":${width},"Height":1}`);
    await new Promise((resolve) => input.end().on("close", resolve));
    const read = [];
    for await (const each of sizes) read.push(each);
    expect(read).toEqual([{ width: 5000, height: 1 }]);
  });
});

test("only exit code 0 is a success, and only a byte is an exit code", () =>
  fc.assert(
    fc.property(
      fc.oneof(fc.integer({ min: -5, max: 600 }), fc.double(), fc.constant(undefined as never)),
      (exitCode) => {
        const status = JSON.parse(formatOutcome({ exitCode }, "v4.channel.k8s.io"));
        expect(status.status).toBe(exitCode === 0 ? "Success" : "Failure");
        const isByte = Number.isInteger(exitCode) && exitCode > 0 && exitCode < 256;
        expect(status.details?.causes[0].message).toBe(isByte ? String(exitCode) : undefined);
        expect(formatOutcome({ exitCode }, "v3.channel.k8s.io") === "").toBe(exitCode === 0);
      },
    ),
    { examples: [[0], [256]] },
  ));
