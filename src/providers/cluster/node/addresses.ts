import { sameJson } from "../../../exports/kube.ts";
import { type Cause, contains, parseAddress } from "../../../exports/sdk.ts";
import { remapBy, type Remap } from "../remap.ts";
import { addressPlan, type AddressPlan, type NetworkFacts } from "./address-plan.ts";

const withheld: Remap = () => undefined;

/** Pods' addresses as the other cluster is shown them. */
export class Addresses {
  toRemote: Remap = withheld;
  /** Those of a sound TunnelEndpoint, whether or not it is connected. */
  aliases: NonNullable<NetworkFacts["tunnel"]> = {};
  readonly #onClash: () => void;
  #toHome: Remap = withheld;
  #plan: AddressPlan = { shown: [], taken: [] };
  #inputs: unknown;
  /** A remote pod that was met within a range of home's. It stands for the remote's ranges where its nodes show none. */
  #clash: string | undefined;

  constructor(onClash: () => void) {
    this.#onClash = onClash;
  }

  get arePublished(): boolean {
    return this.toRemote !== withheld;
  }

  get problem(): Cause | undefined {
    return this.#plan.problem;
  }

  get shownRanges(): string[] {
    return this.#plan.shown;
  }

  toHome(text: string): string | undefined {
    const shown = this.#toHome(text);
    const address = parseAddress(shown ?? "");
    if (!address || !this.#plan.taken.some((range) => contains(range, address))) return shown;
    this.#clash = `${text}/${address.bits}`;
    this.#onClash();
    return undefined;
  }

  /** Says whether anything may be shown otherwise now. */
  follow(facts: NetworkFacts, isReachable: boolean): boolean {
    const inputs = { ...facts, remoteRanges: [...facts.remoteRanges, ...(this.#clash ? [this.#clash] : [])] };
    if (sameJson([inputs, isReachable], this.#inputs)) return false;
    this.#inputs = [inputs, isReachable];
    this.#plan = addressPlan(inputs);
    const passes = isReachable && !this.#plan.problem;
    const isSound = facts.network === "tunnel" && this.#plan.problem?.reason !== "TunnelInvalid";
    const { remotePods, homePods } = (this.aliases = (isSound && facts.tunnel) || {});
    this.#toHome = passes ? remapBy(remotePods) : withheld;
    this.toRemote = passes ? remapBy(homePods) : withheld;
    return true;
  }
}
