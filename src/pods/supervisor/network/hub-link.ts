import { Changes } from "../../../async/changes.ts";
import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { dialIn } from "../../../host/dial.ts";
import { hubSocket, readLines, sendLine, type AttachAnswer } from "../../protocol/hub.ts";
import type { PodNetworkSpec } from "../../protocol/network.ts";
import type { Link } from "./link.ts";
import type { NetworkNamespace } from "./namespace.ts";

/** The link of a pod on the hub's host. It asks the hub for it, and asks again whenever there is a new hub. */
export class HubLink implements Link {
  readonly changes = new Changes();
  isUp = false;
  trouble: Link["trouble"];
  readonly #namespace: NetworkNamespace;
  readonly #spec: () => PodNetworkSpec;
  #router: string | undefined;

  constructor(namespace: NetworkNamespace, spec: () => PodNetworkSpec) {
    this.#namespace = namespace;
    this.#spec = spec;
    void this.#keep();
  }

  async #keep(): Promise<void> {
    for (let failures = 1; ; failures++) {
      await this.#attend(() => (failures = 1)).catch((error: unknown) => {
        this.trouble = { message: `the hub does not answer: ${messageOf(error)}`, isFinal: false };
        this.changes.notify();
      });
      await sleep(backoffMs({ initialMs: 50, maxMs: 2000 }, failures));
    }
  }

  async #attend(attached: () => void): Promise<void> {
    const { hub = "", address, hostPorts } = this.#spec();
    const socket = await dialIn(hub, hubSocket);
    const namespaces = { user: this.#namespace.user.path, net: this.#namespace.net.path };
    sendLine(socket, { type: "attach", address, hostPorts, namespaces, router: this.#router });
    await readLines<AttachAnswer>(socket, ({ router, trouble }) => {
      this.#router = router;
      this.trouble = trouble === undefined ? undefined : { message: trouble, isFinal: true };
      // It stays up while the hub's own process is away, since that carries no packets.
      this.isUp = trouble === undefined;
      if (this.isUp) attached();
      else socket.destroy();
      this.changes.notify();
    });
  }
}
