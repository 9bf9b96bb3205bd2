import { text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { withDeadline } from "../../../async/time.ts";
import { dialIn } from "../../../host/dial.ts";
import { uplinkNetwork, type HostPort } from "../../protocol/network.ts";
import { AT_FDCWD, O_CLOEXEC, O_WRONLY } from "../launcher/linux.ts";
import { Helper, type HelperPlace } from "./helper.ts";
import type { NetworkNamespace } from "./namespace.ts";

export const uplinkName = "out0";
/** The most that slirp4netns takes. It spends its time by the packet. */
export const largestMtu = 65_520;

const apiSocket = "slirp4netns.sock";
/** At which it inherits the router's namespace. No launcher has so many descriptors. */
const namespaceFd = 64;
const answerMs = 10_000;

/** An entry of slirp4netns's `list_hostfwd`. */
interface Forward {
  proto: string;
  host_addr: string;
  host_port: number;
  guest_addr: string;
  guest_port: number;
}

/** A router's way to whatever its host reaches, and the way in for host ports. It is slirp4netns. */
export class Uplink {
  readonly helper: Helper;
  readonly #namespace: NetworkNamespace;
  readonly #folder: string;
  /** By the pod's address. */
  readonly #hostPorts = new Map<string, HostPort[]>();
  readonly #inTurn = pLimit(1);

  constructor(namespace: NetworkNamespace, place: HelperPlace) {
    this.helper = new Helper("slirp4netns", place);
    this.#namespace = namespace;
    this.#folder = place.folder;
  }

  /** If it `reachesLoopback`, only the router's rules keep pods from the host's. */
  run(program: string, reachesLoopback: boolean): void {
    const { user, net } = this.#namespace;
    const guards = ["--enable-sandbox", "--enable-seccomp", ...(reachesLoopback ? [] : ["--disable-host-loopback"])];
    const network = ["--configure", `--cidr=${uplinkNetwork.range}`, `--mtu=${largestMtu}`];
    const inherited = ["--netns-type=path", `/proc/self/fd/${namespaceFd}`, uplinkName];
    this.helper.run({
      argv: [program, ...network, ...guards, `--api-socket=${apiSocket}`, ...inherited],
      async prepare(launcher): Promise<void> {
        // It writes its standard output last, where that would hide why it ended.
        await launcher.call("dup3", await launcher.call("openat", AT_FDCWD, "/dev/null", O_WRONLY | O_CLOEXEC), 1, 0);
        await launcher.call("dup3", await net.openIn(launcher, O_CLOEXEC), namespaceFd, 0);
        // Only a root can make its sandbox. The host's own stays outside, where it may open host ports below 1024.
        if (process.geteuid?.() !== 0) await launcher.call("setns", await user.openIn(launcher, O_CLOEXEC), 0);
      },
      serves: async () => {
        await this.#list();
        // It asks the link who has a pod's address before it forwards a host port there.
        await this.#namespace.setSysctls({
          [`net/ipv4/conf/${uplinkName}/proxy_arp`]: 1,
          [`net/ipv4/neigh/${uplinkName}/proxy_delay`]: 0,
        });
        for (const [address, ports] of this.#hostPorts) await this.open(address, ports).catch(() => {});
      },
    });
  }

  /** Forwards ports of the host to a pod, also after a restart. Throws if one is taken. */
  open(address: string, ports: HostPort[]): Promise<void> {
    if (ports.length === 0) return Promise.resolve();
    this.#hostPorts.set(address, ports);
    return this.#inTurn(async () => {
      const present = await this.#list();
      for (const { protocol, hostIP, hostPort, containerPort } of ports) {
        const onHost = { proto: protocol, host_addr: hostIP, host_port: hostPort };
        const wanted: Forward = { ...onHost, guest_addr: address, guest_port: containerPort };
        if (present.some(({ id: _id, ...entry }) => isDeepStrictEqual(entry, wanted))) continue;
        await this.#ask("add_hostfwd", wanted).catch(() => {
          const cause = `another program has it, ${hostIP} is no address of this host, or the port is only for root`;
          throw new Error(`the host port ${hostPort}/${protocol} cannot be opened: ${cause}`);
        });
      }
    });
  }

  /** Closes the host ports of the pods that have `gone`. */
  close(gone: (address: string) => boolean): Promise<void> {
    for (const address of this.#hostPorts.keys()) if (gone(address)) this.#hostPorts.delete(address);
    return this.#inTurn(async () => {
      for (const { id, guest_addr } of await this.#list())
        if (gone(guest_addr)) await this.#ask("remove_hostfwd", { id });
    });
  }

  async #list(): Promise<(Forward & { id: number })[]> {
    const answer = await this.#ask<{ entries?: (Forward & { id: number })[] }>("list_hostfwd");
    return answer.entries ?? [];
  }

  #ask<T>(execute: string, args: object = {}): Promise<T> {
    return withDeadline(answerMs, undefined, async (signal) => {
      const socket = await dialIn(this.#folder, apiSocket, signal);
      const line = await text(socket.end(JSON.stringify({ execute, arguments: args })));
      const answer = JSON.parse(line) as T & { return?: T; error?: { desc: string } };
      if (answer.error) throw new Error(answer.error.desc);
      return answer.return ?? answer;
    });
  }
}
