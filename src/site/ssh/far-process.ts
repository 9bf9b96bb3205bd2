import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { childController } from "../../async/abort.ts";
import { errorCode, messageOf } from "../../data/errors.ts";
import type { SshLink } from "./link.ts";

/** A site's process at the far end of a link, behind a real socket. Only one with that `name` serves at a time. */
export function farProcess(
  link: SshLink,
  name: string | undefined,
  signal: AbortSignal,
): { socket: Socket; ended: Promise<string>; kill(this: void): void } {
  const life = childController(signal);
  // Node.js has no socketpair.
  const folder = mkdtempSync(join(tmpdir(), "farlet-"));
  const server = createServer().listen(join(folder, "s"));
  const socket = connect(join(folder, "s"));
  const accepted = once(server, "connection", { signal: life.signal }).finally(() => {
    server.close();
    rmSync(folder, { recursive: true, force: true });
  }) as Promise<[Socket]>;

  async function relay(): Promise<void> {
    const [near] = await accepted;

    try {
      near.on("error", () => {});
      const { kitFolder } = await link.connected();
      const far = await link.open({ claim: name ? join(kitFolder, `${name}.json`) : "" }, life.signal);
      await Promise.race([pipeline(near, far), pipeline(far, near)]);
    } finally {
      near.destroy();
      life.abort();
    }
  }
  return {
    socket,
    ended: relay().then(
      () => "its connection",
      (error: unknown) => (errorCode(error) ? "its connection" : messageOf(error)),
    ),
    kill: () => life.abort(),
  };
}
