const size = 2 ** 17 - 2;

/** Pod addresses from 198.18.0.0/15, which is set aside for benchmarks, so that none names a real host. */
export class AddressPool {
  readonly #used = new Set<string>();

  /** The search starts from the UID, so that after a restart a new pod hardly meets one that is not yet adopted. */
  take(uid: string): string | undefined {
    if (this.#used.size >= size) return undefined;
    for (let index = Number.parseInt(uid.slice(0, 8), 16) || 0; ; index++) {
      const host = (index % size) + 1;
      const address = `198.${18 + (host >> 16)}.${(host >> 8) & 255}.${host & 255}`;
      if (!this.#used.has(address)) return this.keep(address);
    }
  }

  keep(address: string): string {
    this.#used.add(address);
    return address;
  }

  release(address: string): void {
    this.#used.delete(address);
  }
}
