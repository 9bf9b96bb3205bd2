import type { Duplex } from "node:stream";
import { messageOf } from "../../../data/errors.ts";
import { Channel, type Message } from "../../protocol/channel.ts";
import { formatVersion } from "../../protocol/pod-folder.ts";
import type { ApiRelay } from "../host-network/api-relay.ts";
import type { PodState } from "../pod-state.ts";
import type { PodRunner } from "../pod/pod-runner.ts";
import { serveAttach, serveExec, serveLog, servePortForward } from "./streams.ts";

/** Answers farlet's connections. Whoever can connect is trusted: the listener decides who can. */
export class ChannelServer {
  readonly #pod: PodState;
  readonly #runner: PodRunner;
  readonly #relay: ApiRelay | undefined;
  readonly #watchers = new Set<Channel>();
  readonly #streams = new Set<Promise<void>>();

  constructor(pod: PodState, runner: PodRunner, relay?: ApiRelay) {
    this.#relay = relay;
    this.#pod = pod;
    this.#runner = runner;
  }

  accept(socket: Duplex): void {
    const channel: Channel = new Channel(socket, {
      message: (request) => {
        channel.receiver = { message: () => {} };
        const served = this.#serve(channel, request).catch((error: unknown) => {
          channel.send({ type: "error", message: messageOf(error) });
        });
        // A forwarded connection has no last output to wait for.
        if (request.type === "portForward" || request.type === "apiCall") void served.then(() => channel.end());
        else if (request.type !== "watch") this.#finish(channel, served);
      },
    });
  }

  /** Resolves once every stream has delivered its last output. */
  async close(): Promise<void> {
    const watchers = [...this.#watchers];
    for (const watcher of watchers) watcher.end();
    await Promise.all(this.#streams);
  }

  #finish(channel: Channel, served: Promise<void>): void {
    const finished = served.then(async () => {
      channel.receiver = { message: () => {} };
      channel.resume();
      channel.end();
      await channel.closed;
      this.#streams.delete(finished);
    });
    this.#streams.add(finished);
  }

  async #serve(channel: Channel, request: Message): Promise<void> {
    if (!("version" in request) || request.version !== formatVersion) {
      throw new Error(`this pod's supervisor speaks version ${formatVersion} of the channel`);
    }
    switch (request.type) {
      case "watch":
        return this.#watch(channel);
      case "stats":
        return channel.send({ type: "usage", containers: await this.#runner.usage() });
      case "exec":
        return serveExec(channel, request, this.#runner.runningContainer(request.container));
      case "attach":
        return serveAttach(channel, request, this.#runner.runningContainer(request.container));
      case "portForward":
        return servePortForward(channel, request.port, await this.#runner.sandbox());
      case "apiCall":
        return this.#relay?.serve(channel);
      case "logs":
        return serveLog(channel, request, this.#pod.folder);
      default:
        throw new Error("this pod's supervisor is too old for that request");
    }
  }

  async #watch(channel: Channel): Promise<void> {
    const [pod, runner] = [this.#pod, this.#runner];
    channel.receiver = {
      message(message): void {
        if (message.type === "reload") pod.reload();
        if (message.type === "evict") runner.evict(message.eviction);
        if (message.type === "stop") pod.stop(message.gracePeriodSeconds);
      },
    };
    pod.reload();
    // A farlet that has stopped reading is dropped rather than buffered for; it connects again when it wakes.
    const send = (message: Message): void => (channel.isCongested ? channel.destroy() : channel.send(message));
    const leave = pod.observe({
      status: (status) => send({ type: "status", status }),
      event: (event) => send({ type: "event", event }),
    });
    const leaveRelay = this.#relay?.watch(() => send({ type: "apiCallWaits" }));
    this.#watchers.add(channel);
    await channel.closed;
    this.#watchers.delete(channel);
    leave();
    leaveRelay?.();
  }
}
