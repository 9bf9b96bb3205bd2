import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect as connectPlainly } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect, createServer } from "node:tls";
import { expect, onTestFinished, test, vi } from "vitest";
import { createAuthority, issueCertificate } from "../../../src/pki/certificates.ts";
import { connectToJob } from "../../../src/pods/client/remote/connect.ts";
import { Channel } from "../../../src/pods/protocol/channel.ts";
import { tunnel } from "../../../src/pods/protocol/tunnel.ts";
import { joinAsJob } from "../../../src/pods/supervisor/job/join.ts";
import { listenOnAnyPort } from "../../support/ports.ts";

const { signal } = new AbortController();
const key = randomBytes(32).toString("hex");

async function startJob() {
  const dir = mkdtempSync(join(tmpdir(), "farlet-channel-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const job = {
    key,
    podIPMark: "",
    announcement: join(dir, "pod.json"),
    site: join(dir, "none"),
    networkInterface: "lo",
  };
  const { listener } = (await joinAsJob(job))!;
  onTestFinished(() => void listener.close());
  return { job, listener, announcement: JSON.parse(readFileSync(job.announcement, "utf8")) };
}

test("only who has the pod's key gets through to its supervisor", async () => {
  const { listener, announcement } = await startJob();
  const accepted = vi.fn((socket) => socket.end("welcome"));
  listener.on("secureConnection", accepted);
  const { address: host, port } = announcement;
  await expect(connectToJob(announcement, randomBytes(32).toString("hex"), signal)).rejects.toThrow();
  await expect(once(connect({ host, port, rejectUnauthorized: false }), "secureConnect")).rejects.toThrow();
  await once(connectPlainly(port, host).end("\0\0\0\0\x02{}").resume(), "close");
  expect(accepted).not.toHaveBeenCalled();
  expect(await text(await connectToJob(announcement, key, signal))).toBe("welcome");
});

test("a server without the key is told nothing", async () => {
  const issuer = await createAuthority("other");
  const server = createServer(await issueCertificate({ issuer, commonName: "other", usage: "server" }));
  const port = await listenOnAnyPort(server);
  onTestFinished(() => void server.close());
  await expect(connectToJob({ address: "127.0.0.1", port }, key, signal)).rejects.toThrow();
});

test("neither a second job nor a second run of the first can claim the pod", async () => {
  const { job, announcement } = await startJob();
  await expect(joinAsJob(job)).rejects.toThrow("requeued");
  vi.stubEnv("FARLET_JOB_ID", "2");
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await joinAsJob(job)).toBeUndefined();
  expect(JSON.parse(readFileSync(job.announcement, "utf8"))).toEqual(announcement);
});

test("a tunnel answers after its input has ended, and loses nothing to a slow reader", async () => {
  const { listener, announcement } = await startJob();
  const open = (socket) => tunnel(new Channel(socket, { message: () => {} }));
  listener.on("secureConnection", (socket) => {
    const far = open(socket);
    const chunks: Buffer[] = [];
    far.on("data", (chunk) => chunks.push(chunk)).on("end", () => far.end(Buffer.concat(chunks)));
  });
  const sent = randomBytes(8 * 2 ** 20);
  const received: Buffer[] = [];
  for await (const chunk of open(await connectToJob(announcement, key, signal)).end(sent)) {
    received.push(chunk);
    await new Promise(setImmediate);
  }
  expect(Buffer.concat(received).equals(sent)).toBe(true);
});
