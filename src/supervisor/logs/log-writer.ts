import { closeSync, ftruncateSync, mkdirSync, openSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { logTime } from "../../kube/time.ts";
import type { LogLimits } from "../protocol/pod-folder.ts";
import { endMarkerPath, segmentPath } from "./log-files.ts";

export type LogStream = "stdout" | "stderr";

/** A longer line is split over several records, which a reader joins again. */
const maxRecordText = 16 * 1024;

/** Tells followers that an instance will write no more. */
export function endLog(folder: string, instance: number): void {
  try {
    writeFileSync(endMarkerPath(folder, instance), "");
  } catch {
    // Followers then wait until the pod is removed.
  }
}

/** Writes the log of one instance of a container. While the disk is full, output is dropped and the container runs on. */
export class LogWriter {
  readonly #folder: string;
  readonly #instance: number;
  readonly #limits: LogLimits;
  readonly #unfinished: Record<LogStream, string> = { stdout: "", stderr: "" };
  #fd: number;
  #segment = 0;
  #size = 0;

  /** Keeps the instance before this one, for `--previous`, and drops the older ones. */
  constructor(folder: string, instance: number, limits: LogLimits) {
    this.#folder = folder;
    this.#instance = instance;
    this.#limits = limits;
    mkdirSync(folder, { recursive: true });
    for (const name of readdirSync(folder)) if (Number.parseInt(name) !== instance - 1) rmSync(join(folder, name));
    this.#fd = openSync(segmentPath(folder, instance, 0), "a", 0o600);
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

  close(): void {
    for (const [stream, text] of Object.entries(this.#unfinished)) {
      if (text) this.#append(`${logTime(Date.now())} ${stream} P ${text}\n`);
    }
    closeSync(this.#fd);
    endLog(this.#folder, this.#instance);
  }

  #append(records: string): void {
    if (!records) return;
    try {
      if (this.#size >= this.#limits.maxFileBytes) this.#rotate();
      writeFileSync(this.#fd, records, "latin1");
      this.#size += records.length;
    } catch {
      this.#dropTornRecord();
    }
  }

  #dropTornRecord(): void {
    try {
      ftruncateSync(this.#fd, this.#size);
    } catch {
      // The reader skips what is no record.
    }
  }

  #rotate(): void {
    const next = openSync(segmentPath(this.#folder, this.#instance, this.#segment + 1), "a", 0o600);
    closeSync(this.#fd);
    this.#fd = next;
    this.#size = 0;
    this.#segment++;
    rmSync(segmentPath(this.#folder, this.#instance, this.#segment - this.#limits.maxFiles), { force: true });
  }
}
