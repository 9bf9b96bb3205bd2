import { once } from "node:events";
import { constants } from "node:os";
import pLimit from "p-limit";
import { withDeadline } from "../../../async/time.ts";
import { givenFd, Launcher, SystemCallError } from "../launcher/launcher.ts";
import { SIG_BLOCK, SOL_SOCKET } from "../launcher/linux.ts";

const SCM_RIGHTS = 1;
/** How Node.js announces a descriptor on its channel to a child. Processes of different releases rely on it too. */
const announcement = Buffer.from(`${JSON.stringify({ cmd: "NODE_HANDLE", type: "net.Native", msg: 1 })}\n`);
const handOverMs = 60_000;

let agent: Launcher | undefined;
const inTurn = pLimit(1);

/**
 * A scheduler sends these to every process of a job, whose containers need their network while they stop. Go takes
 * SIGTERM all the same, so wireguard-go ends then, and is started again.
 */
export async function ignoreSignals(launcher: Launcher): Promise<void> {
  const { SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ } = constants.signals;
  const mask = [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ].reduce((all, one) => all | (1 << (one - 1)), 0);
  await launcher.call("rt_sigprocmask", SIG_BLOCK, [mask], 0, 8);
}

/**
 * Lends this process's one resident launcher, to one caller at a time. It stays in the host's user namespace, and so has
 * power over every namespace that the account has made.
 */
export function withAgent<T>(folder: string, work: (launcher: Launcher) => Promise<T>): Promise<T> {
  return inTurn(async () => {
    try {
      if (!agent) {
        const started = (agent = await Launcher.start(folder, "ipc"));
        void started.exited.then(() => agent === started && dismissAgent());
        await ignoreSignals(started);
      }
      return await work(agent);
    } catch (error) {
      // It may be anywhere, and hold anything open.
      if (!(error instanceof SystemCallError)) dismissAgent();
      throw error;
    }
  });
}

/** The next caller gets a new one. */
export function dismissAgent(): void {
  agent?.close();
  agent = undefined;
}

/** Passes a socket of the agent's to this process, as the handle that a `net.Socket` takes. */
export async function handOver(launcher: Launcher, fd: number): Promise<unknown> {
  const rights = new Uint8Array(Int32Array.of(20, 0, SOL_SOCKET, SCM_RIGHTS, fd, 0).buffer);
  const message = [0, 0, [announcement, announcement.length], 1, rights, rights.length];
  const [received] = await withDeadline(handOverMs, undefined, (signal) =>
    Promise.all([once(launcher.spawned, "message", { signal }), launcher.call("sendmsg", givenFd, message)]),
  );
  // Node.js acknowledges each one.
  await launcher.call("read", givenFd, new Uint8Array(64), 64);
  return received[1];
}
