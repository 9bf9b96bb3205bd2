/** The TCP sockets of this host's network, from /proc. */

import { createReadStream } from "node:fs";
import { errorCode } from "../../../data/errors.ts";
import { parseAddress } from "../../../data/ip.ts";

export interface End {
  /** An IPv4 address has one value, whether or not it is mapped into IPv6. `0.0.0.0` and `::` are both 0. */
  address: bigint;
  port: number;
}

export interface TcpSocket {
  local: End;
  remote: End;
  listens: boolean;
  uid: number;
  /** 0 while no process has it: before it is accepted, and after it is closed. */
  inode: number;
}

const mapped = 0xffffn << 32n;

function unmapped(value: bigint): bigint {
  return value >> 32n === 0xffffn ? value - mapped : value;
}

export function endOf(address = "", port = 0): End {
  return { address: unmapped(parseAddress(address.replace(/%.*/, ""))?.value ?? -1n), port };
}

/** The kernel prints an address as words of this machine's order, which is little-endian wherever we run. */
function parseEnd(text: string): End {
  const [address = "", port = ""] = text.split(":");
  const value = BigInt(`0x${Buffer.from(address, "hex").swap32().toString("hex")}`);
  return { address: unmapped(value), port: Number.parseInt(port, 16) };
}

export function parseSocket(line: string): TcpSocket {
  const [, local = "", remote = "", state, , , , uid, , inode] = line.trim().split(/\s+/);
  const ends = { local: parseEnd(local), remote: parseEnd(remote) };
  return { ...ends, listens: state === "0A", uid: Number(uid), inode: Number(inode) };
}

/** Those with `port` at either end. The kernel lists listeners first, so reading only them passes over all connections. */
async function* socketsAt(port: number, onlyListeners: boolean): AsyncGenerator<TcpSocket> {
  const hex = `:${port.toString(16).toUpperCase().padStart(4, "0")} `;
  for (const table of ["tcp", "tcp6"]) {
    let rest = "";
    try {
      for await (const chunk of createReadStream(`/proc/net/${table}`, { encoding: "latin1", highWaterMark: 4096 })) {
        const lines = (rest + (chunk as string)).split("\n");
        rest = lines.pop() ?? "";
        yield* lines.filter((line) => line.includes(hex)).map(parseSocket);
        if (onlyListeners && lines.some((line) => /^ *\d+: \S+ \S+ (?!0A)/.test(line))) break;
      }
    } catch (error) {
      // A kernel without IPv6 has no second table.
      if (errorCode(error) !== "ENOENT") throw error;
    }
  }
}

export async function listenersOn(port: number): Promise<TcpSocket[]> {
  const found: TcpSocket[] = [];
  for await (const socket of socketsAt(port, true)) if (socket.listens) found.push(socket);
  return found;
}

/** The other end of a connection within this host, once a process has it. */
export async function peerOf(ours: {
  localAddress?: string;
  localPort?: number;
  remoteAddress?: string;
  remotePort?: number;
}): Promise<TcpSocket | undefined> {
  const [near, far] = [endOf(ours.localAddress, ours.localPort), endOf(ours.remoteAddress, ours.remotePort)];
  const same = (a: End, b: End): boolean => a.port === b.port && a.address === b.address;
  for await (const socket of socketsAt(near.port, false))
    if (socket.inode !== 0 && same(socket.local, far) && same(socket.remote, near)) return socket;
  return undefined;
}
