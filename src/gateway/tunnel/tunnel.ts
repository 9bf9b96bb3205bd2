/** Joins a real node's pods to those of another cluster, as farlet's plan says. It runs on the node's network. */

import { isDeepStrictEqual } from "node:util";
import { sleep, withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { formatCidr, parseCidr, widened } from "../../data/ip.ts";
import { readIfExists } from "../../host/files.ts";
import { routesIn } from "../../host/routes.ts";
import * as resources from "../../kube/api/resources.ts";
import type { ConfigMap, Pod } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import { planOf, reportAnnotation, tunnelName, type TunnelReport } from "../../pods/protocol/peering.ts";
import type { Logger } from "../../telemetry/log.ts";
import { Link, runOnLink } from "../link.ts";
import { addressesIn, podsOfNode } from "../node-pods.ts";
import type { TunnelOptions } from "../options.ts";
import { farewellMs, Reviews } from "../reviews.ts";
import { layoutOf } from "./layout.ts";
import { Peers } from "./peers.ts";

const probeEveryMs = 1000;

/** In blocks of /16, so that the routes of pods and nodes that come and go change nothing. */
function routedBeside(link: string): string[] {
  const routes = routesIn(readIfExists("/proc/net/route") ?? "");
  // One as wide as half of all addresses only stands in for the default route.
  const others = routes.filter((route) => route.link !== link && route.prefix >= 8);
  return [...new Set(others.map(({ range }) => formatCidr(widened(parseCidr(range), 16))))].sort();
}

class Tunnel {
  readonly #client: KubeClient;
  readonly #link: Link;
  readonly #options: TunnelOptions;
  readonly #log: Logger;
  readonly #reviews = new Reviews();
  readonly #plans: Informer<ConfigMap>;
  readonly #pods: Informer<Pod> | undefined;
  readonly #peers: Peers;
  /** Probing must go on while the API server does not answer, and takes turns with changes of the peers. */
  #turn: Promise<unknown> = Promise.resolve();
  #told: TunnelReport | undefined;

  constructor(client: KubeClient, link: Link, options: TunnelOptions, log: Logger) {
    [this.#client, this.#link, this.#options, this.#log] = [client, link, options, log];
    const { ask } = this.#reviews;
    const selection = { namespace: options.pod.namespace, fieldSelector: `metadata.name=${tunnelName}` };
    this.#plans = new Informer(client, resources.configMaps, { ...selection, log, onChange: ask });
    this.#pods = options.podRanges.length > 0 ? podsOfNode(client, options.node, log, ask) : undefined;
    this.#peers = new Peers(link, ask);
  }

  /** Of this peering alone, since no other on the node has its port. */
  get #table(): number {
    return 100_000 + this.#options.port;
  }

  get #rule(): string {
    return `pref 50 iif ${this.#link.name} lookup ${this.#table}`;
  }

  async serve(signal: AbortSignal): Promise<void> {
    const { port } = this.#options;
    const publicKey = await this.#link.open(signal);
    await this.#link.set([["listen_port", port]]).catch((error: unknown) => {
      throw new Error(`cannot open the UDP port ${port}: ${messageOf(error)}`, { cause: error });
    });
    await this.#dropRule();
    await this.#link.ip(`rule add ${this.#rule}`);
    const informers = [this.#plans, ...(this.#pods ? [this.#pods] : [])];
    await Promise.all(informers.map((informer) => Promise.race([informer.synced, informer.run(signal)])));
    this.#log.info({ port }, "ready");
    await Promise.all([
      this.#reviews.run(() => this.#review(publicKey, signal), this.#log, signal),
      this.#keepProbing(signal),
    ]);
  }

  /** farlet then chooses another border at once. Its rights may have been removed together with its pod. */
  async leave(): Promise<void> {
    const told = this.#told;
    if (told)
      await withDeadline(farewellMs, undefined, (signal) =>
        this.#tell({ ...told, trouble: "it has stopped" }, signal),
      ).catch((error: unknown) => this.#log.warn({ error: messageOf(error) }, "cannot tell farlet that it stops"));
    this.#peers.close();
    await this.#dropRule();
  }

  /** These outlast the link, so a gateway that was killed has left them. Each command fails if there is nothing. */
  async #dropRule(): Promise<void> {
    await Promise.allSettled(
      [`rule delete ${this.#rule}`, `route flush table ${this.#table}`].map((words) => this.#link.ip(words)),
    );
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }

  async #keepProbing(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#inTurn(() => this.#peers.probe()).catch((error: unknown) =>
        this.#log.warn({ error: messageOf(error) }, "cannot call a peer"),
      );
      await sleep(probeEveryMs, signal);
    }
  }

  async #review(publicKey: string, signal: AbortSignal): Promise<void> {
    const failure = await this.#follow(publicKey).then(
      () => undefined,
      (error: unknown) => `it cannot set up its node: ${messageOf(error).slice(0, 500)}`,
    );
    const report: TunnelReport = {
      version: 1,
      publicKey,
      port: this.#options.port,
      routed: routedBeside(this.#link.name),
      pods: addressesIn(this.#pods),
      hears: this.#peers.hears,
      ...(failure && { trouble: failure }),
    };
    if (!isDeepStrictEqual(report, this.#told)) await this.#tell(report, signal);
    if (failure) throw new Error(failure);
  }

  /** Without a plan for it, it keeps what it has. */
  async #follow(publicKey: string): Promise<void> {
    const plan = planOf(this.#plans.values()[0]);
    const layout = plan && layoutOf(plan, { link: this.#link.name, table: this.#table, publicKey });
    if (!layout) return;
    await this.#link.route(layout);
    await this.#inTurn(() => this.#peers.follow(layout.address, layout.peers));
  }

  /** Through the status, since the right to patch a pod would let it change the other gateways' images. */
  async #tell(report: TunnelReport, signal: AbortSignal): Promise<void> {
    const patch = { metadata: { annotations: { [reportAnnotation]: JSON.stringify(report) } } };
    await this.#client.patch(resources.pods, this.#options.pod, patch, {
      type: "merge",
      subresource: "status",
      signal,
    });
    if (!isDeepStrictEqual(report.hears, this.#told?.hears)) {
      const verdicts = Object.values(report.hears);
      const answering = verdicts.filter(Boolean).length;
      this.#log.info({ answering, silent: verdicts.length - answering }, "its peers have changed");
    }
    this.#told = report;
  }
}

export function runTunnel(client: KubeClient, options: TunnelOptions, log: Logger, signal: AbortSignal): Promise<void> {
  const link = new Link(`farlet${options.port}`, `farlet-tunnel-${options.port}`);
  return runOnLink(link, new Tunnel(client, link, options, log), signal);
}
