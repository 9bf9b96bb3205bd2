import { formatAddress, parseCidr, sizeOf } from "../../../data/ip.ts";
import type { PodNetworkSpec } from "../../protocol/network.ts";

export type Lease = Pick<PodNetworkSpec, "address" | "range" | "serial">;

/** Which pod has which address. The pods' specs are its only record, so no crash can leave one taken that no pod has. */
export class Addresses<T extends Lease = Lease> {
  readonly #byPod = new Map<string, T>();
  readonly #byAddress = new Map<string, string>();
  /** By range, the offset that was given last. */
  readonly #last = new Map<string, bigint>();
  #serial = 0;

  get leases(): T[] {
    return [...this.#byPod.values()];
  }

  entries(): Iterable<[uid: string, lease: T]> {
    return this.#byPod;
  }

  of(uid: string): T | undefined {
    return this.#byPod.get(uid);
  }

  /** Takes up what a pod's spec says. A pod that has ended keeps its spec, and loses its address to a later one. */
  adopt(uid: string, lease: T): void {
    const rival = this.#byAddress.get(lease.address);
    if (rival !== undefined && rival !== uid) {
      if ((this.#byPod.get(rival)?.serial ?? 0) > lease.serial) return;
      this.release(rival);
    }
    this.release(uid);
    this.#byPod.set(uid, lease);
    this.#byAddress.set(lease.address, uid);
    if (lease.serial < this.#serial) return;
    this.#serial = lease.serial;
    this.#last.set(lease.range, parseCidr(`${lease.address}/32`).value - parseCidr(lease.range).value);
  }

  /** The next free address of the first range that has one, to be adopted. Going round keeps a freed one unused for longest. */
  next(ranges: readonly string[]): Lease | undefined {
    for (const range of ranges) {
      const cidr = parseCidr(range);
      // Tools take the first two for the network's and its router's, and the last for broadcasts.
      const hosts = sizeOf(cidr) - 3n;
      const last = this.#last.get(range) ?? 1n;
      for (let step = 0n; step < hosts; step++) {
        const address = formatAddress({ ...cidr, value: cidr.value + 2n + ((last - 1n + step) % hosts) });
        if (!this.#byAddress.has(address)) return { address, range, serial: this.#serial + 1 };
      }
    }
    return undefined;
  }

  /** Tells whether the pod had one. */
  release(uid: string): boolean {
    this.#byAddress.delete(this.#byPod.get(uid)?.address ?? "");
    return this.#byPod.delete(uid);
  }
}
