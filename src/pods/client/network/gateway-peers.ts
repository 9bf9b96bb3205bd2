import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { NodeDescription, ProviderContext } from "../../../sdk/provider.ts";
import { hubAnnotation, hubLabel, type HubContact } from "../../protocol/gateway.ts";
import type { HubStatus } from "../../protocol/hub.ts";
import { reachability, unknownReachability } from "./conditions.ts";
import { planGateways, type GatewayFacts, type GatewayPlan } from "./gateway-plan.ts";
import { Gateways } from "./gateways.ts";
import type { Whereabouts } from "./hub-whereabouts.ts";
import type { NetworkOptions } from "./options.ts";

/** The gateways of one entry's hub: what the hub is to know of them, and what the nodes say to and of them. */
export class GatewayPeers {
  /** Set while the cluster has a gateway. The last farlet's holds until this one knows, so that gateways stay on. */
  contact: HubContact | undefined;
  readonly #context: ProviderContext<NetworkOptions>;
  #gateways: Gateways | undefined;
  /** Undefined in a cluster without a gateway. */
  #plan: GatewayPlan | undefined;
  /** What the plan was made from. */
  #sources: unknown[] | undefined;
  /** Names the time since the hub last became ready. */
  #run: string | undefined;

  constructor(context: ProviderContext<NetworkOptions>) {
    this.#context = context;
  }

  /** Call it once farlet is known to have the rights. */
  watch(onChange: () => void): void {
    if (this.#context.options.network !== "host") this.#gateways ??= new Gateways(this.#context, onChange);
  }

  /** A hub that was configured meanwhile would drop its gateways. */
  get isLoading(): boolean {
    return this.#gateways !== undefined && !this.#sources;
  }

  /** The cluster has one. */
  get areKnown(): boolean {
    return Boolean(this.#gateways?.found?.gateways.length);
  }

  get peers(): GatewayPlan["peers"] {
    return this.#plan?.peers ?? {};
  }

  get routes(): string[] {
    return this.#plan?.routes ?? [];
  }

  get onNodes(): Required<Pick<NodeDescription, "labels" | "annotations" | "conditions">> {
    const { contact } = this;
    return {
      labels: contact ? { [hubLabel]: "true" } : {},
      annotations: contact ? { [hubAnnotation]: JSON.stringify(contact) } : {},
      conditions: [contact && !this.#sources ? unknownReachability : reachability(this.#plan?.lacking)],
    };
  }

  /** Says whether the hub must be told. `ranges` only grow. */
  review(
    own: Pick<GatewayFacts, "publicKey" | "ranges" | "serviceRanges">,
    hub: (HubStatus & { whereabouts: Whereabouts }) | undefined,
  ): boolean {
    const found = this.#gateways?.found;
    if (!found) return false;
    const { ready, port, heard, whereabouts } = hub ?? {};
    const forHub = (): unknown => [this.isLoading, this.peers, this.routes];
    const before = forHub();
    const sources = [found, own.ranges.length, heard?.join()];
    if (sources.some((source, index) => source !== this.#sources?.[index])) {
      this.#sources = sources;
      this.#plan = found.gateways.length > 0 ? planGateways({ ...found, ...own, heard }) : undefined;
    }
    const run = (this.#run = ready ? (this.#run ?? randomUUID()) : undefined);
    if (!this.#plan) this.contact = undefined;
    else if (run && port && whereabouts && (run !== this.contact?.run || port !== this.contact.port))
      this.contact = { publicKey: own.publicKey, port, run, ...whereabouts };
    return !isDeepStrictEqual(before, forHub());
  }
}
