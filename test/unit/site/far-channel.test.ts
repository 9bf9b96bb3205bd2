import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer as createHttp2Server } from "node:http2";
import { connect } from "node:net";
import { createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { connectToJob } from "../../../src/pods/client/remote/connect.ts";
import { channelSecurity } from "../../../src/pods/protocol/job.ts";
import { openTarget } from "../../../src/site/ssh/target.ts";
import { sessionOn } from "../../../src/site/wire.ts";
import { listenOnAnyPort } from "../../support/ports.ts";

test("all that a job has sent beyond SSH is read, although it ended its half while the reader had paused", async () => {
  const [key, sent, { signal }] = [randomBytes(32), randomBytes(8000), new AbortController()];
  const job = createServer({ ...channelSecurity, pskCallback: () => key }, (socket) => socket.end(sent));
  const port = await listenOnAnyPort(job);
  const farEnd = createHttp2Server().on("stream", (stream) => {
    stream.respond();
    stream.pipe(connect({ port, host: "127.0.0.1", allowHalfOpen: true })).pipe(stream);
  });
  const session = sessionOn(connect(await listenOnAnyPort(farEnd), "127.0.0.1"));
  onTestFinished(() => [session, job, farEnd].forEach((one) => one.close()));

  let carrierEnded!: Promise<unknown>;
  const channel = await connectToJob({ address: "", port }, key.toString("hex"), signal, async (...args) => {
    const carrier = await openTarget(session, ...args);
    carrierEnded = once(carrier, "end");
    return carrier;
  });
  await carrierEnded;
  // Whatever follows from that end has happened after a round trip.
  for (let trips = 0; trips < 2; trips++) await new Promise((resolve) => session.ping(resolve));
  expect(Buffer.concat(await channel.toArray()).equals(sent)).toBe(true);
});
