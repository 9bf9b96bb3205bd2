import { sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import type { Logger } from "../../telemetry/log.ts";

/** The API server's minor version, which an upgrade changes while we run. */
export class ServerVersion {
  /** Undefined until the server has told it. */
  minor: number | undefined;
  readonly #client: Pick<KubeClient, "version">;
  readonly #log: Logger;

  constructor(client: Pick<KubeClient, "version">, log: Logger) {
    this.#client = client;
    this.#log = log;
  }

  /** A failure leaves what was known: nodes can do without. */
  async read(signal: AbortSignal): Promise<void> {
    try {
      // Managed clusters say "34+".
      this.minor = Number.parseInt((await this.#client.version(signal)).minor) || this.minor;
    } catch (error) {
      this.#log.debug({ error: messageOf(error) }, "cannot read the API server's version");
    }
  }

  async follow(everyMs: number, signal: AbortSignal): Promise<void> {
    for (await sleep(everyMs, signal); !signal.aborted; await sleep(everyMs, signal)) await this.read(signal);
  }
}
