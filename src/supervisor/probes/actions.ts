import { dial, hostAndPort } from "../../kube/dial.ts";
import { messageOf } from "../../kube/log.ts";
import { DeadlineError, sleep, withDeadline } from "../../kube/time.ts";
import type { Container, Probe } from "../../kube/types.ts";
import { drainOutput } from "../runtimes/output.ts";
import type { RunningContainer } from "../runtimes/runtime.ts";

/** What a probe or a hook does. */
export type Action = Pick<Probe, "exec" | "httpGet" | "tcpSocket" | "grpc"> & { sleep?: { seconds: number } };

export interface ActionTarget {
  process: RunningContainer;
  podIP: string;
  ports: NonNullable<Container["ports"]>;
}

export interface ActionOptions {
  purpose: "probe" | "hook";
  signal: AbortSignal;
  timeoutSeconds?: number;
}

/** The action could not be tried, which says nothing of the container's health. */
export class NotRunError extends Error {}

const maxOutputBytes = 10 * 1024;

function addressOf(
  { host, port }: { host?: string; port: number | string },
  { ports, podIP }: ActionTarget,
): { host: string; port: number } {
  const number = ports.find(({ name }) => name === port)?.containerPort ?? Number(port);
  if (!Number.isInteger(number)) throw new NotRunError(`the container has no port named ${port}`);
  return { host: host || podIP, port: number };
}

async function execute(argv: string[], { process }: ActionTarget, signal: AbortSignal): Promise<void> {
  const child = await process.exec(argv, { stdin: false, tty: false }).catch((error: unknown) => {
    throw new NotRunError(messageOf(error));
  });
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
  throw new Error(output);
}

/** Resolves if the action succeeds, perhaps with a warning, and otherwise throws. Both are in the kubelet's words. */
export async function runAction(action: Action, target: ActionTarget, options: ActionOptions): Promise<string | void> {
  const { exec, httpGet, tcpSocket, grpc } = action;
  const { purpose, timeoutSeconds = Infinity } = options;
  const inTime = <T>(tooLate: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    withDeadline(timeoutSeconds * 1000, options.signal, work).catch((error: unknown) => {
      throw error instanceof DeadlineError ? new Error(tooLate) : error;
    });

  if (exec) {
    const { command = [] } = exec;
    const tooLate = `command timed out: ${JSON.stringify(command.join(" "))} timed out after ${timeoutSeconds}s`;
    await inTime(tooLate, (signal) => execute(command, target, signal));
  } else if (httpGet) {
    const { httpCheck, urlOf } = await import("./http.ts");
    const get = { ...httpGet, ...addressOf(httpGet, target) };
    const tooLate = `Get "${urlOf(get).href}": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`;
    const status = await inTime(tooLate, (signal) => httpCheck(get, { purpose, signal }));
    // A hook has done its work once the container has answered at all.
    if (purpose === "hook") return;
    if (status < 200 || status >= 400) throw new Error(`HTTP probe failed with statuscode: ${status}`);
    if (status >= 300) return "Probe terminated redirects, Response body: ";
  } else if (tcpSocket) {
    const address = addressOf(tcpSocket, target);
    const tooLate = `dial tcp ${hostAndPort(address.host, address.port)}: i/o timeout`;
    (await inTime(tooLate, (signal) => dial({ ...address, signal }))).destroy();
  } else if (grpc) {
    const { grpcCheck } = await import("./grpc.ts");
    const tooLate = `timeout: health rpc did not complete within ${timeoutSeconds}s`;
    await inTime(tooLate, (signal) => grpcCheck(target.podIP, grpc.port, grpc.service ?? "", signal));
  } else await sleep((action.sleep?.seconds ?? 0) * 1000, options.signal);
}
