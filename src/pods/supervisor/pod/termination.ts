import type { ContainerStateTerminated } from "../../../kube/api/types.ts";
import type { LogStream } from "../logs/log-writer.ts";
import type { PodState } from "../pod-state.ts";
import type { Termination } from "../runtime.ts";
import type { Attachment } from "./container-run.ts";

const fallbackLines = 80;
const fallbackBytes = 2048;
/** Shared out among a pod's containers. */
const podMessageBytes = 12 * 1024;

/** The end of a container's output, for `FallbackToLogsOnError`. The log's own disk may be full or away. */
export class OutputTail implements Attachment {
  #bytes = Buffer.alloc(0);

  output(_stream: LogStream, chunk: Buffer): void {
    this.#bytes = Buffer.concat([this.#bytes, chunk.subarray(-fallbackBytes)]).subarray(-fallbackBytes);
  }

  get text(): string {
    const lines = this.#bytes
      .toString()
      .replaceAll("\r\n", "\n")
      .split(/(?<=\n)/);
    return lines.slice(-fallbackLines).join("");
  }
}

/** The reason and message of a container's end, within the kubelet's limits. */
export function explainEnd(
  pod: PodState,
  { exitCode, tail }: { exitCode: number; tail: OutputTail },
  { message, outOfMemory }: Termination = { message: "", outOfMemory: false },
): Pick<ContainerStateTerminated, "reason" | "message"> {
  const text = Buffer.from(message || (exitCode === 0 ? "" : tail.text));
  return {
    reason: outOfMemory && exitCode !== 0 ? "OOMKilled" : undefined,
    message: text.toString("utf8", 0, Math.floor(podMessageBytes / pod.spec.containers.length)) || undefined,
  };
}
