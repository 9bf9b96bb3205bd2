/** How the provider `modules` talks to bases. docs/guides/modules.md walks through it. */

import type {
  BaseMetadata,
  BizInfo,
  BizRef,
  Heartbeat,
  InstallRequest,
  LogEntry,
  LogsRequest,
  RunEnd,
} from "../../modules/protocol/wire.ts";
import type { Logger } from "../../telemetry/log.ts";

export type { BaseMetadata, BizRef, Heartbeat, InstallRequest, LogEntry, LogsRequest };

export interface Tunnel {
  /** Is kept on a base's Node, so it must be the same after a restart. */
  readonly name: string;
  /** Every replica of farlet hears every heartbeat, as through a broker, so none need be passed on. */
  readonly broadcasts?: boolean;
  /** A throw ends farlet. Stop listening when the host's signal aborts. */
  start(host: TunnelHost): TunnelSender | Promise<TunnelSender>;
}

export interface TunnelHost {
  readonly env: string;
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** `source` is where the heartbeat came from, if that is known. Throws if the base is refused. */
  heartbeat(this: void, heartbeat: Heartbeat, source?: string): void;
  /** Takes what a base has said, unless `send` returns it. */
  report(this: void, identity: string, report: BaseReport): void;
  /** The modules that a base should start with. */
  baseline(this: void, base: BaseMetadata): Promise<InstallRequest[]>;
}

export interface BaseAddress extends Heartbeat {
  source?: string;
}

export interface TunnelSender {
  /** Resolves with the answer, or with nothing once the command is on its way. A lost command is sent again. */
  send(base: BaseAddress, command: BaseCommand, signal: AbortSignal): Promise<BaseReport | undefined>;
  /** While this is false, as when a broker is away, a silent base is not given up for dead. */
  isConnected?(): boolean;
  logs?(base: BaseAddress, request: LogsRequest, signal: AbortSignal): AsyncIterable<LogEntry>;
}

export type BaseCommand =
  | { name: "health" | "queryAllBiz"; body: Record<string, never> }
  | { name: "installBiz"; body: InstallRequest }
  | { name: "uninstallBiz"; body: BizRef };

/** Times are in milliseconds by the base's clock, and are compared only with each other. */
export type BaseReport =
  | { kind: "health"; activated: boolean; capacity?: Record<string, string>; allocatable?: Record<string, string> }
  | { kind: "list"; modules: ModuleState[]; time?: number }
  /** The base has been through its baseline. */
  | { kind: "baseline" }
  | OperationReport;

export interface OperationReport {
  kind: "installBiz" | "uninstallBiz";
  /** As in the command. */
  module: BizRef;
  /** `already` means that the wanted state held before, and `conflict` that another command is under way. */
  outcome: "done" | "already" | "conflict" | "failed";
  message: string;
  /** What an install made, as its manifest names it. */
  installed?: ModuleState;
  /** How the run ended that a failed install began. */
  end?: RunEnd;
  /** All that the base said of a failure, with its stack. */
  answer?: string;
  time?: number;
}

export interface ModuleState extends BizRef, Pick<BizInfo, "started" | "ready" | "lastEnd" | "events"> {
  /** In upper case, such as `ACTIVATED`. */
  state: string;
  changeTime?: number;
  reason?: string;
  message?: string;
  restartCount?: number;
}
