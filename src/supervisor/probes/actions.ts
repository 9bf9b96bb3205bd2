import { once } from "node:events";
import { connect } from "node:net";
import { expand } from "../../kube/expansion.ts";
import { sleep } from "../../kube/time.ts";
import type { Container, Probe } from "../../kube/types.ts";
import type { Launch } from "../protocol/pod-folder.ts";
import { drainOutput } from "../runtimes/output.ts";
import type { RunningContainer } from "../runtimes/runtime.ts";

/** What a probe or a hook does. */
export type Action = Pick<Probe, "exec" | "httpGet" | "tcpSocket" | "grpc"> & { sleep?: { seconds: number } };

export interface ActionTarget {
  process: RunningContainer;
  podIP: string;
  ports: NonNullable<Container["ports"]>;
  env: Launch["env"];
}

export interface ActionOptions {
  purpose: "probe" | "hook";
  signal: AbortSignal;
}

const maxOutputBytes = 10 * 1024;

function portNumber(port: number | string, { ports }: ActionTarget): number {
  const number = ports.find(({ name }) => name === port)?.containerPort ?? Number(port);
  if (!Number.isInteger(number)) throw new Error(`the container has no port named ${port}`);
  return number;
}

async function execute(
  command: string[],
  { process, env }: ActionTarget,
  { purpose, signal }: ActionOptions,
): Promise<void> {
  const lookup = (name: string): string | undefined => env.find((variable) => variable.name === name)?.value;
  const argv = purpose === "probe" ? command.map((text) => expand(text, lookup)) : command;
  const child = await process.exec(argv, { stdin: false, tty: false });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on(
      "data",
      (chunk: Buffer) => (output += chunk.toString("utf8", 0, Math.max(0, maxOutputBytes - output.length))),
    );
  }
  const kill = (): void => child.kill();
  if (signal.aborted) kill();
  signal.addEventListener("abort", kill);
  const code = await child.exited;
  signal.removeEventListener("abort", kill);
  const ended = drainOutput(child);
  if (code === 0) return;
  await ended;
  throw new Error(purpose === "probe" ? output : `the command exited with ${code}: ${output}`);
}

/** Resolves if the action succeeds, and otherwise throws what the event should say. */
export async function runAction(action: Action, target: ActionTarget, options: ActionOptions): Promise<void> {
  const { exec, httpGet, tcpSocket, grpc } = action;
  const { purpose, signal } = options;
  if (exec) return execute(exec.command ?? [], target, options);
  if (httpGet) {
    const { httpCheck } = await import("./http.ts");
    const status = await httpCheck(
      { ...httpGet, host: httpGet.host || target.podIP, port: portNumber(httpGet.port, target) },
      options,
    );
    // A hook has done its work once the container has answered at all.
    if (purpose === "probe" && (status < 200 || status >= 400))
      throw new Error(`HTTP probe failed with statuscode: ${status}`);
  } else if (tcpSocket) {
    const socket = connect({ host: tcpSocket.host || target.podIP, port: portNumber(tcpSocket.port, target) });
    await once(
      socket.on("error", () => {}),
      "connect",
      { signal },
    ).finally(() => socket.destroy());
  } else if (grpc) {
    const { grpcCheck } = await import("./grpc.ts");
    await grpcCheck(target.podIP, grpc.port, grpc.service ?? "", signal);
  } else await sleep((action.sleep?.seconds ?? 0) * 1000, signal);
}
