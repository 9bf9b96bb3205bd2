import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { childController } from "../async/abort.ts";
import { sleep } from "../async/time.ts";
import { readReplaceable, writeFileAtomic } from "../host/files.ts";
import { requireProgram } from "../host/programs.ts";
import { runToEnd } from "../host/run-to-end.ts";
import { newKeys, TunnelControl, tunnelMtu } from "../pods/supervisor/network/wireguard.ts";

/** wireguard-go has its socket there. */
export const runFolder = "/var/run/wireguard";
const rulesFile = `${runFolder}/rules.nft`;

export interface LinkSetup {
  /** The gateway's own. */
  address: string;
  /** The content of its nftables table. */
  rules: string;
  /** In the words of `ip route`. */
  routes: readonly string[];
}

/** They last as long as the pod, so its peers still know a gateway whose container was started again. */
function ownKeys(): ReturnType<typeof newKeys> {
  const path = `${runFolder}/keys.json`;
  const keys = readReplaceable<ReturnType<typeof newKeys> & { version: 1 }>(path, 1) ?? { version: 1, ...newKeys() };
  writeFileAtomic(path, JSON.stringify(keys));
  return keys;
}

/** The gateway's link on its node. It ends with wireguard-go, and takes its address and routes with it. */
export class Link extends TunnelControl {
  protected readonly socket: { folder: string; link: string };
  /** Resolves with the cause once wireguard-go has ended. */
  readonly ended: Promise<string>;
  readonly name: string;
  readonly #table: string;
  readonly #programs: Record<"ip" | "nft", string>;
  readonly #kill: () => void;
  #rules = "";
  #address: string | undefined;
  readonly #routes = new Set<string>();

  constructor(name: string, table: string) {
    super();
    [this.name, this.#table, this.socket] = [name, table, { folder: runFolder, link: name }];
    const find = (program: string): string => requireProgram(program, "run the gateway from farlet's image");
    this.#programs = { ip: find("ip"), nft: find("nft") };
    const child = spawn(find("wireguard-go"), ["--foreground", name], { env: { WG_PROCESS_FOREGROUND: "1" } });
    let said = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (chunk) => (said = `${said}${chunk}`.slice(-600)));
    this.ended = once(child, "close").then(
      () => `wireguard-go has ended: ${said.trim() || "it gave no cause"}`,
      String,
    );
    this.#kill = () => child.kill("SIGTERM");
  }

  /** Gives its public key. Nothing can arrive before `route` has set the rules, since there is no peer yet. */
  async open(signal: AbortSignal): Promise<string> {
    while (!(await this.get().catch(() => undefined))) {
      await sleep(20, signal);
      signal.throwIfAborted();
    }
    const { privateKey, publicKey } = ownKeys();
    await this.set([["private_key", privateKey]]);
    await this.ip(`link set ${this.name} mtu ${tunnelMtu} up`);
    return publicKey;
  }

  async route({ address, rules, routes }: LinkSetup): Promise<void> {
    if (rules !== this.#rules) await this.#nft(`table ip ${this.#table} {\n${rules}}\n`);
    this.#rules = rules;
    const former = this.#address;
    if (address !== former) {
      // A link that has no address for a moment loses its routes.
      await this.ip(`address replace ${address}/32 dev ${this.name}`);
      if (former) await this.ip(`address delete ${former}/32 dev ${this.name}`);
      this.#address = address;
    }
    const wanted = new Set(routes);
    for (const route of this.#routes) {
      if (wanted.has(route)) continue;
      this.#routes.delete(route);
      await this.ip(`route delete ${route}`);
    }
    for (const route of wanted) {
      // It comes before a network plugin's route to the same range, and leaves that in place.
      if (!this.#routes.has(route)) await this.ip(`route prepend ${route}`);
      this.#routes.add(route);
    }
  }

  async close(): Promise<void> {
    this.#kill();
    await this.ended;
    if (this.#rules) await this.#nft("");
  }

  ip(words: string): Promise<unknown> {
    return runToEnd([this.#programs.ip, ...words.split(" ")]);
  }

  /** Replaces the table in one step. Naming it first lets this delete it whether or not it is there. */
  #nft(table: string): Promise<unknown> {
    // nft reads no socket, which is what a child's input is.
    writeFileSync(rulesFile, `table ip ${this.#table}\ndelete table ip ${this.#table}\n${table}`);
    return runToEnd([this.#programs.nft, "--file", rulesFile]);
  }
}

export interface LinkUser {
  serve(signal: AbortSignal): Promise<void>;
  leave(): Promise<void>;
}

/** Runs until the signal aborts, and throws if wireguard-go ends. Either way it leaves nothing on the node. */
export async function runOnLink(link: Link, user: LinkUser, signal: AbortSignal): Promise<void> {
  const running = childController(signal);
  void link.ended.then((cause) => running.abort(new Error(cause)));
  try {
    await user.serve(running.signal);
    if (!signal.aborted) throw running.signal.reason;
  } finally {
    running.abort();
    await user.leave();
    await link.close();
  }
}
