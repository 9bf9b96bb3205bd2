/** Reads what bases say, of any release and over either tunnel. What cannot be read gives undefined. */

import { isQuantity } from "../../exports/kube.ts";
import type { BizEvent, RunEnd } from "../../exports/modules.ts";
import type { BaseMetadata, BaseReport, BizRef, Heartbeat, ModuleState, OperationReport } from "../../exports/sdk.ts";

type Fields = Record<string, unknown>;

const maxTextLength = 2000;
const maxAnswerLength = 128 * 1024;
const maxModules = 1000;
const maxEvents = 10;

export function fields(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : {};
}

function text(value: unknown): string {
  return typeof value === "string" ? value.slice(0, maxTextLength) : "";
}

/** A Java stack trace names its root cause last, after more frames than a message can hold. It comes first here. */
function cause(value: unknown): string {
  if (typeof value !== "string") return "";
  const headings = value.replaceAll(/\r?\n\t.*/g, "").split(/\r?\nCaused by: /);
  return text(
    headings
      .toReversed()
      .map((heading) => heading.trim())
      .join("\nWrapped in: "),
  );
}

function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** A time or a count. Anything later than the year 9999 is neither. */
export function count(value: unknown): number | undefined {
  return typeof value === "number" && value >= 0 && value < 2.5e14 ? Math.floor(value) : undefined;
}

export function readMetadata(value: unknown, identity = ""): BaseMetadata {
  const { identity: own, name, version, clusterName } = fields(value);
  return { identity: identity || text(own), name: text(name), version: text(version), clusterName: text(clusterName) };
}

/** `identity` is the one that the tunnel knows the sender by. */
export function readHeartbeat(value: unknown, identity = ""): Heartbeat | undefined {
  const beat = fields(value);
  // Before runtime 1.3.3 a heartbeat had these in other places.
  const network = beat.baseMetadata ? beat : fields(beat.networkInfo);
  const baseMetadata = readMetadata(beat.baseMetadata ?? beat.masterBizInfo, identity || text(beat.baseID));
  const port = count(network.port ?? network.arkletPort) ?? 0;
  if (baseMetadata.identity === "" || text(beat.state) === "" || port > 65_535) return undefined;
  return {
    baseMetadata,
    localIP: text(network.localIP),
    localHostName: text(network.localHostName),
    port,
    state: text(beat.state).toLowerCase(),
    runtime: beat.runtime === "nodejs" ? "nodejs" : undefined,
    startId: text(beat.startId) || undefined,
    tls: beat.tls === true || undefined,
  };
}

function readEnd(value: unknown): RunEnd | undefined {
  const { exitCode, reason, message, startedAt, finishedAt } = fields(value);
  if (typeof exitCode !== "number") return undefined;
  return {
    exitCode: exitCode & 255,
    reason: reason === "OOMKilled" ? reason : "Error",
    message: text(message),
    startedAt: count(startedAt),
    finishedAt: count(finishedAt),
  };
}

function readEvent(value: unknown): BizEvent {
  const { time, type, reason, message } = fields(value);
  return {
    time: count(time) ?? 0,
    type: type === "Normal" ? type : "Warning",
    reason: text(reason).slice(0, 128),
    message: text(message),
  };
}

function readModule(value: unknown): ModuleState | undefined {
  const entry = fields(value);
  const [bizName, bizVersion] = [text(entry.bizName ?? entry.name), text(entry.bizVersion ?? entry.version)];
  if (bizName === "") return undefined;
  const record = [...list(entry.bizStateRecords), entry.latestStateRecord]
    .map(fields)
    .reduce((newest, next) => ((count(next.changeTime) ?? -1) >= (count(newest.changeTime) ?? 0) ? next : newest), {});
  return {
    bizName,
    bizVersion,
    state: text(entry.bizState ?? entry.state).toUpperCase(),
    changeTime: count(record.changeTime),
    reason: text(record.reason),
    message: cause(record.message),
    restartCount: count(entry.restartCount),
    started: entry.started !== false,
    ready: entry.ready !== false,
    lastEnd: readEnd(entry.lastEnd),
    events: list(entry.events).slice(-maxEvents).map(readEvent),
  };
}

/** Takes a bare list, or a result whose data is one. */
export function readList(value: unknown, time?: number): BaseReport | undefined {
  const entries = Array.isArray(value) ? value : fields(value).code === "SUCCESS" && fields(value).data;
  return Array.isArray(entries) && entries.length <= maxModules
    ? { kind: "list", modules: entries.flatMap((entry) => readModule(entry) ?? []), time }
    : undefined;
}

export function readHealth(value: unknown): BaseReport | undefined {
  const { code, data } = fields(value);
  const { masterBizInfo, jvm, capacity } = fields(fields(data).healthData);
  const state = text(fields(masterBizInfo).bizState).toUpperCase();
  if (code !== "SUCCESS" || state === "") return undefined;
  const report = { kind: "health", activated: state === "ACTIVATED" } as const;
  const [cpu, memory] = [text(fields(capacity).cpu), text(fields(capacity).memory)];
  if (isQuantity(cpu) && isQuantity(memory)) return { ...report, capacity: { cpu, memory } };
  // A JVM with no limit on its metaspace says -1.
  const [most = 0, committed = 0] = ["max", "committed"].map((kind) => count(fields(jvm)[`java ${kind} metaspace`]));
  const kibibytes = (bytes: number): Record<string, string> => ({
    memory: `${Math.floor(Math.max(0, bytes) / 1024)}Ki`,
  });
  return { ...report, capacity: kibibytes(most), allocatable: kibibytes(most - committed) };
}

export function readOperation(
  kind: OperationReport["kind"],
  module: BizRef,
  result: unknown,
  time?: number,
): OperationReport {
  const { code, message, errorStackTrace, data } = fields(result);
  const { code: detail, message: explanation, bizInfos, end } = fields(data);
  // Beside a trace, the message only repeats its outermost exception.
  const trace = [errorStackTrace, explanation].find((one) => typeof one === "string" && one.includes("\n\tat "));
  const parts = trace ? [trace] : [message, explanation, errorStackTrace];
  const words = [...new Set(parts.map(cause).filter(Boolean))].join(": ");
  const report = { kind, module, message: text(words) || "the base gave no reason", time };
  if (detail === (kind === "installBiz" ? "REPEAT_BIZ" : "NOT_FOUND_BIZ")) return { ...report, outcome: "already" };
  if (code === "SUCCESS" && (detail ?? code) === code)
    return { ...report, outcome: "done", installed: readModule(list(bizInfos)[0]) };
  if (!data && /conflict/i.test(text(message))) return { ...report, outcome: "conflict" };
  const isOut = words.startsWith("java.lang.OutOfMemoryError");
  const ran = isOut ? { exitCode: 137, reason: "OOMKilled", message: words } : end;
  const whole = [...new Set(parts.filter((part) => typeof part === "string" && part))].join("\n");
  return { ...report, outcome: "failed", end: readEnd(ran), answer: whole.slice(-maxAnswerLength) };
}

/** The message on `base/bizOperation`. */
export function readOperationReply(value: unknown, time?: number): OperationReport | undefined {
  const { command, bizName, bizVersion, response } = fields(value);
  if ((command !== "installBiz" && command !== "uninstallBiz") || !response) return undefined;
  return readOperation(command, { bizName: text(bizName), bizVersion: text(bizVersion) }, response, time);
}
