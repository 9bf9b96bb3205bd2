import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { connectToJob } from "../../../src/pods/client/remote/connect.ts";
import { jobVariables } from "../../../src/pods/protocol/job.ts";
import { joinAsJob } from "../../../src/pods/supervisor/job/join.ts";

test("a job's port drops truncated, oversized and slow input, and goes on serving its key", async () => {
  const dir = mkdtempSync(join(tmpdir(), "job-"));
  const key = "ab".repeat(32);
  vi.stubEnv(jobVariables.host, "127.0.0.1");
  const job = { key, podIPMark: "", announcement: join(dir, "started.json"), site: join(dir, "site.json") };
  const { listener, address } = (await joinAsJob(job).finally(() => vi.unstubAllEnvs()))!;
  onTestFinished(() => (listener.close(), rmSync(dir, { recursive: true })));
  let admitted = 0;
  listener.on("secureConnection", (socket) => socket.on("error", () => {}).end(`${++admitted}`));
  const { port } = listener.address() as AddressInfo;

  const dropped = (bytes: Buffer, ends = false) => {
    const socket = connect(port, address).on("error", () => {});
    socket[ends ? "end" : "write"](bytes);
    return new Promise((resolve) => socket.resume().once("close", resolve));
  };
  const helloBegins = Buffer.from("160301020001", "hex");
  const hugeHello = Buffer.concat([Buffer.from("160301400001ffffff", "hex"), Buffer.alloc(2 ** 25)]);
  await Promise.all([dropped(helloBegins, true), dropped(hugeHello), dropped(helloBegins)]);

  const { signal } = new AbortController();
  await expect(connectToJob({ address, port }, "cd".repeat(32), signal)).rejects.toThrow();
  const socket = await connectToJob({ address, port }, key, signal);
  expect(String(await once(socket, "data"))).toBe("1");
  socket.destroy();
});
