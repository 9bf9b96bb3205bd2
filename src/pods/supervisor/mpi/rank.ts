/** One task of srun's. It runs a rank's container as the pod's supervisor says, and ends when that hangs up. */

import { messageOf } from "../../../data/errors.ts";
import type { Channel } from "../../protocol/channel.ts";
import type { PodFolder, SupervisorSpec } from "../../protocol/pod-folder.ts";
import { serveExec } from "../channel/streams.ts";
import { handles } from "../pod/signal-handlers.ts";
import type { RunningContainer } from "../runtime.ts";
import { outputEnded } from "../runtimes/output.ts";
import { UsageMeter } from "../stats/usage-meter.ts";
import type { HostShare } from "./host-share.ts";
import { callSupervisor, linkVariable, receiverOf, send, type LinkAddress, type Order } from "./link.ts";
import { startRankContainer, type RankContainer } from "./rank-container.ts";
import { makeHostFiles, removeHostFiles, thisHost } from "./rank-host.ts";

const notStarted = 128;

class Rank {
  readonly #rank = Number(process.env.SLURM_PROCID);
  readonly #supervisor = JSON.parse(process.env[linkVariable] ?? "") as LinkAddress;
  readonly #folder: PodFolder;
  readonly #usage = new UsageMeter();
  #spec: SupervisorSpec | undefined;
  #specParts: Buffer[] = [];
  /** Gives undefined if it could not be started, or was never to be. */
  #container: Promise<RankContainer | undefined> = Promise.resolve(undefined);
  #ended: Promise<number> = Promise.resolve(0);
  #shielded: Promise<boolean | undefined> | undefined;
  #hasExited = false;
  #ownsHostFiles = false;
  #wasSignalled = false;

  constructor(folder: PodFolder) {
    this.#folder = folder;
    // The supervisor hears Slurm's signals too, and decides what a container gets.
    process.on("SIGTERM", () => (this.#wasSignalled = true));
    for (const signal of ["SIGINT", "SIGHUP", "SIGUSR2"]) process.on(signal, () => {});
  }

  /** Gives the container's exit code. */
  async run(): Promise<number> {
    const size = Number(process.env.SLURM_STEP_NUM_TASKS);
    const link = await callSupervisor(this.#supervisor, { type: "rank", rank: this.#rank, size, host: thisHost() });
    link.receiver = {
      ...receiverOf<Order>((order) => this.#obey(order, link)),
      data: (chunk) => this.#specParts.push(chunk),
    };
    await link.closed;
    this.#whileRunning((main) => main.kill());
    const code = await this.#ended;
    if (this.#ownsHostFiles) await removeHostFiles(this.#folder, this.#spec as SupervisorSpec);
    return code;
  }

  #obey(order: Order, link: Channel): void {
    switch (order.type) {
      case "spec":
        this.#spec = JSON.parse(Buffer.concat(this.#specParts.splice(0)).toString()) as SupervisorSpec;
        return void this.#container.then((container) => container?.reload());
      case "start":
        this.#container = this.#start(order.instanceId, order.share, link).catch((error: unknown) => {
          send(link, { type: "notStarted", message: messageOf(error) });
          return undefined;
        });
        this.#ended = this.#container
          .then((container) => (container ? this.#follow(container, link) : notStarted))
          .finally(() => send(link, { type: "cleared" }));
        return;
      case "shield":
        if (order.expectsSigterm) void this.#container.then((container) => container?.shields?.expectSigterm());
        return this.#whileRunning((main) => this.#shield(main, order.graceSeconds));
      case "signal":
        return this.#whileRunning(async (main) => {
          const isTold = (await this.#shield(main)) && (order.signal === "SIGTERM" || handles(main.pid, "SIGTERM"));
          if (!isTold && !this.#hasExited) main.signal(order.signal);
        });
      case "kill":
        return this.#whileRunning((main) => main.kill());
      case "measure":
        return void this.#usage.measure().then((usage) => send(link, { type: "measured", usage }));
      case "execute":
        // The supervisor gives up on a command for which no connection comes.
        return void this.#execute(order).catch(() => {});
    }
  }

  /** An order that comes while the container starts waits for that. */
  #whileRunning(act: (main: RunningContainer) => unknown): void {
    void this.#container.then((container) => container && !this.#hasExited && act(container.process));
  }

  /** Tells whether Slurm's SIGTERM has reached the container. */
  #shield(main: RunningContainer, graceSeconds = 0): Promise<boolean | undefined> {
    return (this.#shielded ??= Promise.resolve(main.shield?.(graceSeconds)));
  }

  async #start(instanceId: string, share: HostShare | undefined, link: Channel): Promise<RankContainer> {
    const spec = (): SupervisorSpec => this.#spec as SupervisorSpec;
    this.#ownsHostFiles = !share;
    return startRankContainer({
      rank: this.#rank,
      instanceId,
      host: share ?? (await makeHostFiles(this.#folder, spec(), this.#supervisor)),
      spec,
      event: (event) => send(link, { type: "event", event }),
    });
  }

  async #follow(container: RankContainer, link: Channel): Promise<number> {
    const { process: main, share } = container;
    send(link, { type: "started", share });
    this.#usage.include(main);
    link.forward("stdout", main.stdout);
    if (main.stderr) link.forward("stderr", main.stderr);
    const code = await main.exited;
    this.#hasExited = true;
    send(link, { type: "exited", code, termination: main.termination?.(), wasSignalled: this.#wasSignalled });
    await Promise.all([outputEnded(main), container.clear()]);
    return code;
  }

  async #execute({ id, ...request }: Extract<Order, { type: "execute" }>): Promise<void> {
    const main = (await this.#container)?.process;
    const channel = await callSupervisor(this.#supervisor, { type: "execOf", id });
    try {
      if (!main || this.#hasExited) throw new Error(`rank ${this.#rank} is not running`);
      const exec: RunningContainer["exec"] = async (argv, options) => {
        const child = await main.exec(argv, options);
        channel.send({ type: "opened" });
        return child;
      };
      const whole = { ...request, container: "", stdout: true, stderr: true };
      await serveExec(channel, whole, { process: { ...main, exec }, usage: this.#usage });
    } catch (error) {
      channel.send({ type: "error", message: messageOf(error) });
    }
    channel.receiver = { message: () => {} };
    channel.resume();
    channel.end();
  }
}

export async function runRank(folder: PodFolder): Promise<void> {
  process.exitCode = await new Rank(folder).run();
}
