import { untilAborted } from "../async/abort.ts";
import { sleep, withDeadline } from "../async/time.ts";
import type { ProviderConfig } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import { asLabelValue, isLabelValue } from "../kube/api/names.ts";
import { entryLabel, providerLabel } from "../kube/api/nodes.ts";
import { checkDescription } from "../kubelet/node/description.ts";
import type { NodeRegistry } from "../kubelet/node/node-registry.ts";
import type { NodeOwner } from "../kubelet/node/virtual-node.ts";
import type { PodManager } from "../kubelet/pod/pod-manager.ts";
import type { HealthChecks } from "../kubelet/replicas/backend-readiness.ts";
import type { Replica } from "../kubelet/replicas/replica.ts";
import type { Backend, InstanceLookup, NodeDescription, ProviderContext } from "../sdk/provider.ts";
import type { Logger } from "../telemetry/log.ts";

export type HostServices = Pick<
  ProviderContext,
  "stateDir" | "requireStateDir" | "baseDir" | "clusterId" | "hostIP" | "apiServer" | "client" | "signal"
> & {
  nodes: NodeRegistry;
  pods: PodManager;
  log: Logger;
  replica: Replica;
  /** The backends that run in this process, by their entry's label. */
  backends: Map<string, NodeOwner>;
  /** Throws unless the nodes that an entry announces as it starts fit beside those of the others. */
  requireRoom(this: void, entry: string, nodes: number): void;
  /** Where the state folder lies, for the nodes whose pods are kept in it. */
  stateAnnotations: Record<string, string>;
  /** The folder of provisioned volumes, and the labels of the nodes that can mount them. */
  storage: { folder: string; nodeLabels: Record<string, string> } | undefined;
};

const checkEveryMs = 10_000;
const recheckFailingMs = 2000;

/** Asks the backend whose node it is, if that runs here. */
export function backendLookup(backends: HostServices["backends"]): InstanceLookup {
  return ({ metadata: { name = "", labels = {} } = {} }, signal) => {
    const owner = backends.get(labels[entryLabel] ?? "");
    const isOwner = owner && !owner.signal.aborted && owner.config.provider.type === labels[providerLabel];
    return (isOwner ? owner.backend.instance?.(name, signal) : undefined) ?? "unknown";
  };
}

/** Resolves once the entry's nodes are announced, or it is known that another replica has the entry. */
export async function hostProvider(config: ProviderConfig, services: HostServices): Promise<void> {
  if (config.provider.replicas !== "standby") {
    await startProvider(config, services);
    return;
  }
  let owner: NodeOwner | undefined;
  const probe = probeOf(config, services);
  // A probe knows better than `notReady`, which also has causes that are the same for every replica.
  const trouble = (): string | undefined => owner && services.nodes.trouble(owner, probe === undefined);
  await services.replica.standBy(config.node, { probe, trouble }, async ({ signal }, begun) => {
    owner = await startProvider(config, { ...services, signal });
    begun();
    await untilAborted(signal);
    await services.nodes.drop(owner);
    owner = undefined;
  });
}

function probeOf({ provider, options, node }: ProviderConfig, services: HostServices): HealthChecks["probe"] {
  const { baseDir, client, clusterId } = services;
  return provider.probe && ((signal) => provider.probe?.({ options, node, baseDir, client, clusterId, signal }));
}

/** Starts one entry of the configuration, and keeps checking its backend. */
async function startProvider(config: ProviderConfig, services: HostServices): Promise<NodeOwner> {
  const { nodes, pods, log, storage, replica, backends, stateAnnotations, requireRoom, ...facts } = services;
  const { provider, options, node } = config;
  const { signal } = facts;
  let owner: NodeOwner | undefined = undefined;
  let { labels } = config;
  /** Nodes that are announced during `start` wait for the backend that it returns. */
  const early = new Map<string, NodeDescription>();

  const context: ProviderContext = {
    ...facts,
    options,
    node,
    namespaces: config.namespaces,
    log: log.child({ provider: node }),
    useStorage(): string | undefined {
      if (owner) throw new Error("useStorage must be called during start");
      labels = { ...labels, ...storage?.nodeLabels };
      return storage?.folder;
    },
    setNode(description): void {
      checkDescription(description);
      if (signal.aborted) return;
      const copy = structuredClone(description);
      if (provider.onHost) copy.annotations = { ...copy.annotations, ...stateAnnotations };
      if (owner) nodes.set(owner, copy);
      else early.set(copy.name, copy);
    },
    removeNode(name): void {
      if (owner) nodes.remove(owner, name);
      else early.delete(name);
    },
    holds: (name) => nodes.holds(owner, name),
    tellHolder: (name, message) => owner?.group?.tellHolder(name, message),
    report: (uid, podFacts) => pods.report(owner?.backend, uid, podFacts),
    resync: (uid) => pods.resync(owner?.backend, uid),
    event: (uid, event) => pods.event(owner?.backend, uid, event),
  };

  let backend: Backend;
  try {
    if (!provider.type || !isLabelValue(provider.type)) throw new Error("its type is no valid label value");
    backend = await withDeadline(Infinity, signal, () => provider.start(context));
    if (typeof backend?.ensure !== "function" || typeof backend.stop !== "function") {
      throw new Error("start must return a backend with the methods ensure and stop");
    }
  } catch (error) {
    throw new Error(`provider ${provider.type} (${node}) did not start: ${messageOf(error)}`, { cause: error });
  }

  requireRoom(node, early.size);
  const failure = await check(backend, signal);
  const told = (name: string, message: string): void =>
    context.holds(name) ? backend.told?.(name, message) : undefined;
  const checks: HealthChecks = {
    async probe(deadline): Promise<void> {
      await probeOf(config, services)?.(deadline);
      await backend.check?.(deadline);
    },
    trouble: () => (owner ? owner.failure : failure),
  };
  const group =
    provider.replicas === "spread"
      ? await replica.share(node, provider.replicaScope?.(options), checks, told)
      : undefined;
  const started = { config: { ...config, labels }, backend, failure, group, signal };
  owner = started;
  backends.set(asLabelValue(node), started);
  for (const description of early.values()) nodes.set(started, description);
  early.clear();
  if (backend.check) void keepChecking(started, nodes, signal);
  return started;
}

async function check(backend: Backend, signal: AbortSignal): Promise<string | undefined> {
  try {
    await withDeadline(checkEveryMs, signal, (deadline) => backend.check?.(deadline));
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

async function keepChecking(
  owner: NodeOwner & { failure: string | undefined },
  nodes: NodeRegistry,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    await sleep(owner.failure === undefined ? checkEveryMs : recheckFailingMs, signal);
    const failure = await check(owner.backend, signal);
    if (signal.aborted || failure === owner.failure) continue;
    owner.failure = failure;
    nodes.refresh(owner);
  }
}
