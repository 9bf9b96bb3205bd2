import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { sleep } from "../async/time.ts";
import { requireProgram } from "../host/programs.ts";
import { runToEnd } from "../host/run-to-end.ts";
import { gatewayLink } from "../pods/protocol/gateway.ts";
import { TunnelControl, tunnelMtu } from "../pods/supervisor/network/wireguard.ts";
import { gatewayRules, noRules, type Routing } from "./rules.ts";

/** wireguard-go has its socket there. */
export const runFolder = "/var/run/wireguard";
const rulesFile = `${runFolder}/rules.nft`;

/** The gateway's link on its node. It ends with wireguard-go, and takes its address and routes with it. */
export class Link extends TunnelControl {
  protected readonly socket: { folder: string; link: string } = { folder: runFolder, link: gatewayLink };
  /** Resolves with the cause once wireguard-go has ended. */
  readonly ended: Promise<string>;
  readonly #programs: Record<"ip" | "nft", string>;
  readonly #kill: () => void;
  #rules = "";
  #hasAddress = false;
  readonly #routes = new Set<string>();

  constructor() {
    super();
    const find = (name: string): string => requireProgram(name, "run the gateway from farlet's image");
    this.#programs = { ip: find("ip"), nft: find("nft") };
    const child = spawn(find("wireguard-go"), ["--foreground", gatewayLink], { env: { WG_PROCESS_FOREGROUND: "1" } });
    let said = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (chunk) => (said = `${said}${chunk}`.slice(-600)));
    this.ended = once(child, "close").then(
      () => `wireguard-go has ended: ${said.trim() || "it gave no cause"}`,
      String,
    );
    this.#kill = () => child.kill("SIGTERM");
  }

  /** Nothing can arrive before `route` has set the rules, since there is no peer yet. */
  async open(privateKey: string, signal: AbortSignal): Promise<void> {
    while (!(await this.get().catch(() => undefined))) {
      await sleep(20, signal);
      signal.throwIfAborted();
    }
    await this.set([["private_key", privateKey]]);
    await this.#ip(`link set ${gatewayLink} mtu ${tunnelMtu} up`);
  }

  async route(routing: Routing): Promise<void> {
    const rules = gatewayRules(routing);
    if (rules !== this.#rules) await this.#nft(rules);
    this.#rules = rules;
    if (!this.#hasAddress) await this.#ip(`address add ${routing.address}/32 dev ${gatewayLink}`);
    this.#hasAddress = true;
    for (const range of this.#routes) {
      if (routing.hubs.includes(range)) continue;
      this.#routes.delete(range);
      await this.#ip(`route delete ${range} dev ${gatewayLink}`);
    }
    for (const range of routing.hubs) {
      // It comes before a network plugin's route to the same range, and leaves that in place.
      if (!this.#routes.has(range)) await this.#ip(`route prepend ${range} dev ${gatewayLink}`);
      this.#routes.add(range);
    }
  }

  async close(): Promise<void> {
    this.#kill();
    await this.ended;
    if (this.#rules) await this.#nft(noRules);
  }

  #ip(words: string): Promise<unknown> {
    return runToEnd([this.#programs.ip, ...words.split(" ")]);
  }

  #nft(rules: string): Promise<unknown> {
    // nft reads no socket, which is what a child's input is.
    writeFileSync(rulesFile, rules);
    return runToEnd([this.#programs.nft, "--file", rulesFile]);
  }
}
