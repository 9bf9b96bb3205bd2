import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onAbort } from "../../../async/abort.ts";
import { makeFolder, meaningOf } from "../../../host/files.ts";
import { logTime } from "../../../kube/api/time.ts";
import type { LogLimits } from "../../protocol/pod-folder.ts";
import { behindMarkerPath, endMarkerPath, podFolderOf } from "./log-files.ts";
import { RotatingLog } from "./rotating-log.ts";

export type LogStream = "stdout" | "stderr";

/** A longer line is split over several records, which a reader joins again. */
const maxRecordText = 16 * 1024;
/** How much output waits in memory for a disk that does not take it. */
const maxBacklogBytes = 1 << 20;
const retryMs = 500;

/** The logs that are closed and not yet all on disk. */
const unwritten = new Map<LogWriter, { podFolder: string; written: Promise<void> }>();

/** Waits for a pod's closed logs until `signal` aborts, and then gives up those that the disk has not taken. */
export async function finishLogs(podFolder: string, signal: AbortSignal): Promise<void> {
  const own = [...unwritten].filter(([, log]) => log.podFolder === podFolder);
  for (const [writer] of own) onAbort(signal, () => writer.abandon());
  await Promise.all(own.map(([, { written }]) => written));
}

function touch(path: string): boolean {
  try {
    writeFileSync(path, "");
    return true;
  } catch {
    return false;
  }
}

/** Tells followers that an instance will write no more. If that fails, they wait until the pod is removed. */
export function endLog(folder: string, instance: number): boolean {
  return touch(endMarkerPath(folder, instance));
}

/**
 * Writes the log of one instance of a container, which never waits for the disk. While that is full or away, the newest
 * output is kept in memory, and a line in the log later says how much of the older was lost.
 */
export class LogWriter {
  readonly #folder: string;
  readonly #instance: number;
  readonly #files: RotatingLog;
  readonly #losing: (cause: string) => void;
  readonly #unfinished: Record<LogStream, string> = { stdout: "", stderr: "" };
  readonly #backlog: string[] = [];
  #backlogBytes = 0;
  #lost: { lines: number; since: string } | undefined;
  /** Set while the disk does not take what there is. */
  #trouble: { cause: string; retry: NodeJS.Timeout } | undefined;
  #written: (() => void) | undefined;

  /**
   * Keeps the instance before this one, for `--previous`, and drops the older ones. `losing` is called at the first
   * lost line of each gap.
   */
  constructor(folder: string, instance: number, limits: LogLimits, losing: (cause: string) => void) {
    this.#folder = folder;
    this.#instance = instance;
    this.#losing = losing;
    makeFolder(podFolderOf(folder), folder);
    for (const name of readdirSync(folder)) if (Number.parseInt(name) !== instance - 1) rmSync(join(folder, name));
    this.#files = new RotatingLog(folder, instance, limits);
  }

  write(stream: LogStream, chunk: Buffer): void {
    const prefix = `${logTime(Date.now())} ${stream} `;
    const text = this.#unfinished[stream] + chunk.toString("latin1");
    let records = "";
    let start = 0;
    for (let newline = text.indexOf("\n"); ;) {
      if ((newline < 0 ? text.length : newline) - start > maxRecordText) {
        records += `${prefix}P ${text.slice(start, (start += maxRecordText))}\n`;
      } else if (newline >= 0) {
        // As on a kubelet, a line that ends in CR LF, as a terminal's do, loses the CR.
        records += `${prefix}F ${text.slice(start, text[newline - 1] === "\r" ? newline - 1 : newline)}\n`;
        start = newline + 1;
        newline = text.indexOf("\n", start);
      } else break;
    }
    this.#unfinished[stream] = text.slice(start);
    this.#append(records);
  }

  /** What the disk does not take now is written when it does: see `finishLogs`. */
  close(): void {
    for (const [stream, text] of Object.entries(this.#unfinished)) {
      if (text) this.#append(`${logTime(Date.now())} ${stream} P ${text}\n`);
    }
    const written = new Promise<void>((resolve) => (this.#written = resolve));
    unwritten.set(this, { podFolder: podFolderOf(this.#folder), written });
    void written.then(() => unwritten.delete(this));
    this.#flush();
  }

  /** For one that is closed. */
  abandon(): void {
    if (!this.#trouble) return;
    clearTimeout(this.#trouble.retry);
    this.#files.close();
    this.#written?.();
  }

  #append(records: string): void {
    if (!records) return;
    this.#backlog.push(records);
    this.#backlogBytes += records.length;
    if (!this.#trouble) return this.#flush();
    while (this.#backlogBytes > maxBacklogBytes && this.#backlog.length > 1) {
      const oldest = this.#take();
      if (!this.#lost) this.#losing(this.#trouble.cause);
      this.#lost ??= { lines: 0, since: oldest.slice(0, oldest.indexOf(" ")) };
      this.#lost.lines += oldest.split("\n").length - 1;
    }
  }

  #take(): string {
    const records = this.#backlog.shift() ?? "";
    this.#backlogBytes -= records.length;
    return records;
  }

  #flush(): void {
    const behind = behindMarkerPath(this.#folder, this.#instance);
    clearTimeout(this.#trouble?.retry);
    try {
      if (this.#lost) {
        const { lines, since } = this.#lost;
        this.#files.append(`${since} stderr F [farlet: ${lines} lines were lost here: ${this.#trouble?.cause}]\n`);
        this.#lost = undefined;
      }
      for (let records; (records = this.#backlog[0]) !== undefined; this.#take()) this.#files.append(records);
      if (this.#trouble) rmSync(behind, { force: true });
      if (this.#written && !endLog(this.#folder, this.#instance)) throw new Error("the log cannot be ended");
    } catch (error) {
      // An empty file needs no room on a full disk, and tells of the gap should this process not live to do so.
      if (this.#backlog.length > 0) touch(behind);
      const retry = setTimeout(() => this.#flush(), retryMs);
      this.#trouble = { cause: this.#trouble?.cause ?? meaningOf(error), retry };
      return;
    }
    this.#trouble = undefined;
    if (!this.#written) return;
    this.#files.close();
    this.#written();
  }
}
