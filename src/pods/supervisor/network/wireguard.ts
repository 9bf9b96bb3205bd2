import { generateKeyPairSync } from "node:crypto";
import { realpathSync } from "node:fs";
import { text } from "node:stream/consumers";
import { withDeadline } from "../../../async/time.ts";
import { dialIn } from "../../../host/dial.ts";
import { wireguardGo } from "../../../host/helpers/pins.ts";
import type { SeccompProfile } from "../../protocol/seccomp-profile.ts";
import type { Launcher } from "../launcher/launcher.ts";
import { AT_FDCWD, CLONE_NEWNS, O_CLOEXEC, O_RDWR, SIOCGIFINDEX, SIOCGIFMTU, SIOCSIFMTU } from "../launcher/linux.ts";
import { loadFilter, masked } from "../launcher/seccomp-filter.ts";
import { becomeRoot } from "../launcher/user-namespace.ts";
import { Helper, type HelperPlace } from "./helper.ts";
import { linkRequest, type NetworkNamespace } from "./namespace.ts";
import { setUp } from "./netlink.ts";

/** With WireGuard's headers, it fits a link of 1500 bytes. */
export const tunnelMtu = 1420;
export const keepaliveSeconds = 25;
export const tunDevice = "/dev/net/tun";

const [TUNSETIFF, TUNSETPERSIST, IFF_TUN, IFF_NO_PI, IFF_VNET_HDR] = [0x400454ca, 0x400454cb, 1, 0x1000, 0x4000];
const PR_SET_THP_DISABLE = 41;
const tunFd = 30;
const answerMs = 10_000;
/** WireGuard renews a session after two minutes, and drops it after three. */
const sessionSeconds = 180;

/** wireguard-go looks its link up by name in its own namespace, where there is none. It needs no answer. */
const withoutLookUps: SeccompProfile = {
  defaultAction: "SCMP_ACT_ALLOW",
  syscalls: [SIOCGIFINDEX, SIOCGIFMTU, SIOCSIFMTU].map((request) => ({
    names: ["ioctl"],
    action: "SCMP_ACT_ERRNO",
    errnoRet: 0,
    args: [masked(1, 0xffffffff, request)],
  })),
};

/** Lines of wireguard-go's configuration protocol, in order. */
export type Settings = [key: string, value: string | number | boolean][];

export interface TunnelState {
  port: number;
  /** By public key. `shakenAt` is in seconds since 1970, or 0 before the first handshake. */
  peers: Map<string, { endpoint?: string; shakenAt: number; allowed: string[]; received: number }>;
}

/** In hex. */
export function newKeys(): { privateKey: string; publicKey: string } {
  const { d = "", x = "" } = generateKeyPairSync("x25519").privateKey.export({ format: "jwk" });
  const hex = (key: string): string => Buffer.from(key, "base64url").toString("hex");
  return { privateKey: hex(d), publicKey: hex(x) };
}

function parseState(answer: string): TunnelState {
  const [own = "", ...peers] = answer.split(/^public_key=/m);
  const values = (part: string, key: string): string[] => part.match(new RegExp(`(?<=^${key}=).*`, "gm")) ?? [];
  return {
    port: Number(values(own, "listen_port")[0] ?? 0),
    peers: new Map(
      peers.map((part) => [
        part.slice(0, part.indexOf("\n")),
        {
          endpoint: values(part, "endpoint")[0],
          shakenAt: Number(values(part, "last_handshake_time_sec")[0] ?? 0),
          allowed: values(part, "allowed_ip"),
          received: Number(values(part, "rx_bytes")[0]),
        },
      ]),
    ),
  };
}

export function hasSession({ peers }: TunnelState, publicKey: string): boolean {
  return Date.now() / 1000 - (peers.get(publicKey)?.shakenAt ?? 0) < sessionSeconds;
}

export function withoutPeer(publicKey: string): Settings {
  return [
    ["public_key", publicKey],
    ["remove", true],
  ];
}

