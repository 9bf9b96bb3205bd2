/** Joins a real node's pods to the hubs of farlet's entries. It runs on the node's network. */

import { isDeepStrictEqual } from "node:util";
import { childController } from "../async/abort.ts";
import { Changes, inSeconds } from "../async/changes.ts";
import { sleep, withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { readReplaceable, writeFileAtomic } from "../host/files.ts";
import type { KubeClient } from "../kube/client/client.ts";
import type { GatewaySpec } from "../pods/protocol/gateway.ts";
import { newKeys } from "../pods/supervisor/network/wireguard.ts";
import type { Logger } from "../telemetry/log.ts";
import { Dialer } from "./dialer.ts";
import type { Hub } from "./hubs.ts";
import { Link, runFolder } from "./link.ts";
import type { GatewayOptions } from "./options.ts";
import { claimAddress, writeRecord } from "./record.ts";
import { Surroundings } from "./surroundings.ts";

/** The node's routes change without a word. */
const reviewSeconds = 30;
const retrySeconds = 2;
/** Changes that come together share one pass. */
const gatherMs = 50;
const farewellMs = 3000;

/** They last as long as the pod, so hubs still know a gateway whose container was started again. */
function ownKeys(): ReturnType<typeof newKeys> {
  const path = `${runFolder}/keys.json`;
  const keys = readReplaceable<ReturnType<typeof newKeys> & { version: 1 }>(path, 1) ?? { version: 1, ...newKeys() };
  writeFileAtomic(path, JSON.stringify(keys));
  return keys;
}

function cutOff(hubs: GatewaySpec["hubs"], trouble: string): GatewaySpec["hubs"] {
  return hubs.map((hub) => ({ ...hub, trouble }));
}

class Gateway {
  readonly #client: KubeClient;
  readonly #options: GatewayOptions;
  readonly #log: Logger;
  readonly #link: Link;
  readonly #around: Surroundings;
  readonly #changes = new Changes();
  #isDue = false;
  /** By the hub's public key. */
  readonly #dialers = new Map<string, Dialer>();
  #spec: GatewaySpec | undefined;

  constructor(client: KubeClient, link: Link, options: GatewayOptions, log: Logger) {
    this.#client = client;
    this.#link = link;
    this.#options = options;
    this.#log = log;
    this.#around = new Surroundings(client, options, log, this.#changed);
  }

  readonly #changed = (): void => {
    this.#isDue = true;
    this.#changes.notify();
  };

  async serve(signal: AbortSignal): Promise<void> {
    const { privateKey, publicKey } = ownKeys();
    await this.#link.open(privateKey, signal);
    await this.#around.start(signal);
    const hubs = cutOff(this.#around.record?.spec.hubs ?? [], "its gateway is starting");
    const first = { publicKey, podRanges: this.#options.podRanges, pods: this.#around.podAddresses, hubs };
    this.#spec = { ...first, address: await claimAddress(this.#client, this.#around.node, first, signal) };
    this.#log.info({ address: this.#spec.address }, "ready");
    while (!signal.aborted) {
      this.#isDue = false;
      const failure = await this.#review(this.#spec, signal).then(() => undefined, messageOf);
      if (failure && !signal.aborted) this.#log.warn({ error: failure }, "cannot bring the gateway up to date");
      await this.#changes.until(() => this.#isDue, inSeconds(failure ? retrySeconds : reviewSeconds), signal);
      await sleep(gatherMs, signal);
    }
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
    await this.#link.route({ address, pods, hubs: hubs.flatMap(({ ranges }) => ranges) });
    for (const hub of hubs) {
      const dialer = this.#dialers.get(hub.publicKey);
      if (dialer) dialer.follow(hub);
      else this.#dialers.set(hub.publicKey, new Dialer(this.#link, hub, this.#changed));
    }
  }
}

/** Runs until the signal aborts, and throws if wireguard-go ends. Either way it leaves nothing on the node. */
export async function runGateway(
  client: KubeClient,
  options: GatewayOptions,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const running = childController(signal);
  const link = new Link();
  void link.ended.then((cause) => running.abort(new Error(cause)));
  const gateway = new Gateway(client, link, options, log);
  try {
    await gateway.serve(running.signal);
    if (!signal.aborted) throw running.signal.reason;
  } finally {
    running.abort();
    await gateway.leave();
    await link.close();
  }
}
