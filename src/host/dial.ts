import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { connect, type Socket, type TcpNetConnectOpts } from "node:net";
import { addAbortSignal } from "node:stream";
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

/**
 * Waits for a socket that is connecting. Give the signal only here: `connect` revives a socket that was made with an
 * aborted one, as a new socket of this host's that nothing closes.
 */
export async function connected(socket: Socket, signal: AbortSignal): Promise<Socket> {
  try {
    await once(
      addAbortSignal(signal, socket).on("error", () => {}),
      "connect",
    );
    return socket;
  } catch (error) {
    throw new Error(dialFailure(error), { cause: error });
  }
}

/** The signal ends the attempt, and later the connection. */
export function dial({ signal, ...options }: TcpNetConnectOpts & { signal: AbortSignal }): Promise<Socket> {
  return connected(connect(options), signal);
}

/** Connects to a Unix socket, whose whole path may be longer than an address can be. */
export async function dialIn(folder: string, name: string, signal?: AbortSignal): Promise<Socket> {
  signal?.throwIfAborted();
  const fd = openSync(folder, "r");
  try {
    const socket = connect({ path: `/proc/self/fd/${fd}/${name}`, signal }).on("error", () => {});
    await once(socket, "connect");
    return socket;
  } finally {
    closeSync(fd);
  }
}

/** A TCP port, or a Unix socket in a folder. */
export type Place = { host: string; port: number } | { folder: string; name: string };

/** Either side may end its half alone. The signal ends the attempt, and later the connection. */
export async function dialPlace(place: Place, signal: AbortSignal): Promise<Socket> {
  if ("folder" in place) return Object.assign(await dialIn(place.folder, place.name, signal), { allowHalfOpen: true });
  return dial({ ...place, signal, allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 });
}

/** Tries IPv4 and then IPv6. Racing the families would give up on a server that is slow to accept. */
export function dialLoopback<T>(at: (host: string) => Promise<T>): Promise<T> {
  return at("127.0.0.1").catch((error: unknown) => at("::1").catch(() => Promise.reject(error as Error)));
}

/** A port of a pod that has this host's network. */
export function dialPod(port: number, signal: AbortSignal): Promise<Socket> {
  return dialLoopback((host) => dial({ host, port, allowHalfOpen: true, signal }));
}
