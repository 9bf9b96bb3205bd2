import { formatAddress, parseCidr, sizeOf } from "../../exports/sdk.ts";

/** Is set aside for benchmarks, so that no address names a real host. */
const fallbackRange = "198.18.0.0/15";

/** The pod addresses that are in use. */
export class AddressPool {
  readonly #used = new Set<string>();

  /** An address of each of the node's blocks, or undefined and nothing taken if one of them is full. */
  take(uid: string, podCIDRs: readonly string[]): string[] | undefined {
    const ranges = podCIDRs.length > 0 ? podCIDRs : [fallbackRange];
    const addresses = ranges.flatMap((range) => this.#firstFree(uid, range) ?? []);
    return addresses.length === ranges.length ? this.keep(addresses) : undefined;
  }

  keep(addresses: readonly string[]): string[] {
    for (const address of addresses) this.#used.add(address);
    return [...addresses];
  }

  release(address: string): void {
    this.#used.delete(address);
  }

  /** The search starts from the UID, so that replicas that share the fallback range hardly meet. */
  #firstFree(uid: string, range: string): string | undefined {
    const cidr = parseCidr(range);
    // A block keeps its first and last address, unless it is too small for that.
    const edge = sizeOf(cidr) > 2n ? 1n : 0n;
    const hosts = sizeOf(cidr) - 2n * edge;
    const start = BigInt(Number.parseInt(uid.slice(0, 8), 16) || 0);
    for (let step = 0n; step < hosts; step++) {
      const address = formatAddress({ bits: cidr.bits, value: cidr.value + edge + ((start + step) % hosts) });
      if (!this.#used.has(address)) return address;
    }
    return undefined;
  }
}
