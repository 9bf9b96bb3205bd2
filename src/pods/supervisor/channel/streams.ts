import { pipeline } from "node:stream/promises";
import type { Channel, LogRequest, Receiver, StreamRequest } from "../../protocol/channel.ts";
import type { PodFolder } from "../../protocol/pod-folder.ts";
import { tunnel } from "../../protocol/tunnel.ts";
import { readLog, requireLog } from "../logs/log-reader.ts";
import type { Attachment, ContainerRun } from "../pod/container-run.ts";
import type { Child, Sandbox } from "../runtime.ts";
import { outputEnded } from "../runtimes/output.ts";

const pingEveryMs = 5000;

function inputTo(child: Child, onInputEnd: () => void): Receiver {
  return {
    sink: () => child.stdin,
    message(message): void {
      if (message.type === "stdinEnd") onInputEnd();
      if (message.type === "resize") child.resize?.(message.size);
    },
  };
}

/** Runs a command in the container. A caller that goes away takes the command along. */
export async function serveExec(
  channel: Channel,
  request: StreamRequest & { command: string[] },
  run: Pick<ContainerRun, "process" | "usage">,
): Promise<void> {
  channel.pause();
  const child = await run.process.exec(request.command, request);
  run.usage.include(child);
  channel.receiver = inputTo(child, () => child.stdin?.end());
  channel.resume();
  for (const stream of ["stdout", "stderr"] as const) {
    const source = child[stream];
    if (source && request[stream]) channel.forward(stream, source);
    else source?.resume();
  }
  // While input waits for the command to read it, only a write can show that the caller has gone.
  const ping = setInterval(() => channel.isCongested || channel.send({ type: "ping" }), pingEveryMs);
  const abandoned = await Promise.race([
    child.exited.then(() => false),
    channel.closed.then(() => true),
    run.process.exited.then(() => true),
  ]);
  clearInterval(ping);
  if (abandoned) child.kill();
  const code = await child.exited;
  await outputEnded(child);
  channel.send({ type: "exit", code });
}

/** Joins the container's own streams. A slow caller slows the container, as on a kubelet. */
export async function serveAttach(channel: Channel, request: StreamRequest, run: ContainerRun): Promise<void> {
  const { process, container } = run;
  const closeInput = (): void => {
    if (request.stdin && container.stdinOnce) process.stdin?.end();
  };
  const detached = new Promise<void>((resolve) => {
    // Input that stays open for the next caller gives the container no reason to end, so this caller is done.
    channel.receiver = inputTo(process, container.stdinOnce ? closeInput : resolve);
  });
  const attachment: Attachment = {
    output(stream, chunk): void {
      if (!request[stream] || channel.write(stream, chunk) || run.hasExited) return;
      process[stream]?.pause();
      channel.drained(() => process[stream]?.resume());
    },
  };
  run.attachments.add(attachment);
  await Promise.race([detached, channel.closed, run.outputEnded]);
  run.attachments.delete(attachment);
  closeInput();
  channel.send({ type: "exit", code: 0 });
}

function whileOpen(channel: Channel): AbortSignal {
  const controller = new AbortController();
  void channel.closed.then(() => controller.abort());
  return controller.signal;
}

export async function servePortForward(channel: Channel, port: number, { network }: Sandbox): Promise<void> {
  const abandoned = new AbortController();
  const socket = await network.dial(port, abandoned.signal);
  const caller = tunnel(channel);
  channel.send({ type: "opened" });
  await pipeline(socket, caller, socket).catch(() => abandoned.abort());
}

/** Another host may see a file's end late, so it asks for the log of a pod that runs. */
export async function serveLog(channel: Channel, request: LogRequest, folder: PodFolder): Promise<void> {
  const { container, instance, sinceMs } = request;
  const options = {
    ...request,
    since: sinceMs === undefined ? undefined : new Date(sinceMs),
    signal: whileOpen(channel),
  };
  // Once it is refused, farlet reads the log through its own mount, or says why it cannot.
  requireLog(folder.logs(container));
  channel.send({ type: "opened" });
  for await (const chunk of readLog(folder.logs(container), instance, options)) {
    if (!channel.write("stdout", chunk)) await new Promise<void>((resolve) => channel.drained(resolve));
  }
  channel.send({ type: "stdinEnd" });
}
