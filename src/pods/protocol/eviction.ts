import { existsSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ignoringErrors } from "../../data/errors.ts";
import type { Cause } from "../../sdk/provider.ts";

export interface Eviction {
  message: string;
  /** The pod went beyond a limit of its own, or its node ran short. */
  cause: "limit" | "pressure";
}

export interface StorageLimit {
  bytes: number;
  /** As the pod has it, for messages. */
  text: string;
}

export interface StorageLimits {
  volumes: (StorageLimit & { name: string })[];
  containers: (StorageLimit & { name: string })[];
  pod?: StorageLimit;
}

/** The kubelet gives a pod no more, whatever its own grace period. */
export const evictionGraceSeconds = 1;

export function failureOf({ message }: Eviction): Cause {
  return { reason: "Evicted", message };
}

/** A pod that broke its own limit was not disrupted, so a Job counts that as a failure. */
export function disruptionOf({ cause, message }: Eviction): Cause | undefined {
  return cause === "pressure" ? { reason: "TerminationByKubelet", message } : undefined;
}

/** An empty file in the pod's folder, whose renaming takes neither a block nor an inode. */
const spareMark = "not-evicted";

export function reserveEvictionMark(folder: string): void {
  // If this fails, `markEvicted` tries to make one.
  ignoringErrors(() => writeFileSync(join(folder, spareMark), ""));
}

/** Records an eviction also on a full disk, as far as it can, where `status.json` has to wait. */
export function markEvicted(folder: string, { cause }: Eviction): void {
  const mark = join(folder, `evicted-${cause}`);
  try {
    if (!existsSync(join(folder, spareMark))) writeFileSync(mark, "");
    else renameSync(join(folder, spareMark), mark);
  } catch {
    // The eviction goes ahead, since only it can make room for the record.
  }
}

export function markedEviction(folder: string): Eviction | undefined {
  const messages = {
    limit: "The pod exceeded a limit on its local storage. ",
    pressure: "The node was low on resources. ",
  };
  const cause = (["limit", "pressure"] as const).find((one) => existsSync(join(folder, `evicted-${one}`)));
  return cause && { cause, message: messages[cause] };
}
