import { existsSync, watch } from "node:fs";
import { open, type FileHandle } from "node:fs/promises";
import { errorCode, ignoringErrors } from "../../../data/errors.ts";
import { logTime } from "../../../kube/api/time.ts";
import type { LogOptions } from "../../../sdk/provider.ts";
import { listLog, podFolderOf, segmentPath, tagOffset, textOffset, timeLength } from "./log-files.ts";

interface Position {
  segment: number;
  offset: number;
}

/** `over` aborts when no supervisor is left to write, or to mark the end. */
type ReadOptions = Omit<LogOptions, "previous"> & { over?: AbortSignal };

const blockBytes = 256 * 1024;
/** Where the file system gives no notice of changes, a follower looks this often. */
const pollMs = 250;
const missingEnd = "[farlet: the disk did not take the lines that follow here]\n";

/** Throws if the folder is missing, away or stale. An empty log would say that the container wrote nothing. */
export function requireLog(folder: string): void {
  if (existsSync(folder)) return;
  throw new Error(
    existsSync(podFolderOf(folder))
      ? "the container has no log: it never ran, or its log was removed to free the disk"
      : `the pod's folder ${podFolderOf(folder)} is not there: is its file system mounted?`,
  );
}

/** Undefined for a segment that was rotated away. */
async function openSegment(folder: string, instance: number, segment: number): Promise<FileHandle | undefined> {
  try {
    return await open(segmentPath(folder, instance, segment));
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Where the last `count` records begin. */
async function tailPosition(folder: string, instance: number, segments: number[], count: number): Promise<Position> {
  const block = Buffer.allocUnsafe(blockBytes);
  let newlines = 0;
  for (const segment of segments.toReversed()) {
    const file = await openSegment(folder, instance, segment);
    if (!file) break;
    try {
      let end = (await file.stat()).size;
      if (end === 0 && count === 0) return { segment, offset: 0 };
      while (end > 0) {
        const start = Math.max(0, end - blockBytes);
        const { bytesRead } = await file.read(block, 0, end - start, start);
        for (let at = bytesRead; at > 0 && (at = block.lastIndexOf(10, at - 1)) >= 0;) {
          if (newlines++ === count) return { segment, offset: start + at + 1 };
        }
        end = start;
      }
    } finally {
      await file.close();
    }
  }
  return { segment: segments[0] ?? 0, offset: 0 };
}

/** Turns records, split anywhere, back into the container's output. */
function decoder({ since, timestamps }: ReadOptions): (text: string) => string {
  const earliest = since && logTime(since.getTime());
  let unfinished = "";
  let atLineStart = true;
  return (chunk) => {
    const text = unfinished + chunk;
    let output = "";
    let start = 0;
    for (let end: number; (end = text.indexOf("\n", start)) >= 0; start = end + 1) {
      if (end - start < textOffset || (earliest && text.slice(start, start + timeLength) < earliest)) continue;
      if (timestamps && atLineStart) output += text.slice(start, start + timeLength + 1);
      atLineStart = text[start + tagOffset] === "F";
      output += text.slice(start + textOffset, atLineStart ? end + 1 : end);
    }
    unfinished = text.slice(start);
    return output;
  };
}

/** Wakes a follower when the folder changes. A change between two waits ends the second at once. */
function folderChanges(folder: string, signal: AbortSignal): { next(): Promise<void>; close(): void } {
  let changed = false;
  let wake: (() => void) | undefined;
  const notice = (): void => {
    changed = true;
    wake?.();
  };
  // Out of inotify watches, polling remains.
  const watcher = ignoringErrors(() => watch(folder, notice).on("error", notice));
  const poll = setInterval(notice, pollMs);
  signal.addEventListener("abort", notice);
  return {
    async next(): Promise<void> {
      if (!changed) await new Promise<void>((resolve) => (wake = resolve));
      changed = false;
    },
    close(): void {
      watcher?.close();
      clearInterval(poll);
      signal.removeEventListener("abort", notice);
    },
  };
}

/** The output of one instance of a container, over all the files that rotation has left of it. */
export async function* readLog(folder: string, instance: number, options: ReadOptions): AsyncGenerator<Buffer> {
  const { follow, tailLines, signal } = options;
  requireLog(folder);
  const { segments } = listLog(folder, instance);
  const lastAtStart = segments.at(-1) ?? 0;
  let position: Position | undefined =
    tailLines === undefined
      ? { segment: segments[0] ?? 0, offset: 0 }
      : await tailPosition(folder, instance, segments, tailLines);
  const decode = decoder(options);
  const block = Buffer.allocUnsafe(blockBytes);
  const changes = follow ? folderChanges(folder, signal) : undefined;
  let file: FileHandle | undefined;
  try {
    while (position && !signal.aborted) {
      // The listing comes first: what it says is complete has been written in full by the time that it is read.
      const isOver = options.over?.aborted;
      const listing = listLog(folder, instance);
      file ??= await openSegment(folder, instance, position.segment);
      while (file && !signal.aborted) {
        const { bytesRead } = await file.read(block, 0, blockBytes, position.offset);
        if (bytesRead === 0) break;
        position.offset += bytesRead;
        const output = decode(block.toString("latin1", 0, bytesRead));
        if (output) yield Buffer.from(output, "latin1");
      }
      const current: number = position.segment;
      const next = listing.segments.find((segment) => segment > current);
      if (next !== undefined && (follow || next <= lastAtStart)) {
        await file?.close();
        file = undefined;
        position = { segment: next, offset: 0 };
        continue;
      }
      // A file that is open and no longer listed has either been removed, or lies on a mount that is away.
      const isAway = listing.segments.length === 0 && file !== undefined && (await file.stat()).nlink > 0;
      if (changes && (isAway || !listing.ended) && !isOver) await changes.next();
      else {
        if (listing.behind) yield Buffer.from(missingEnd);
        position = undefined;
      }
    }
  } finally {
    changes?.close();
    await file?.close();
  }
}
