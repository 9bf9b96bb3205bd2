import { buffer } from "node:stream/consumers";
import type { ContainerStateTerminated } from "../../kube/types.ts";
import { readLog } from "../logs/log-reader.ts";
import type { ContainerSpec } from "../protocol/pod-folder.ts";
import type { LastWords } from "../runtimes/runtime.ts";
import type { PodState } from "./pod-state.ts";

const fallbackLines = 80;
const fallbackBytes = 2048;
/** Shared out among a pod's containers. */
const podMessageBytes = 12 * 1024;

/** The reason and message of a container's end, within the kubelet's limits. */
export async function explainEnd(
  pod: PodState,
  { container, number, exitCode }: { container: ContainerSpec; number: number; exitCode: number },
  { message, outOfMemory }: LastWords = { message: "", outOfMemory: false },
): Promise<Pick<ContainerStateTerminated, "reason" | "message">> {
  let text: Buffer = Buffer.from(message);
  if (!message && exitCode !== 0 && container.terminationMessagePolicy === "FallbackToLogsOnError") {
    const options = {
      tailLines: fallbackLines,
      follow: false,
      timestamps: false,
      since: undefined,
      signal: new AbortController().signal,
    };
    const log = await buffer(readLog(pod.folder.logs(container.name), number, options)).catch(() => text);
    text = log.subarray(-fallbackBytes);
  }
  return {
    reason: outOfMemory && exitCode !== 0 ? "OOMKilled" : undefined,
    message: text.toString("utf8", 0, Math.floor(podMessageBytes / pod.spec.containers.length)) || undefined,
  };
}
