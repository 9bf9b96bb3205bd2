import type { Duplex } from "node:stream";
import { withDeadline } from "../../async/time.ts";
import { allContainerStatuses } from "../../kube/api/pods.ts";
import type { Pod } from "../../kube/api/types.ts";
import type { LogOptions, NodeUsage, PodStreams, Streams, Usage } from "../../sdk/provider.ts";
import { Channel, type Request } from "../protocol/channel.ts";
import { formatVersion } from "../protocol/pod-folder.ts";

export function logInstance(pod: Pod, container: string, { previous }: LogOptions): number {
  const { restartCount = 0 } = allContainerStatuses(pod).find(({ name }) => name === container) ?? {};
  return previous ? restartCount - 1 : restartCount;
}

/** Carries an exec or attach over a connection to the supervisor, and resolves with its exit code. */
async function relayStreams(
  socket: Duplex,
  target: { type: "exec"; container: string; command: string[] } | { type: "attach"; container: string },
  { stdin, stdout, stderr, terminal, signal }: Streams,
): Promise<number> {
  let outcome: number | Error | undefined;
  const channel = new Channel(socket, {
    sink: (kind) => (kind === "stderr" ? stderr : stdout),
    message(message): void {
      if (message.type === "exit") outcome = message.code;
      if (message.type === "error") outcome = new Error(message.message);
      if (outcome !== undefined) channel.destroy();
    },
  });
  channel.endWith(signal);

  const request: Request = { ...target, stdin: !!stdin, stdout: !!stdout, stderr: !!stderr, tty: !!terminal };
  channel.send({ ...request, version: formatVersion });
  if (stdin)
    channel.forward(
      "stdin",
      stdin.once("end", () => channel.send({ type: "stdinEnd" })),
    );
  void (async (): Promise<void> => {
    for await (const size of terminal ?? []) if (!channel.isCongested) channel.send({ type: "resize", size });
  })().catch(() => channel.destroy());

  await channel.closed;
  if (typeof outcome === "number") return outcome;
  throw outcome ?? new Error("the connection to the pod's supervisor was lost");
}

/** What the pod's running containers use, by name. */
async function readUsage(socket: Duplex, signal: AbortSignal): Promise<Record<string, Usage>> {
  let usage: Record<string, Usage> = {};
  const channel = new Channel(socket, {
    message(message): void {
      if (message.type === "usage") usage = message.containers;
    },
  });
  channel.endWith(signal);
  channel.send({ type: "stats", version: formatVersion });
  await channel.closed;
  return usage;
}

/** One supervisor that does not answer costs only its own pod's figures. */
const usageDeadlineMs = 5000;
const parallelMeasurements = 64;

/** What goes over the channel, given a way to connect to a pod's supervisor. */
export function channelStreams(
  connect: (pod: Pod, signal: AbortSignal) => Promise<Duplex>,
): Required<Pick<PodStreams, "exec" | "attach" | "stats">> {
  return {
    async exec(pod, container, command, streams): Promise<number> {
      return relayStreams(await connect(pod, streams.signal), { type: "exec", container, command }, streams);
    },
    async attach(pod, container, streams): Promise<void> {
      await relayStreams(await connect(pod, streams.signal), { type: "attach", container }, streams);
    },
    async stats(_node, pods, signal): Promise<NodeUsage> {
      const usage: NodeUsage = { pods: {} };
      const endAt = performance.now() + usageDeadlineMs;
      const measure = async (pod: Pod): Promise<void> => {
        usage.pods[pod.metadata.uid] = await withDeadline(endAt - performance.now(), signal, async (deadline) =>
          readUsage(await connect(pod, deadline), deadline),
        );
      };
      const line = pods.values();
      const measureInTurn = async (): Promise<void> => {
        for (const pod of line) if (performance.now() < endAt) await measure(pod).catch(() => {});
      };
      await Promise.all(Array.from({ length: parallelMeasurements }, measureInTurn));
      return usage;
    },
  };
}
