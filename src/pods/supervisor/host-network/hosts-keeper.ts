import { appendFileSync, closeSync, fstatSync, openSync, readFileSync, statSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { onAbort } from "../../../async/abort.ts";
import { errorCode } from "../../../data/errors.ts";
import { meaningOf, readVersioned, refreshFolder } from "../../../host/files.ts";
import { mostNameRecords, type NamesFile } from "../../protocol/host-network.ts";
import type { PodState } from "../pod-state.ts";
import { etcFile } from "../runtimes/apptainer/pod-files.ts";
import { nextEdits } from "./hosts-edits.ts";
import { hostsLines } from "./hosts-lines.ts";

/** No file system that hosts share tells of changes. */
const lookEveryMs = 1000;
/** How long a reader may pause in the middle of a line. */
const quietMs = 60_000;
const largestFileBytes = 16 * 2 ** 20;
/** A pass takes a few steps, unless a container keeps rewriting the file. */
const mostSteps = 16;

/** Changes with the file. Opening it makes an NFS client ask. */
function stampOf(path: string): string {
  try {
    const fd = openSync(path, "r");
    try {
      const { ino, size, mtimeMs } = fstatSync(fd);
      return `${ino} ${size} ${mtimeMs}`;
    } finally {
      closeSync(fd);
    }
  } catch (error) {
    if (errorCode(error) === "ENOENT") return "";
    throw error;
  }
}

/** `turnedOff` has the times at which lines were, by their place. */
function bringInStep(path: string, lines: string[], turnedOff: Map<number, number>): void {
  const isQuiet = (at: number): boolean => performance.now() - (turnedOff.get(at) ?? 0) > quietMs;
  for (let step = 0; step < mostSteps; step++) {
    if (statSync(path).size > largestFileBytes) throw new Error("the file has grown beyond 16 MiB");
    const edits = nextEdits(readFileSync(path, "latin1"), lines, isQuiet);
    if (edits.length === 0) return;
    const fd = openSync(path, "r+");
    try {
      for (const { at, text } of edits) {
        if (at === undefined) appendFileSync(path, text);
        else writeSync(fd, text, at);
        if (at !== undefined && text === "#") turnedOff.set(at, performance.now());
      }
    } finally {
      closeSync(fd);
    }
  }
  throw new Error("a container keeps rewriting the file");
}

/** Keeps the cluster's names, and these further lines, in the pod's /etc/hosts. The first pass is over when it returns. */
export function keepHostsFile(pod: PodState, further: string[] = []): void {
  const { etc: { hosts } = {}, clusterNames, workload } = pod.spec;
  if (hosts === undefined || (!clusterNames && further.length === 0)) return;
  const turnedOff = new Map<number, number>();
  const told = new Set<string>();
  const warn = (reason: string, message: string): void => {
    if (!told.has(message)) pod.event({ type: "Warning", reason, message });
    told.add(message);
  };
  let [lines, namesStamp, hostsStamp, path] = [further, "", "", ""];

  function readNames(): void {
    const { file, scope } = pod.spec.clusterNames ?? {};
    if (!file || !scope) return;
    refreshFolder(dirname(file));
    const stamp = stampOf(file);
    const names = stamp === namesStamp ? undefined : readVersioned<NamesFile>(file, 1);
    if (!names) return;
    const fixed = [hosts, ...further].join("\n");
    lines = [...further, ...hostsLines(names.records, { namespace: workload.namespace, scope }, fixed)];
    [namesStamp, hostsStamp] = [stamp, ""];
    if (names.omitted > 0 && scope === "all")
      warn("TooManyNames", `/etc/hosts has the names of only ${mostNameRecords} of the Services and endpoints.`);
  }

  function writeNames(): void {
    path ||= etcFile(pod.folder, "hosts", hosts ?? "");
    // Taken first, so that a container's write during the pass leads to another.
    const stamp = stampOf(path);
    if (stamp !== hostsStamp) bringInStep(path, lines, turnedOff);
    hostsStamp = stamp;
  }

  function pass(): void {
    for (const step of [readNames, writeNames]) {
      try {
        step();
      } catch (error) {
        warn("ClusterNamesMissing", `The names in /etc/hosts cannot be kept current: ${meaningOf(error)}`);
      }
    }
  }
  pass();
  const passing = setInterval(pass, lookEveryMs).unref();
  onAbort(pod.left, () => clearInterval(passing));
}
