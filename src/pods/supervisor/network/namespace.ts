import { once } from "node:events";
import { isIPv6, type Server, Socket, type SocketConstructorOpts } from "node:net";
import { constants } from "node:os";
import { errorCode, messageOf } from "../../../data/errors.ts";
import { connected } from "../../../host/dial.ts";
import { Held } from "../launcher/held.ts";
import { Launcher, SystemCallError } from "../launcher/launcher.ts";
import {
  AF_INET,
  AF_INET6,
  AF_NETLINK,
  CLONE_FILES,
  CLONE_NEWNET,
  CLONE_VFORK,
  O_CLOEXEC,
  SIOCGIFINDEX,
  SO_REUSEADDR,
  SOCK_RAW,
  SOCK_STREAM,
  SOL_SOCKET,
} from "../launcher/linux.ts";
import { becomeRoot } from "../launcher/user-namespace.ts";
import { NetworkError } from "../runtime.ts";
import { handOver, withAgent } from "./agent.ts";

/** Sends a namespace's kernel the requests of `netlink.ts`. */
export interface Links {
  /** Throws a `SystemCallError` for the first that it refuses. */
  send(...requests: Buffer[]): Promise<void>;
  /** Undefined if there is no such link. */
  indexOf(name: string): Promise<number | undefined>;
}

const kernelAddress = Uint8Array.of(AF_NETLINK, ...Array<number>(11).fill(0));

/** A `struct ifreq`. */
export function linkRequest(name: string, flags = 0): Buffer {
  const request = Buffer.alloc(40);
  request.write(name, 0, 15);
  request.writeUInt16LE(flags, 16);
  return request;
}

export function explainForbidden(error: unknown): never {
  const cause =
    errorCode(error) === "ENOSPC" ? "the limit user.max_net_namespaces is 0, or is reached" : messageOf(error);
  throw new NetworkError(`this host lets the account make no network namespace: ${cause}`);
}

/** A network namespace and the user namespace that owns it. Both last while this is open. */
export class NetworkNamespace {
  readonly user: Held;
  readonly net: Held;
  readonly #folder: string;

  /** `folder` must allow programs to run. */
  constructor(paths: { user: string; net: string }, folder: string) {
    this.#folder = folder;
    this.user = new Held(paths.user);
    try {
      this.net = new Held(paths.net);
    } catch (error) {
      this.user.close();
      throw error;
    }
  }

  static of(pid: number, folder: string): NetworkNamespace {
    return new NetworkNamespace({ user: `/proc/${pid}/ns/user`, net: `/proc/${pid}/ns/net` }, folder);
  }

  static async create(folder: string): Promise<NetworkNamespace> {
    const launcher = await Launcher.start(folder);
    try {
      await becomeRoot(launcher, 0);
      await launcher.call("unshare", CLONE_NEWNET).catch(explainForbidden);
      return NetworkNamespace.of(launcher.pid, folder);
    } finally {
      launcher.close();
    }
  }

  /** Moves a launcher of the host into it, as its root. */
  async admit(launcher: Launcher): Promise<void> {
    const fds: number[] = [];
    try {
      for (const held of [this.user, this.net]) fds.push(await held.openIn(launcher, O_CLOEXEC));
      for (const fd of fds) await launcher.call("setns", fd, 0);
    } finally {
      for (const fd of fds) await launcher.call("close", fd);
    }
  }

  /** The launcher makes the calls of `work` inside. It is then on the host again, and keeps the descriptors that it got. */
  async visit<T>(launcher: Launcher, work: () => Promise<T>): Promise<T> {
    // The parent stands still while a child that shares its descriptors answers. Its own answer follows the child's exit.
    await launcher.call("clone", CLONE_VFORK | CLONE_FILES | constants.signals.SIGCHLD);
    try {
      await this.admit(launcher);
      return await work();
    } finally {
      await launcher.call("wait4", await launcher.call("exit"));
    }
  }

  /** Sets sysctls by their paths below /proc/sys, in order, and gives the errors of those that it could not. */
  setSysctls(values: Record<string, string | number>): Promise<Map<string, SystemCallError>> {
    return withAgent(this.#folder, (agent) =>
      this.visit(agent, async () => {
        const failures = new Map<string, SystemCallError>();
        for (const [path, value] of Object.entries(values)) {
          await agent.writeFile(`/proc/sys/${path}`, `${value}`).catch((error: unknown) => {
            if (!(error instanceof SystemCallError)) throw error;
            failures.set(path, error);
          });
        }
        return failures;
      }),
    );
  }

  /** `agent` is on the host, so a request may also name another namespace that it has open. */
  configure<T>(work: (links: Links, agent: Launcher) => Promise<T>): Promise<T> {
    return this.#withSocket(AF_NETLINK, SOCK_RAW, (agent, fd) => {
      const links: Links = {
        async send(...requests): Promise<void> {
          for (const request of requests) {
            // With an address, the kernel asks only what the sender may do, and not also the socket's maker.
            await agent.call("sendmsg", fd, [kernelAddress, kernelAddress.length, [request, request.length], 1, 0, 0]);
            const errno = -(await agent.callFilling(20, "read", fd, new Uint8Array(20), 20)).readInt32LE(16);
            if (errno > 0) throw new SystemCallError(errno);
          }
        },
        indexOf: (name) =>
          agent.callFilling(20, "ioctl", fd, SIOCGIFINDEX, linkRequest(name)).then(
            (request) => request.readInt32LE(16),
            (error: unknown) => (errorCode(error) === "ENODEV" ? undefined : Promise.reject(error as Error)),
          ),
      };
      return work(links, agent);
    });
  }

  /** Connects from inside. A name is looked up on the host. The signal ends the attempt, and later the connection. */
  async dial({ host, port, signal }: { host: string; port: number; signal: AbortSignal }): Promise<Socket> {
    const [domain, family] = isIPv6(host) ? [AF_INET6, 6] : [AF_INET, 4];
    const handle = await this.#withSocket(domain, SOCK_STREAM, handOver);
    const socket = new Socket({ handle, manualStart: true, allowHalfOpen: true } as SocketConstructorOpts);
    // Trying several addresses would take a new socket, which would be the host's.
    return connected(socket.connect({ host, port, family, autoSelectFamily: false }), signal);
  }

  /** Has a server listen inside, at an address of IPv4. */
  async listen(server: Server, { host, port }: { host: string; port: number }): Promise<void> {
    const address = Uint8Array.of(
      AF_INET,
      0,
      port >> 8,
      port & 255,
      ...host.split(".").map(Number),
      ...Array<number>(8).fill(0),
    );
    const handle = await this.#withSocket(AF_INET, SOCK_STREAM, async (agent, fd) => {
      await agent.call("setsockopt", fd, SOL_SOCKET, SO_REUSEADDR, [1], 4);
      await agent.call("bind", fd, address, address.length);
      return handOver(agent, fd);
    });
    await once(server.listen(handle), "listening");
  }

  close(): void {
    this.user.close();
    this.net.close();
  }

  #withSocket<T>(domain: number, type: number, work: (agent: Launcher, fd: number) => Promise<T>): Promise<T> {
    return withAgent(this.#folder, async (agent) => {
      const fd = await this.visit(agent, () => agent.call("socket", domain, type | O_CLOEXEC));
      return work(agent, fd).finally(() => agent.call("close", fd));
    });
  }
}
