import { sameJson } from "../../../exports/kube.ts";
import { type Cause, contains, parseAddress, parseNetwork, withinAny } from "../../../exports/sdk.ts";
import { type RangeAlias, remapBy, type Remap } from "../remap.ts";
import { addressPlan, isTunnelled, type AddressPlan, type NetworkFacts } from "./address-plan.ts";

const withheld: Remap = () => undefined;

/** farlet knows all that its own tunnel leads to, so it shows no other address. */
function carriedBy(aliases: readonly RangeAlias[] = [], bypassed: readonly string[] = []): Remap {
  const isCarried = withinAny(aliases.map(({ cidr }) => parseNetwork(cidr)));
  const [isBypassed, remap] = [withinAny(bypassed.map(parseNetwork)), remapBy(aliases)];
  return (address) => (isCarried(address) && !isBypassed(address) ? remap(address) : undefined);
}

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
    const isSound = isTunnelled(facts.network) && this.#plan.problem?.reason !== "TunnelInvalid";
    const { remotePods, homePods } = (this.aliases = (isSound && facts.tunnel) || {});
    const remap: typeof carriedBy = facts.network === "gateway" ? carriedBy : remapBy;
    this.#toHome = passes ? remap(remotePods) : withheld;
    this.toRemote = passes ? remap(homePods, facts.bypassed) : withheld;
    return true;
  }
}
