import { isDeepStrictEqual } from "node:util";
import type { Changes } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { routerAddress, type PodNetworkSpec, type TunnelSpec } from "../../protocol/network.ts";
import type { PodState } from "../pod-state.ts";
import { replaceRoutes, retryMs, type JobRouter } from "./job-router.ts";
import type { Link } from "./link.ts";
import type { NetworkNamespace } from "./namespace.ts";
import { tunnelMtu } from "./wireguard.ts";

/** The link of a pod in a job, to the router there. */
export class TunnelLink implements Link {
  readonly changes: Changes;
  readonly #pod: PodState;
  readonly #namespace: NetworkNamespace;
  readonly #far: JobRouter;
  #isAttached = false;
  /** What is in force. */
  #applied: TunnelSpec | undefined;
  #failure: string | undefined;

  constructor(namespace: NetworkNamespace, pod: PodState, router: JobRouter) {
    this.changes = router.changes;
    this.#pod = pod;
    this.#namespace = namespace;
    this.#far = router;
    void this.#keep();
  }

  get isUp(): boolean {
    return this.#applied !== undefined && this.#far.isUp;
  }

  get trouble(): Link["trouble"] {
    return this.#failure === undefined ? this.#far.trouble : { message: this.#failure, isFinal: true };
  }

  get #spec(): PodNetworkSpec & { tunnel: TunnelSpec } {
    return this.#pod.spec.network as PodNetworkSpec & { tunnel: TunnelSpec };
  }

  async #keep(): Promise<void> {
    const { left, changes } = this.#pod;
    while (!left.aborted) {
      this.#failure = await this.#apply().then(() => undefined, messageOf);
      this.changes.notify();
      if (this.#failure) await sleep(retryMs, left);
      else await changes.until(() => !isDeepStrictEqual(this.#spec.tunnel, this.#applied), Infinity, left);
    }
  }

  async #apply(): Promise<void> {
    const { address, hostPorts, tunnel } = this.#spec;
    const { left } = this.#pod;
    this.#far.follow(tunnel);
    await this.changes.until(() => this.#far.router, Infinity, left);
    const { router } = this.#far;
    if (!router) return;
    if (!this.#isAttached) await router.attach(this.#namespace, address);
    this.#isAttached = true;
    // The pod's link stays wide for what goes outside.
    const ranges = { before: this.#applied?.routes ?? [], after: tunnel.routes };
    await replaceRoutes(this.#namespace, ranges, { via: routerAddress, mtu: tunnelMtu });
    if (hostPorts.length > 0) {
      await this.changes.until(() => router.uplink.helper.pid ?? router.uplink.helper.trouble, Infinity, left);
      await router.uplink.open(address, hostPorts);
    }
    this.#applied = tunnel;
  }
}
