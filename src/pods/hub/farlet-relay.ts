/** At a site that is reached over SSH, farlet carries all calls of the API server, and the hub has no credentials. */

import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { Changes, inSeconds } from "../../async/changes.ts";
import type { Endpoint } from "../protocol/hub.ts";
import type { NetworkNamespace } from "../supervisor/network/namespace.ts";

/** A link that is being made anew is waited for. */
const patienceSeconds = 10;
/** Pods must not use up the hub's descriptors. */
const mostCalls = 1024;

/** farlet keeps a few connections to a socket of the hub's waiting, and each call at an address takes one of them. */
export class FarletRelay {
  readonly #socketName: string;
  readonly #address: Endpoint;
  readonly #changes = new Changes();
  readonly #waiting = new Set<Socket>();
  #isOpen = false;

  constructor(socketName: string, address: Endpoint) {
    this.#socketName = socketName;
    this.#address = address;
  }

  async open(router: NetworkNamespace): Promise<void> {
    if (this.#isOpen) return;
    const calls = createServer({ allowHalfOpen: true, noDelay: true }, (call) => void this.#carry(call));
    calls.maxConnections = mostCalls;
    await router.listen(calls, this.#address);
    rmSync(this.#socketName, { force: true });
    const farlets = createServer({ allowHalfOpen: true }, (socket) => {
      const leave = (): void => {
        if (this.#waiting.delete(socket)) socket.destroy();
      };
      this.#waiting.add(
        socket
          .on("error", () => {})
          .once("end", leave)
          .once("close", leave),
      );
      this.#changes.notify();
    });
    await once(farlets.listen(this.#socketName), "listening");
    this.#isOpen = true;
  }

  /** Those of a link that has stalled would swallow calls. */
  dropWaiting(): void {
    for (const socket of this.#waiting) socket.destroy();
    this.#waiting.clear();
  }

  async #carry(call: Socket): Promise<void> {
    let farlet: Socket | undefined;
    call.on("error", () => {});
    const take = (): boolean => {
      [farlet] = this.#waiting;
      return farlet !== undefined && this.#waiting.delete(farlet);
    };
    await this.#changes.until(() => call.destroyed || take(), inSeconds(patienceSeconds));
    if (!farlet) return void call.destroy();
    // The byte tells farlet that this connection has a call.
    farlet.write("\n");
    await Promise.all([pipeline(call, farlet), pipeline(farlet, call)]).catch(() => {});
  }
}
