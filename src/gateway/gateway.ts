/** Joins a real node's pods to the hubs of farlet's entries. It runs on the node's network. */

import { isDeepStrictEqual } from "node:util";
import { withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { gatewayLink, type GatewaySpec } from "../pods/protocol/gateway.ts";
import type { Logger } from "../telemetry/log.ts";
import { Dialer } from "./dialer.ts";
import type { Hub } from "./hubs.ts";
import { Link, runOnLink } from "./link.ts";
import type { GatewayOptions } from "./options.ts";
import { claimAddress, writeRecord } from "./record.ts";
import { farewellMs, Reviews } from "./reviews.ts";
import { gatewayRules } from "./rules.ts";
import { Surroundings } from "./surroundings.ts";

function cutOff(hubs: GatewaySpec["hubs"], trouble: string): GatewaySpec["hubs"] {
  return hubs.map((hub) => ({ ...hub, trouble }));
}

class Gateway {
  readonly #client: KubeClient;
  readonly #options: GatewayOptions;
  readonly #log: Logger;
  readonly #link: Link;
  readonly #around: Surroundings;
  readonly #reviews = new Reviews();
  /** By the hub's public key. */
  readonly #dialers = new Map<string, Dialer>();
  #spec: GatewaySpec | undefined;

  constructor(client: KubeClient, link: Link, options: GatewayOptions, log: Logger) {
    this.#client = client;
    this.#link = link;
    this.#options = options;
    this.#log = log;
    this.#around = new Surroundings(client, options, log, this.#reviews.ask);
  }

  async serve(signal: AbortSignal): Promise<void> {
    const publicKey = await this.#link.open(signal);
    await this.#around.start(signal);
    const hubs = cutOff(this.#around.record?.spec.hubs ?? [], "its gateway is starting");
    const first = { publicKey, podRanges: this.#options.podRanges, pods: this.#around.podAddresses, hubs };
    this.#spec = { ...first, address: await claimAddress(this.#client, this.#around.node, first, signal) };
    this.#log.info({ address: this.#spec.address }, "ready");
    await this.#reviews.run(() => this.#review(this.#spec as GatewaySpec, signal), this.#log, signal);
  }

  /** Hubs would otherwise believe in its session for minutes. Its rights may have been removed together with its pod. */
  async leave(): Promise<void> {
    await Promise.allSettled(Array.from(this.#dialers.values(), (dialer) => dialer.stop()));
    if (!this.#spec) return;
    const hubs = cutOff(this.#spec.hubs, "its gateway has stopped");
    const spec = { ...this.#spec, hubs };
    await withDeadline(farewellMs, undefined, (signal) =>
      writeRecord(this.#client, this.#around.node, spec, signal),
    ).catch((error: unknown) => this.#log.warn({ error: messageOf(error) }, "cannot tell the hubs that it stops"));
  }

  async #review(before: GatewaySpec, signal: AbortSignal): Promise<void> {
    const { hubs, pods, podAddresses, node } = this.#around;
    const served = hubs.filter(({ refusal }) => !refusal);
    const failure = await this.#connect(before.address, pods, served).then(
      () => undefined,
      (error: unknown) => `its gateway cannot set up the node: ${messageOf(error)}`,
    );
    const reports = hubs.map(({ publicKey, entry, refusal }) => {
      const trouble = refusal ?? failure ?? this.#dialers.get(publicKey)?.trouble;
      const report = { publicKey, ...(trouble && { trouble }), ...(refusal && { isRefused: true }) };
      if (!before.hubs.some((told) => isDeepStrictEqual(told, report)))
        this.#log.info({ entry, trouble }, trouble ? "a hub is not connected" : "a hub is connected");
      return report;
    });
    this.#spec = { ...before, pods: podAddresses, hubs: reports };
    if (!isDeepStrictEqual(this.#spec, this.#around.record?.spec))
      await writeRecord(this.#client, node, this.#spec, signal);
    if (failure) throw new Error(failure);
  }

  async #connect(address: string, pods: string[], hubs: Hub[]): Promise<void> {
    for (const [key, dialer] of this.#dialers) {
      if (hubs.some(({ publicKey }) => publicKey === key)) continue;
      await dialer.stop();
      this.#dialers.delete(key);
    }
    const ranges = hubs.flatMap((hub) => hub.ranges);
    const routes = ranges.map((range) => `${range} dev ${gatewayLink}`);
    await this.#link.route({ address, rules: gatewayRules({ address, pods, hubs: ranges }), routes });
    for (const hub of hubs) {
      const dialer = this.#dialers.get(hub.publicKey);
      if (dialer) dialer.follow(hub);
      else this.#dialers.set(hub.publicKey, new Dialer(this.#link, hub, this.#reviews.ask));
    }
  }
}

export function runGateway(
  client: KubeClient,
  options: GatewayOptions,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const link = new Link(gatewayLink, "farlet-gateway");
  return runOnLink(link, new Gateway(client, link, options, log), signal);
}
