import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import type { Usage } from "../../../sdk/provider.ts";
import type { Channel } from "../../protocol/channel.ts";
import { receiverOf, send, type Order, type Report } from "./link.ts";
import { wholeLinesTo } from "./whole-lines.ts";

/** A rank as its supervisor knows it. */
export class JoinedRank {
  readonly number: number;
  readonly host: string;
  readonly link: Channel;
  /** Its link has closed, and all its output has been passed on. */
  readonly gone: Promise<unknown>;
  /** One that is `over` may never have run. One that is `lost` went without a word, and may have left files. */
  state: "waiting" | "starting" | "running" | "exited" | "over" | "lost" = "waiting";
  usage: Usage | undefined;

  constructor(
    { rank, host }: { rank: number; host: string },
    link: Channel,
    output: Record<"stdout" | "stderr", Writable>,
    hear: (report: Report) => void,
  ) {
    this.number = rank;
    this.host = host;
    this.link = link;
    const lines = { stdout: wholeLinesTo(output.stdout), stderr: wholeLinesTo(output.stderr) };
    link.receiver = { ...receiverOf(hear), sink: (kind) => (kind === "stdin" ? undefined : lines[kind]) };
    this.gone = link.closed.then(() => Promise.all(Object.values(lines).map((one) => finished(one.end()))));
  }

  /** Its container runs, or is about to. */
  get isLive(): boolean {
    return this.state === "starting" || this.state === "running";
  }

  get name(): string {
    return `Rank ${this.number} on ${this.host}`;
  }

  order(order: Order): void {
    send(this.link, order);
  }

  /** As data, which may be larger than a message. */
  sendSpec(spec: Buffer): void {
    this.link.write("stdin", spec);
    this.order({ type: "spec" });
  }
}
