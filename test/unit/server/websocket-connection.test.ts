import { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { maxMessageBytes, webSocketTransport } from "../../../src/kubelet/server/streams/websocket/transport.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

const opcodes = { continuation: 0, binary: 2, ping: 9 };
const mask = Buffer.of(1, 2, 4, 8);

function header(opcode: number, fin: boolean, length: number) {
  const size = length < 126 ? 0 : length < 2 ** 16 ? 2 : 8;
  const extended = Buffer.alloc(8);
  extended.writeBigUInt64BE(BigInt(length));
  const start = Buffer.of((fin ? 0x80 : 0) | opcode, 0x80 | { 0: length, 2: 126, 8: 127 }[size]);
  return Buffer.concat([start, extended.subarray(8 - size), mask]);
}

function frame(opcode: number, fin: boolean, payload: Uint8Array) {
  return Buffer.concat([header(opcode, fin, payload.length), payload.map((byte, at) => byte ^ mask[at % 4]!)]);
}

const messages = fc.array(
  fc.record({ data: fc.uint8Array({ maxLength: 300, size: "max" }), fragmentAt: fc.option(fc.nat(300)) }),
  { minLength: 1, maxLength: 5 },
);
const cuts = fc.array(fc.nat());

/** Each message for stdin as one frame, or as two with a ping between them. */
function encode(list: { data: Uint8Array; fragmentAt: number | null }[]) {
  return list.map(({ data, fragmentAt }) => {
    const message = Buffer.concat([Buffer.of(0), data]);
    if (fragmentAt === null) return frame(opcodes.binary, true, message);
    return Buffer.concat([
      frame(opcodes.binary, false, message.subarray(0, fragmentAt)),
      frame(opcodes.ping, true, Buffer.of()),
      frame(opcodes.continuation, true, message.subarray(fragmentAt)),
    ]);
  });
}

/** Gives an exec's WebSocket some bytes in pieces, the first with the request, and then hangs up. */
async function feed(bytes: Buffer, at: number[]) {
  const ends = [...at.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const [head, ...pieces] = ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
  const socket = new Duplex({ read() {}, write: (_chunk, _, done) => done() });
  const headers = {
    upgrade: "websocket",
    "sec-websocket-key": Buffer.alloc(16).toString("base64"),
    "sec-websocket-version": "13",
    "sec-websocket-protocol": "v5.channel.k8s.io",
  };
  const warnings: unknown[] = [];
  const log = { ...silentLogger, warn: ({ error }: Record<string, unknown>) => void warnings.push(error) };
  const upgrade = { request: { method: "GET", headers } as never, socket, head: head!, log };
  const { channels, gone } = (await webSocketTransport.openCommand(upgrade, ["stdin", "stdout"]))!;
  const read: Buffer[] = [];
  channels.stdin!.input.on("data", (chunk) => read.push(chunk));
  for (const piece of pieces) {
    socket.push(piece);
    await nextTurn();
  }
  await nextTurn();
  const refused = gone.aborted;
  const inputEnded = channels.stdin!.input.readableEnded;
  socket.destroy();
  while (!gone.aborted) await nextTurn();
  return { stdin: Buffer.concat(read), refused, inputEnded, warnings };
}

test("messages read the same however they are fragmented and split", () =>
  fc.assert(
    fc.asyncProperty(messages, cuts, async (list, at) => {
      const bytes = Buffer.concat([...encode(list), frame(opcodes.binary, true, Buffer.of(255, 0))]);
      const stdin = Buffer.concat(list.map(({ data }) => data));
      expect(await feed(bytes, at)).toEqual({ stdin, refused: false, inputEnded: true, warnings: [] });
    }),
  ));

test("truncated input gives the messages that are whole, and no part of the next", () =>
  fc.assert(
    fc.asyncProperty(messages, fc.nat(), cuts, async (list, length, at) => {
      const encoded = encode(list);
      const last = encoded.pop()!;
      const bytes = Buffer.concat([...encoded, last.subarray(0, length % last.length)]);
      const stdin = Buffer.concat(list.slice(0, -1).map(({ data }) => data));
      expect(await feed(bytes, at)).toEqual({ stdin, refused: false, inputEnded: false, warnings: [] });
    }),
  ));

test("an oversized message is refused on a header alone, also if only its fragments' sum is too large", () =>
  fc.assert(
    fc.asyncProperty(fc.nat(200), fc.oneof(fc.nat(3), fc.nat(), fc.maxSafeNat()), cuts, async (first, excess, at) => {
      const rest = maxMessageBytes - first + 1 + excess;
      const bytes =
        first === 0
          ? header(opcodes.binary, true, rest)
          : Buffer.concat([
              frame(opcodes.binary, false, Buffer.alloc(first)),
              header(opcodes.continuation, true, rest),
            ]);
      expect(await feed(bytes, at)).toMatchObject({
        stdin: Buffer.of(),
        refused: true,
        warnings: [expect.stringMatching(/payload/i)],
      });
    }),
    { examples: [[0, 0, []]] },
  ));

test("the largest message is awaited", async () => {
  expect(await feed(header(opcodes.binary, true, maxMessageBytes), [])).toMatchObject({ refused: false });
});

test("damaged input throws nothing, and does not alter the messages before it", () =>
  fc.assert(
    fc.asyncProperty(messages, messages, fc.nat(), fc.nat(255), cuts, async (sound, rest, index, value, at) => {
      const damaged = Buffer.concat(encode(rest));
      damaged[index % Math.min(8, damaged.length)] = value;
      const before = Buffer.concat(encode(sound));
      // What is still unread when a connection is ended goes with it, so the damage comes in a piece of its own.
      const { stdin } = await feed(Buffer.concat([before, damaged]), [0, before.length, ...at]);
      const expected = Buffer.concat(sound.map(({ data }) => data));
      expect(stdin.subarray(0, expected.length)).toEqual(expected);
    }),
  ));

test("an oversized ping is refused on its header alone", () =>
  fc.assert(
    fc.asyncProperty(fc.integer({ min: 126, max: 2 ** 31 }), cuts, async (length, at) => {
      expect(await feed(header(opcodes.ping, true, length), at)).toMatchObject({
        refused: true,
        warnings: [expect.stringMatching(/payload length/)],
      });
    }),
  ));
