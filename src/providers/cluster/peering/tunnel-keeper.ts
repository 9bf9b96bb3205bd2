import {
  type ConfigMap,
  FailureLog,
  Informer,
  type InformerOptions,
  isConflict,
  type KubeClient,
  type Node,
  nodeCondition,
  type Pod,
  resources,
  sameJson,
  WorkQueue,
} from "../../../exports/kube.ts";
import { planKey, planOf, tunnelName, type TunnelPlan } from "../../../exports/pods.ts";
import { type Logger, messageOf, type ProviderContext } from "../../../exports/sdk.ts";
import { type TunnelEndpoint, tunnelEndpoints } from "../node/kinds.ts";
import type { Remote } from "../remote/remote.ts";
import { planTunnel, type Planned, type SideFacts } from "./plan.ts";
import {
  peeringLabel,
  peeringPrefix,
  type PeeringRecord,
  recordIn,
  recordName,
  recordRef,
  type SideRecord,
} from "./record.ts";

type Gateways = NonNullable<PeeringRecord["gateways"]>;

function networkPartOf(node: Node): Node {
  const { metadata: { labels, annotations } = {}, spec: { podCIDR, podCIDRs } = {}, status } = node;
  const ready = { type: "Ready", status: nodeCondition(node, "Ready")?.status ?? "Unknown" };
  return {
    metadata: { labels, annotations },
    spec: { podCIDR, podCIDRs },
    status: { addresses: status?.addresses, conditions: [ready] },
  };
}

/** One cluster's gateways, their nodes and their plan. */
class Side {
  readonly informers: Pick<Informer<object>, "run" | "hasSynced" | "synced">[];
  readonly #nodes: Informer<Node>;
  readonly #pods: Informer<Pod>;
  readonly #plans: Informer<ConfigMap>;
  readonly #client: KubeClient;
  readonly #namespace: string;
  /** The newest, which the watch may not have brought yet. */
  #plan: TunnelPlan | undefined;
  readonly writes: WorkQueue<"plan">;

  constructor(client: KubeClient, namespace: string, log: Logger, changed: () => void) {
    [this.#client, this.#namespace] = [client, namespace];
    const failures = new FailureLog(client, log, `give the gateways in ${namespace} their plan`);
    // A cluster that does not answer holds up only its own plan.
    this.writes = new WorkQueue({
      name: "tunnel_plans",
      concurrency: 1,
      backoff: { initialMs: 250, maxMs: 5000 },
      work: (_, signal) => this.#write(signal).then(() => failures.recovered()),
      onError: (_, error) => isConflict(error) || failures.failed(error),
    });
    const watch = <T>(onChange: () => void): InformerOptions<T> => ({ log, onChange, onDelete: onChange });
    this.#nodes = new Informer(client, resources.nodes, {
      ...watch(changed),
      transform: networkPartOf,
      onChange: (now, before) => sameJson(now, before, "resourceVersion") || changed(),
    });
    this.#pods = new Informer(client, resources.pods, { ...watch(changed), namespace });
    const ofPlan = { namespace, fieldSelector: `metadata.name=${tunnelName}` };
    this.#plans = new Informer(client, resources.configMaps, { ...watch(() => this.writes.add("plan")), ...ofPlan });
    this.informers = [this.#nodes, this.#pods, this.#plans];
  }

