import type { Duplex } from "node:stream";
import { backoffMs, sleep } from "../../../async/time.ts";
import type { Site } from "../../../site/site.ts";
import type { AgentNews } from "../../protocol/allocation.ts";
import { readLines } from "../../protocol/hub.ts";
import type { Announcement } from "../../protocol/job.ts";
import { connectToJob } from "./connect.ts";

export interface RemoteAgentOptions {
  site: Site;
  announcement: Announcement;
  key: string;
  heard(this: void, news: AgentNews): void;
  /** Its job has ended, or farlet does. */
  signal: AbortSignal;
}

/** farlet's channel to a pool's agent. It only saves time: both sides also look at the allocation's files. */
export class RemoteAgent {
  #socket: Duplex | undefined;

  constructor(options: RemoteAgentOptions) {
    void this.#follow(options);
  }

  get isConnected(): boolean {
    return this.#socket !== undefined;
  }

  /** Has it look at its folder. */
  prompt(): void {
    this.#socket?.write("\n");
  }

  async #follow({ site, announcement, key, heard, signal }: RemoteAgentOptions): Promise<void> {
    for (let failures = 1; !signal.aborted; failures++) {
      const socket = (this.#socket = await connectToJob(announcement, key, signal, site.dial).catch(() => undefined));
      if (socket) {
        const end = (): unknown => socket.destroy();
        signal.addEventListener("abort", end);
        await readLines(socket, heard);
        signal.removeEventListener("abort", end);
        [this.#socket, failures] = [undefined, 1];
      }
      await sleep(backoffMs({ initialMs: 100, maxMs: 30_000 }, failures), signal);
    }
  }
}
