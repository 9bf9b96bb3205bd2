import QuickLRU from "quick-lru";
import { isConflict, isOlderVersion, logRetry, type Node, resources, restoreSince } from "../../exports/kube.ts";
import { backoffMs, type ProviderContext, obtain, sleep } from "../../exports/sdk.ts";
import { Ledger, ledgerAnnotation, readLedger, type LedgerEntry } from "./ledger.ts";
import type { ModulesOptions } from "./options.ts";

/** One base's ledger, for as long as its node is ours. */
export interface KeptLedger {
  ledger: Ledger;
  /** Whether the Node has the ledger as it is now. If not, it is written, and `onStored` follows. */
  store(onStored: () => void): boolean;
}

interface LastKnown {
  text?: string;
  isOnNode: boolean;
  /** What this process last wrote, which a restore of etcd takes back. `at` is by `performance.now`. */
  wrote?: { text: string; version: string | undefined; at: number };
}

/** Keeps each base's ledger on its Node, where it outlives farlet and reaches the other replicas. */
export class LedgerStore {
  readonly #context: ProviderContext<ModulesOptions>;
  /** By node. A Node is deleted while its base is cut off, and the base may come back with all its modules. */
  readonly #last: QuickLRU<string, LastKnown>;

  constructor(context: ProviderContext<ModulesOptions>) {
    this.#context = context;
    this.#last = new QuickLRU({ maxSize: 4 * context.options.maxBases });
  }

  /** Takes a Node from the watch, or with undefined its deletion. */
  seen(name: string, node: Node | undefined): void {
    const [last, text] = [this.#lastOf(name), node?.metadata?.annotations?.[ledgerAnnotation]];
    last.text = text ?? last.text;
    last.isOnNode = text !== undefined;
  }

  /** As last seen. */
  entriesOf(name: string): LedgerEntry[] {
    return readLedger(this.#lastOf(name).text ?? "") ?? [];
  }

  /** Gives undefined once the term has ended. The watch will not do: it may lack what the last holder wrote. */
  open(name: string, term: AbortSignal): Promise<KeptLedger | undefined> {
    return this.#retry(name, "cannot read which modules farlet has installed", term, async () => {
      const node = await this.#context.client.find(resources.nodes, { name }, { signal: term });
      const onNode = node?.metadata?.annotations?.[ledgerAnnotation];
      if (onNode !== undefined && !readLedger(onNode)) {
        throw new Error(`the annotation ${ledgerAnnotation} is damaged or of a newer farlet: mend it or take it off`);
      }
      const stored = readLedger(onNode ?? this.#lastOf(name).text ?? "");
      const undone = readLedger(this.#undoneWrite(name, node) ?? "");
      const entries = undone ? [...(stored ?? []), ...undone] : stored;
      return this.#keep(name, new Ledger(entries, performance.now()), onNode, term);
    });
  }

  #keep(name: string, ledger: Ledger, written: string | undefined, term: AbortSignal): KeptLedger {
    const { client, holds } = this.#context;
    let isWriting = false;
    const write = async (): Promise<void> => {
      const node = await client.get(resources.nodes, { name }, { signal: term });
      if (!holds(name)) throw new Error("the node has passed to another replica");
      const { text } = ledger;
      const metadata = { ...node.metadata, annotations: { ...node.metadata?.annotations, [ledgerAnnotation]: text } };
      const at = performance.now();
      const updated = await client.update(resources.nodes, { ...node, metadata }, { signal: term });
      written = text;
      Object.assign(this.#lastOf(name), {
        text,
        isOnNode: true,
        wrote: { text, version: updated.metadata?.resourceVersion, at },
      });
    };
    const store = (onStored: () => void): boolean => {
      if (isWriting) return false;
      if (written === ledger.text && this.#lastOf(name).isOnNode && !this.#undoneWrite(name)) return true;
      isWriting = true;
      void this.#retry(name, "cannot record which modules farlet installs", term, write).then(() => {
        isWriting = false;
        if (!term.aborted) onStored();
      });
      return false;
    };
    return { ledger, store };
  }

  /** The ledger that we last wrote, if the cluster has since gone back to before that. */
  #undoneWrite(name: string, node?: Node): string | undefined {
    const { wrote } = this.#lastOf(name);
    if (!wrote) return undefined;
    const isOlder = isOlderVersion(node?.metadata?.resourceVersion, wrote.version);
    return isOlder || restoreSince(this.#context.client, wrote.at) ? wrote.text : undefined;
  }

  async #retry<T>(node: string, what: string, term: AbortSignal, work: () => Promise<T>): Promise<T | undefined> {
    for (let failures = 1; !term.aborted; failures++) {
      try {
        return await work();
      } catch (error) {
        // At first the Node may not be there yet, and its status is being written.
        if (failures > 4 && !isConflict(error) && !term.aborted)
          logRetry(this.#context.log, { node }, what, error, failures - 4);
        await sleep(backoffMs({ initialMs: 50, maxMs: 10_000 }, failures), term);
      }
    }
    return undefined;
  }

  #lastOf(name: string): LastKnown {
    return obtain(this.#last, name, () => ({ isOnNode: false }));
  }
}
