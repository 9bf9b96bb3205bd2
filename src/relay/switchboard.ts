import { createServer, type Server, type Socket } from "node:net";
import { errorCode } from "../data/errors.ts";
import { listen } from "../host/listen.ts";
import type { Logger } from "../telemetry/log.ts";
import type { Endpoint, Owner } from "./protocol.ts";
import type { Session } from "./sessions.ts";

/** What a labelled object says. */
export interface Claim {
  owner: Owner;
  /** Undefined unless its label names one that is open here. */
  session: Session | undefined;
  /** What the API server dials for it now. */
  shown: Endpoint | undefined;
}

interface Line {
  /** Undefined while there is none left. */
  listener?: { port: number; server: Server };
  session?: Session | undefined;
  callers: Set<Socket>;
}

/**
 * Gives each object a port, and its calls to the session that it names. A port stays an object's for as long as that
 * shows it, also while its farlet is away, so that its calls never go to another.
 */
export class Switchboard {
  readonly #address: string;
  readonly #range: { first: number; last: number };
  readonly #log: Logger;
  readonly #lines = new Map<Owner, Line>();
  /** It goes round, so that a port that was just given up is the last to be given again. */
  #cursor = 0;

  constructor(address: string, range: { first: number; last: number }, log: Logger) {
    this.#address = address;
    this.#range = range;
    this.#log = log;
  }

  /** One at a time. Of two claims that show a free port, the earlier gets it. */
  async follow(claims: readonly Claim[]): Promise<void> {
    const owners = new Set(claims.map(({ owner }) => owner));
    for (const [owner, line] of this.#lines) {
      if (owners.has(owner)) continue;
      this.#connect(owner, line, undefined);
      line.listener?.server.close();
      this.#lines.delete(owner);
    }
    const { first, last } = this.#range;
    const shownHere = ({ shown }: Claim): number[] =>
      shown?.address === this.#address && shown.port >= first && shown.port <= last ? [shown.port] : [];
    const held = [...this.#lines.values()].flatMap(({ listener }) => listener?.port ?? []);
    const free = this.#freePorts(new Set([...held, ...claims.flatMap(shownHere)]));
    for (const claim of claims) {
      const { owner, session } = claim;
      const line: Line = this.#lines.get(owner) ?? { callers: new Set() };
      this.#lines.set(owner, line);
      const had = line.listener;
      if (!line.listener) await this.#bind(owner, line, shownHere(claim).values());
      if (!line.listener && session) await this.#bind(owner, line, free);
      if (line.session !== session || line.listener !== had) this.#connect(owner, line, session);
    }
  }

  *#freePorts(taken: ReadonlySet<number>): Generator<number> {
    const { first, last } = this.#range;
    for (let left = last - first + 1; left > 0; left--) {
      const port = first + (this.#cursor++ % (last - first + 1));
      if (!taken.has(port)) yield port;
    }
  }

  async #bind(owner: Owner, line: Line, ports: Iterator<number>): Promise<void> {
    for (let next = ports.next(); !next.done; next = ports.next()) {
      const options = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 };
      const server = createServer(options, (caller) => this.#accept(owner, line, caller));
      try {
        line.listener = { server, port: await listen(server, this.#address, next.value) };
        server.on("error", (error) => this.#log.warn({ owner, error: error.message }, "could not take a caller"));
        return;
      } catch (error) {
        if (errorCode(error) !== "EADDRINUSE") throw error;
      }
    }
  }

  #connect(owner: Owner, line: Line, session: Session | undefined): void {
    if (line.session !== session) {
      // The API server would otherwise go on using a connection that it has kept.
      for (const caller of line.callers) caller.destroy();
      line.session?.owners.delete(owner);
      line.session?.tell({ type: "withdrawn", owner });
    }
    line.session = session;
    session?.owners.add(owner);
    const port = line.listener?.port;
    session?.tell(port ? { type: "port", owner, port } : { type: "full", owner });
    this.#log.info({ owner, port }, session ? "connected" : "disconnected");
  }

  #accept(owner: Owner, { session, callers }: Line, caller: Socket): void {
    if (!session) return void caller.destroy();
    callers.add(caller);
    caller.once("close", () => callers.delete(caller));
    session.carry(owner, caller);
  }
}
