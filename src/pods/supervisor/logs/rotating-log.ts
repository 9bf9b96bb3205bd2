import { closeSync, fstatSync, ftruncateSync, openSync, rmSync, writeFileSync } from "node:fs";
import { ignoringErrors } from "../../../data/errors.ts";
import type { LogLimits } from "../../protocol/pod-folder.ts";
import { segmentPath } from "./log-files.ts";

/** The rotating files of one instance of a container. A write that throws has left nothing of itself. */
export class RotatingLog {
  readonly #folder: string;
  readonly #instance: number;
  readonly #limits: LogLimits;
  #fd: number | undefined;
  #segment = 0;
  #size = 0;

  constructor(folder: string, instance: number, limits: LogLimits) {
    this.#folder = folder;
    this.#instance = instance;
    this.#limits = limits;
    this.#fd = this.#open(0);
  }

  append(records: string): void {
    if (this.#size >= this.#limits.maxFileBytes) this.#rotate();
    const fd = this.#fd ?? this.#reopen();
    try {
      writeFileSync(fd, records, "latin1");
      this.#size += records.length;
    } catch (error) {
      try {
        ftruncateSync(fd, this.#size);
      } catch {
        // A stale descriptor never works again. The next one drops the torn record.
        this.close();
      }
      throw error;
    }
  }

  close(): void {
    const fd = this.#fd;
    this.#fd = undefined;
    // If this fails, it is closed all the same.
    if (fd !== undefined) ignoringErrors(() => closeSync(fd));
  }

  #open(segment: number): number {
    return openSync(segmentPath(this.#folder, this.#instance, segment), "a", 0o600);
  }

  #reopen(): number {
    const fd = (this.#fd = this.#open(this.#segment));
    this.#size = Math.min(this.#size, fstatSync(fd).size);
    ftruncateSync(fd, this.#size);
    return fd;
  }

  /** While no new file can be made, as under an absent mount, the open one may grow to what all of them could hold. */
  #rotate(): void {
    const { maxFileBytes, maxFiles } = this.#limits;
    let next: number;
    try {
      next = this.#open(this.#segment + 1);
    } catch (error) {
      if (this.#size < maxFileBytes * maxFiles) return;
      throw error;
    }
    this.close();
    this.#fd = next;
    this.#size = 0;
    this.#segment++;
    rmSync(segmentPath(this.#folder, this.#instance, this.#segment - maxFiles), { force: true });
  }
}