  facts(record: SideRecord): SideFacts {
    const plan = this.#plan ?? planOf(this.#plans.values()[0]);
    return { record, nodes: this.#nodes.values(), pods: this.#pods.values(), plan };
  }

  follow(plan: TunnelPlan): void {
    this.#plan = plan;
    this.writes.add("plan");
  }

  async #write(signal: AbortSignal): Promise<void> {
    if (!this.#plan) return;
    const [stored] = this.#plans.values();
    const data = { [planKey]: JSON.stringify(this.#plan) };
    if (sameJson(stored?.data, data)) return;
    const metadata = { namespace: this.#namespace, name: tunnelName };
    if (stored) await this.#client.update(resources.configMaps, { ...stored, data }, { signal });
    else await this.#client.create(resources.configMaps, { metadata, data }, { signal });
  }
}

/** Runs the tunnel of `network: gateway`: plans it for the gateways of both sides, and keeps its TunnelEndpoint. */
export async function keepTunnel(context: ProviderContext, { client: remoteClient, origin }: Remote): Promise<void> {
  const { client, node: name, log, signal } = context;
  const failures = new FailureLog(client, log, `keep the TunnelEndpoint ${name}`);
  const queue: WorkQueue<"tunnel"> = new WorkQueue({
    name: "tunnel",
    concurrency: 1,
    backoff: { initialMs: 250, maxMs: 5000 },
    work: () => reconcile().then(() => failures.recovered()),
    onError: (_, error) => isConflict(error) || failures.failed(error),
  });
  const changed = (): void => queue.add("tunnel");
  const home = new Side(client, `${peeringPrefix}${name}`, log, changed);
  const remote = new Side(remoteClient, `${peeringPrefix}${origin}`, log, changed);
  const endpoints = new Informer(client, tunnelEndpoints, { log, onChange: changed, onDelete: changed });
  const ofRecord = { namespace: recordRef(name).namespace, fieldSelector: `metadata.name=${recordName}` };
  const records = new Informer(client, resources.secrets, { ...ofRecord, log, onChange: changed });
  const informers = [endpoints, records, ...home.informers, ...remote.informers];
  /** The last that was planned. Aliases are chosen at random, so a pass must not go by a watch that lags. */
  let last: TunnelEndpoint | undefined;

  function plan(
    gateways: Gateways,
    stored: TunnelEndpoint | undefined,
  ): Pick<TunnelEndpoint, "spec" | "status"> & Partial<Planned> {
    const ofOtherPeers = endpoints
      .values()
      .flatMap(({ metadata, spec }) => (metadata?.name === name ? [] : (spec?.remotePods ?? [])))
      .map(({ cidr, seenAs = "None" }) => (seenAs === "None" ? cidr : seenAs));
    try {
      return planTunnel({
        home: home.facts(gateways.home),
        remote: remote.facts(gateways.remote),
        aliasRange: gateways.aliasRange,
        stored,
        ofOtherPeers,
      });
    } catch (error) {
      return {
        spec: stored?.spec ?? {},
        status: { state: "Error", message: `farlet cannot plan it: ${messageOf(error)}.` },
      };
    }
  }

  async function reconcile(): Promise<void> {
    if (!informers.every(({ hasSynced }) => hasSynced)) return;
    const { gateways } = records.values().map(recordIn)[0] ?? {};
    // `farlet peer` has chosen another network, and the entry is about to follow.
    if (!gateways) return;
    let stored = endpoints.get({ name });
    const { spec, status, ...plans } = plan(gateways, last ?? stored);
    if (status?.state !== last?.status?.state)
      log[status?.state === "Error" ? "warn" : "info"]({ ...status }, "the tunnel's state");
    last = { spec, status };
    // First, since it is the record of the aliases.
    if (!stored) {
      const metadata = { name, labels: { [peeringLabel]: origin } };
      stored = await client.create(tunnelEndpoints, { metadata, spec }, { signal });
    } else if (!sameJson(stored.spec, spec))
      stored = await client.update(tunnelEndpoints, { ...stored, spec }, { signal });
    if (plans.home) home.follow(plans.home);
    if (plans.remote) remote.follow(plans.remote);
    if (!sameJson(stored.status, status))
      await client.update(tunnelEndpoints, { ...stored, status }, { subresource: "status", signal });
  }

  for (const { synced } of informers) void synced.then(changed);
  await Promise.all([...informers, queue, home.writes, remote.writes].map((part) => part.run(signal)));
}