/** Configures a wireguard-go through its socket. */
export abstract class TunnelControl {
  protected abstract get socket(): { folder: string; link: string };

  async set(settings: Settings): Promise<void> {
    await this.#ask([["set", 1], ...settings]);
  }

  async get(): Promise<TunnelState> {
    return parseState(await this.#ask([["get", 1]]));
  }

  #ask(lines: Settings): Promise<string> {
    const { folder, link } = this.socket;
    return withDeadline(answerMs, undefined, async (signal) => {
      const socket = await dialIn(folder, `${link}.sock`, signal);
      const answer = await text(socket.end(`${lines.map(([key, value]) => `${key}=${value}\n`).join("")}\n`));
      const errno = Math.abs(Number(/^errno=(.*)$/m.exec(answer)?.[1]));
      if (errno !== 0) throw Object.assign(new Error(`wireguard-go answered with error ${errno}`), { errno: -errno });
      return answer;
    });
  }
}

/** A link of a router's, served by wireguard-go. That runs on the host's network, so its packets pass no other program. */
export class WireGuard extends TunnelControl {
  readonly helper: Helper;
  readonly #name: string;
  readonly #namespace: NetworkNamespace;
  readonly #limits: string[];
  #pid = 0;

  constructor(name: string, namespace: NetworkNamespace, place: HelperPlace, { inJob }: { inJob: boolean }) {
    super();
    this.helper = new Helper(`wireguard-${name}`, place);
    // Under load it would take 300 MiB, for which Slurm may end a job.
    this.#limits = inJob ? ["GOMEMLIMIT=64MiB"] : [];
    this.#name = name;
    this.#namespace = namespace;
  }

  protected get socket(): { folder: string; link: string } {
    return { folder: `/proc/${this.#pid}/root${realpathSync("/var/run")}/wireguard`, link: this.#name };
  }

  /** Gives the link's index. It stays while wireguard-go is away, so that its routes do, and no packet takes another way. */
  createLink(): Promise<number> {
    return this.#namespace.configure(async (links, agent) => {
      if (!(await links.indexOf(this.#name))) await agent.call("close", await this.#open(agent));
      await links.send(setUp(this.#name, tunnelMtu));
      return (await links.indexOf(this.#name)) as number;
    });
  }

  /** `configure` is called for each new process, and may use `set` and `get`. */
  run(program: string, configure: (signal: AbortSignal) => Promise<void>): void {
    // Whole batches of packets then cross the link at once. An older build, which calls itself the same, would misread them.
    const offloads = program.includes(`/${wireguardGo.name}-${wireguardGo.version}-`) ? IFF_VNET_HDR : 0;
    this.helper.run({
      argv: [program, "--foreground", this.#name],
      env: [`WG_TUN_FD=${tunFd}`, "WG_PROCESS_FOREGROUND=1", ...this.#limits],
      prepare: async (launcher) => {
        await launcher.call("dup3", await this.#open(launcher, offloads), tunFd);
        // The place of its socket is fixed.
        await becomeRoot(launcher, CLONE_NEWNS);
        await launcher.call("mount", "tmpfs", "/var/run", "tmpfs", 0, "mode=700");
        // It keeps each packet in 64 KiB, most of which it never touches.
        await launcher.attempt("prctl", PR_SET_THP_DISABLE, 1);
        await loadFilter(launcher, withoutLookUps, false);
      },
      serves: (pid, signal) => {
        this.#pid = pid;
        return configure(signal);
      },
    });
  }

  #open(launcher: Launcher, flags = 0): Promise<number> {
    return this.#namespace.visit(launcher, async () => {
      const fd = await launcher.call("openat", AT_FDCWD, tunDevice, O_RDWR | O_CLOEXEC);
      await launcher.call("ioctl", fd, TUNSETIFF, linkRequest(this.#name, IFF_TUN | IFF_NO_PI | flags));
      await launcher.call("ioctl", fd, TUNSETPERSIST, 1);
      return fd;
    });
  }
}
