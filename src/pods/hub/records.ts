import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { ignoringErrors } from "../../data/errors.ts";
import { readReplaceable, writeFileAtomic } from "../../host/files.ts";
import { isAlive } from "../../host/process-identity.ts";
import { endProcess, type HelperRecord } from "../supervisor/network/helper.ts";

/** `hub.json`. */
interface Stored {
  version: 1;
  /** Names the router's namespace. */
  router: string;
  helpers: Record<string, HelperRecord>;
  /** Where the tunnel's peers were last heard from, by public key. */
  endpoints: Record<string, string>;
}

function fresh(endpoints: Stored["endpoints"] = {}): Stored {
  return { version: 1, router: randomUUID(), helpers: {}, endpoints };
}

/** What the next hub needs in order to adopt this one's namespace and helpers. */
export class Records {
  readonly #path: string;
  #stored: Stored;
  #written = "";

  constructor(folder: string) {
    this.#path = join(folder, "hub.json");
    this.#stored = readReplaceable<Stored>(this.#path, 1) ?? fresh();
  }

  get router(): string {
    return this.#stored.router;
  }

  get endpoints(): Stored["endpoints"] {
    return this.#stored.endpoints;
  }

  set endpoints(endpoints: Stored["endpoints"]) {
    this.#write({ ...this.#stored, endpoints });
  }

  /** Of a helper that is alive. */
  get(name: string): HelperRecord | undefined {
    const record = this.#stored.helpers[name];
    return record && isAlive(record) ? record : undefined;
  }

  set(name: string, record: HelperRecord): void {
    this.#write({ ...this.#stored, helpers: { ...this.#stored.helpers, [name]: record } });
  }

  /** Ends every helper, and with them the namespace that they served. */
  async endAll(): Promise<void> {
    await Promise.all(Object.values(this.#stored.helpers).map(endProcess));
    this.#stored = fresh(this.endpoints);
  }

  /** A full disk must not keep a helper from being started again, so this never throws. The next call tries again. */
  flush(): void {
    const text = JSON.stringify(this.#stored);
    if (text === this.#written) return;
    ignoringErrors(() => {
      writeFileAtomic(this.#path, text);
      this.#written = text;
    });
  }

  #write(stored: Stored): void {
    this.#stored = stored;
    this.flush();
  }
}
