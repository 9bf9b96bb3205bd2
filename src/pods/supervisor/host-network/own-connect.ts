import { lookup } from "node:dns/promises";
import type { Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { sleep } from "../../../async/time.ts";
import { ignoringErrors } from "../../../data/errors.ts";
import { isLoopback } from "../../../data/ip.ts";
import { dial, hostAndPort } from "../../../host/dial.ts";
import type { Connect } from "../../../probes/action-options.ts";
import { ownAmong, type PodProcesses } from "./own-sockets.ts";
import { endOf, listenersOn, peerOf, type TcpSocket } from "./tcp-table.ts";

type Target = Parameters<Connect>[0];

/** For a port that the pod shares with a neighbour by SO_REUSEPORT, where the kernel draws who gets a connection. */
const mostDraws = 64;
const acceptWaitsMs = [1, 4, 15, 80];

function isOfThisHost(address: string): boolean {
  const own = Object.values(ignoringErrors(networkInterfaces) ?? {}).flatMap((list = []) => list);
  const { address: value } = endOf(address);
  return value === 0n || isLoopback(address) || own.some((one) => endOf(one.address).address === value);
}

function refused({ host, port }: Target, why = ""): Error {
  return new Error(`dial tcp ${hostAndPort(host, port)}: connect: connection refused${why}`);
}

const byNeighbour = " (the listener on that port is not this pod's)";

/** Connects for the probes and hooks of a pod on its host's network. On this host, only the pod itself can answer. */
export class OwnConnector {
  readonly #podIP: () => string;
  readonly #processes: PodProcesses;
  /** By port, the inodes of the listeners that were found to be the pod's, so that no later probe looks at processes. */
  readonly #known = new Map<number, Set<number>>();

  constructor(podIP: () => string, processes: PodProcesses) {
    this.#podIP = podIP;
    this.#processes = processes;
  }

  readonly connect: Connect = async (to) => {
    const addresses = (await lookup(to.host, { all: true })).map(({ address }) => address);
    const here = addresses.filter((address) => address === this.#podIP() || isOfThisHost(address));
    if (here.length === 0) return dial(to);
    const failures: unknown[] = [];
    for (const address of here) {
      const host = { "0.0.0.0": "127.0.0.1", "::": "::1" }[address] ?? address;
      const socket = await this.#connectHere({ ...to, host }).catch((error: unknown) => void failures.push(error));
      if (socket) return socket;
    }
    throw failures[0];
  };

  /** Whether a process that is not the pod's listens on the port. */
  async isTaken(port: number): Promise<boolean> {
    const listeners = await listenersOn(port);
    return (await ownAmong(listeners, this.#processes)).size < listeners.length;
  }

  /** Of the listeners that could get the connection, how many are the pod's and how many not. */
  async #listeners({ host, port }: Target): Promise<{ own: number; others: number }> {
    const all = await listenersOn(port);
    const boundTo = (address: bigint): TcpSocket[] => all.filter(({ local }) => local.address === address);
    const exact = boundTo(endOf(host).address);
    const candidates = exact.length > 0 ? exact : boundTo(0n);
    const before = this.#known.get(port);
    const found = await ownAmong(
      candidates.filter(({ inode }) => !before?.has(inode)),
      this.#processes,
    );
    const known = new Set(all.flatMap(({ inode }) => (before?.has(inode) || found.has(inode) ? inode : [])));
    this.#known.set(port, known);
    const own = candidates.filter(({ inode }) => known.has(inode)).length;
    return { own, others: candidates.length - own };
  }

  async #connectHere(to: Target): Promise<Socket> {
    let before = await this.#listeners(to);
    // The kernel may skip a line of its table while other sockets come and go.
    if (before.own === 0) before = await this.#listeners(to);
    if (before.own === 0) throw refused(to, before.others > 0 ? byNeighbour : "");
    for (let draw = 0; draw < mostDraws; draw++) {
      const socket = await dial(to);
      try {
        // The port may have changed hands meanwhile.
        if (before.others + (await this.#listeners(to)).others === 0 || (await this.#wasAccepted(socket)))
          return socket;
      } catch (error) {
        socket.destroy();
        throw error;
      }
      socket.destroy();
    }
    throw refused(to, byNeighbour);
  }

  /** By the pod. Nothing has been sent yet. */
  async #wasAccepted(socket: Socket): Promise<boolean> {
    for (const ms of acceptWaitsMs) {
      await sleep(ms);
      const peer = await peerOf(socket);
      if (peer) return (await ownAmong([peer], this.#processes)).size > 0;
    }
    return false;
  }
}
