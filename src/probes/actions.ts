import { DeadlineError, sleep, withDeadline } from "../async/time.ts";
import { dial, hostAndPort } from "../host/dial.ts";
import type { Container, Probe } from "../kube/api/types.ts";
import type { ActionOptions, Connect } from "./action-options.ts";

/** What a probe or a hook does. */
export type Action = Pick<Probe, "exec" | "httpGet" | "tcpSocket" | "grpc"> & { sleep?: { seconds: number } };

export interface ActionTarget {
  /** Throws if the command fails. */
  exec?(argv: readonly string[], signal: AbortSignal): Promise<void>;
  podIP: string;
  /** Default: from this host. */
  connect?: Connect;
  ports: NonNullable<Container["ports"]>;
}

/** The action could not be tried, which says nothing of the container's health. */
export class NotRunError extends Error {}

export function addressOf(
  { host, port }: { host?: string; port: number | string },
  { ports, podIP }: ActionTarget,
): { host: string; port: number } {
  const number = ports.find(({ name }) => name === port)?.containerPort ?? Number(port);
  if (!Number.isInteger(number)) throw new NotRunError(`the container has no port named ${port}`);
  return { host: host || podIP, port: number };
}

/** Resolves if the action succeeds, perhaps with a warning, and otherwise throws. Both are in the kubelet's words. */
export async function runAction(action: Action, target: ActionTarget, options: ActionOptions): Promise<string | void> {
  const { exec, httpGet, tcpSocket, grpc } = action;
  const { purpose, timeoutSeconds = Infinity } = options;
  const { connect = dial } = target;
  const inTime = <T>(tooLate: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    withDeadline(timeoutSeconds * 1000, options.signal, work).catch((error: unknown) => {
      throw error instanceof DeadlineError ? new Error(tooLate) : error;
    });

  if (exec) {
    const { command = [] } = exec;
    const tooLate = `command timed out: ${JSON.stringify(command.join(" "))} timed out after ${timeoutSeconds}s`;
    await inTime(
      tooLate,
      (signal) => target.exec?.(command, signal) ?? Promise.reject(new NotRunError("it can run no command")),
    );
  } else if (httpGet) {
    const { httpCheck, urlOf } = await import("./http.ts");
    const get = { ...httpGet, ...addressOf(httpGet, target) };
    const tooLate = `Get "${urlOf(get).href}": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`;
    const status = await inTime(tooLate, (signal) => httpCheck(get, { ...options, signal }, connect));
    // A hook has done its work once the container has answered at all.
    if (purpose === "hook") return;
    if (status < 200 || status >= 400) throw new Error(`HTTP probe failed with statuscode: ${status}`);
    if (status >= 300) return "Probe terminated redirects, Response body: ";
  } else if (tcpSocket) {
    const address = addressOf(tcpSocket, target);
    const tooLate = `dial tcp ${hostAndPort(address.host, address.port)}: i/o timeout`;
    (await inTime(tooLate, (signal) => connect({ ...address, signal }))).destroy();
  } else if (grpc) {
    const { grpcCheck } = await import("./grpc.ts");
    const tooLate = `timeout: health rpc did not complete within ${timeoutSeconds}s`;
    await inTime(tooLate, (signal) => grpcCheck(target.podIP, grpc.port, grpc.service ?? "", signal, connect));
  } else await sleep((action.sleep?.seconds ?? 0) * 1000, options.signal);
}
