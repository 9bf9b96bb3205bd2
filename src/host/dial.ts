import { once } from "node:events";
import { connect, type Socket, type TcpNetConnectOpts } from "node:net";
import { getSystemErrorMap } from "node:util";
import { messageOf } from "../data/errors.ts";

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** An IPv6 address comes without its brackets. */
export function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}

/** A failure to connect in Go's words, which are the ones that users and their tools look for. */
export function dialFailure(error: unknown): string {
  const cause: unknown = error instanceof AggregateError ? error.errors[0] : error;
  const { syscall, errno = 0, address, port } = cause as NodeJS.ErrnoException & { address: string; port: number };
  const description = syscall === "connect" && getSystemErrorMap().get(errno)?.[1];
  return description ? `dial tcp ${hostAndPort(address, port)}: connect: ${description}` : messageOf(cause);
}

/** The signal ends the attempt, and later the connection. */
export async function dial(options: TcpNetConnectOpts & { signal: AbortSignal }): Promise<Socket> {
  const socket = connect(options).on("error", () => {});
  try {
    await once(socket, "connect");
    return socket;
  } catch (error) {
    throw new Error(dialFailure(error), { cause: error });
  }
}

/** A port of a pod that has this host's network. Racing the families would give up on a server that is slow to accept. */
export async function dialPod(port: number, signal: AbortSignal): Promise<Socket> {
  const at = (host: string): Promise<Socket> => dial({ host, port, allowHalfOpen: true, signal });
  return at("127.0.0.1").catch((error: unknown) => at("::1").catch(() => Promise.reject(error as Error)));
}
