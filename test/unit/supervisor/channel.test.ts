import { Duplex, PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Channel, type Message } from "../../../src/pods/protocol/channel.ts";

function wire(sent: Buffer[] = []) {
  return new Duplex({ read() {}, write: (chunk, _, done) => done(void sent.push(chunk)) });
}

test("frames arrive whole and in order however they are split, also through a slow sink", async () => {
  const frames = fc.array(fc.oneof(fc.uint8Array({ maxLength: 50 }), fc.string()));
  await fc.assert(
    fc.asyncProperty(frames, fc.integer({ min: 1, max: 40 }), async (items, step) => {
      const sent: Buffer[] = [];
      const sender = new Channel(wire(sent), { message() {} });
      for (const item of items) {
        if (typeof item === "string") sender.send({ type: "error", message: item });
        else sender.write("stdout", Buffer.from(item));
      }
      await new Promise(setImmediate);

      const [socket, sink] = [wire(), new PassThrough({ highWaterMark: 4 })];
      const messages: Message[] = [];
      const receiver = new Channel(socket, { message: (message) => messages.push(message), sink: () => sink });
      const bytes = Buffer.concat(sent);
      for (let at = 0; at < bytes.length; at += step) socket.push(bytes.subarray(at, at + step));
      socket.push(null);
      void receiver.closed.then(() => sink.end());
      expect(Buffer.concat(await sink.toArray())).toEqual(
        Buffer.concat(items.filter((item) => typeof item !== "string")),
      );
      expect(messages).toEqual(
        items.filter((item) => typeof item === "string").map((message) => ({ type: "error", message })),
      );
    }),
  );
});

test.for(["0900000000", "00ffffffff", "00000000017b"])("the malformed frame %s ends the connection", async (hex) => {
  const socket = wire();
  const channel = new Channel(socket, { message: () => expect.unreachable() });
  socket.push(Buffer.from(hex, "hex"));
  await channel.closed;
  expect(socket.destroyed).toBe(true);
});
