import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import type { Channel } from "../../../src/kube/client/streams/channel.ts";
import { maxPendingReplies, maxStreams, SpdyConnection } from "../../../src/kubelet/server/streams/spdy/connection.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { control, data, serverFrames, streamOpener, u32 } from "./spdy-frames.ts";

function connect({ reads = true, head = Buffer.alloc(0) } = {}) {
  const sent: Buffer[] = [];
  const socket = new Duplex({
    read() {},
    write(chunk, _, done) {
      sent.push(chunk);
      if (reads) done();
    },
  });
  const channels: Channel[] = [];
  const upgrade = { request: undefined as never, socket, head, log: silentLogger };
  const connection = new SpdyConnection(upgrade, ({ accept }) => channels.push(accept()));
  onTestFinished(() => connection.destroy());
  return { socket, connection, channels, open: streamOpener(), frames: () => serverFrames(Buffer.concat(sent)) };
}

test("answers the client's pings, also one that came with the request, and not its answers", async () => {
  const { socket, frames } = connect({ head: control(6, u32(1)) });
  for (const id of [2, 3]) socket.push(control(6, u32(id)));
  await expect.poll(frames).toMatchObject([
    { type: 6, id: 1 },
    { type: 6, id: 3 },
  ]);
});

test("refuses streams beyond the limit, until one closes", async () => {
  const { socket, channels, open, frames } = connect();
  for (let index = 0; index <= maxStreams; index++) socket.push(await open(2 * index + 1, {}));
  await expect.poll(() => frames().at(-1)).toMatchObject({ type: 3, id: 2 * maxStreams + 1 });
  channels[0]!.close();
  socket.push(await open(2 * maxStreams + 3, {}));
  await expect.poll(() => frames().at(-1)).toMatchObject({ type: 2, id: 2 * maxStreams + 3 });
});

test("cuts off a caller that asks and never reads", async () => {
  const { socket, connection } = connect({ reads: false });
  socket.push(Buffer.concat(Array(maxPendingReplies + 1).fill(control(6, u32(1)))));
  await expect.poll(() => connection.gone.reason?.message).toBe("the caller reads no replies");
});

test.for([[2], [3, 3], [3, 1]])("ends a connection that opens streams %s then %s", async (ids) => {
  const { socket, connection, open } = connect();
  for (const id of ids) socket.push(await open(id, {}));
  await expect.poll(() => connection.gone.reason?.message).toMatch(/cannot follow/);
});

test("a full stream holds the connection until it is read, ended or destroyed", async () => {
  const { socket, channels, open } = connect();
  const much = Buffer.alloc(200_000, "x");
  for (const id of [1, 3, 5]) socket.push(await open(id, {}));
  socket.push(Buffer.concat([data(1, much), data(3, much), data(5, much, true)]));
  await expect.poll(() => socket.isPaused()).toBe(true);
  channels[0]!.input.resume();
  await expect.poll(() => channels[0]!.input.readableLength).toBe(0);
  expect(socket.isPaused()).toBe(true);
  channels[1]!.input.destroy();
  expect(socket.isPaused()).toBe(false);
  expect(await text(channels[2]!.input)).toHaveLength(much.length);
});

test("closes only once the caller has shown that it has read everything", async () => {
  const { socket, connection, channels, open, frames } = connect();
  socket.push(await open(1, {}));
  await expect.poll(() => channels).toHaveLength(1);
  connection.close();
  await expect.poll(frames).toMatchObject([{ type: 2 }, { type: 0, id: 1, fin: true }, { type: 6, id: 2 }]);
  expect(socket.writableEnded).toBe(false);
  socket.push(control(6, u32(2)));
  await expect.poll(() => socket.writableEnded).toBe(true);
});
