import { join } from "node:path";
import { Admission, withdrawAdmission } from "../admission/admission.ts";
import { childController, untilAborted } from "../async/abort.ts";
import { withDeadline } from "../async/time.ts";
import { type Config, isFar, isPeered } from "../config/config.ts";
import { KubeClient } from "../kube/client/client.ts";
import { readClusterId } from "../kube/client/cluster-id.ts";
import { loadConnection } from "../kube/client/connection/load.ts";
import { EventRecorder } from "../kube/runtime/event-recorder.ts";
import { Cordons } from "../kubelet/node/cordons.ts";
import { NodeRegistry } from "../kubelet/node/node-registry.ts";
import { ServerVersion } from "../kubelet/node/server-version.ts";
import { PodManager } from "../kubelet/pod/pod-manager.ts";
import { Replica } from "../kubelet/replicas/replica.ts";
import { KubeletServer } from "../kubelet/server/kubelet-server.ts";
import { hasIdentity, StateFolder } from "../kubelet/state/state-folder.ts";
import { RelayLink } from "../relay/link.ts";
import type { InstanceLookup } from "../sdk/provider.ts";
import type { Logger } from "../telemetry/log.ts";
import { version } from "../version.ts";
import { heartbeatMsOf, hostController } from "./controller-host.ts";
import type { StartedParts } from "./monitoring/started-parts.ts";
import { PeeredEntries } from "./peered-entries.ts";
import { backendLookup, hostProvider, type HostServices } from "./provider-host.ts";
import { requireRoomForNodes } from "./room-for-nodes.ts";
import { awaitStateMount, placeAnnotations } from "./state-place.ts";
import { hostStorages } from "./storage-host.ts";
import { waitForCluster } from "./wait-for-cluster.ts";

export interface Running {
  /** Resolves once the nodes that were announced at start are registered. Rejects if farlet ends before that. */
  ready: Promise<void>;
  /** Resolves after `stop`, and rejects when farlet cannot go on. */
  done: Promise<void>;
  /** Releases the nodes and leaves their workloads running. Never rejects. */
  stop(): Promise<void>;
}

/** What the parts of a running farlet share: they end together, and are cleared away in reverse. */
interface Lifetime {
  signal: AbortSignal;
  fail(error: unknown): void;
  defer(cleanUp: () => unknown): void;
}

interface Extras {
  lookups?: readonly InstanceLookup[];
  /** The configuration after each change, until the signal aborts. Only its peered entries count. */
  edits?(this: void, signal: AbortSignal): AsyncIterable<Config>;
}

/** Runs the providers and controllers of a configuration. It may still be being read. */
export function run(config: Config | Promise<Config>, log: Logger, extras: Extras = {}): Running {
  const controller = childController();
  const { signal } = controller;
  const stopped = new Error("farlet was stopped");
  const cleanUps: (() => unknown)[] = [];
  const lifetime: Lifetime = {
    signal,
    fail: (error) => controller.abort(error),
    defer: (step) => cleanUps.unshift(step),
  };

  const started = Promise.resolve(config).then((resolved) => startParts(resolved, log, extras, lifetime));
  const done = (async (): Promise<void> => {
    await started.catch((error: unknown) => lifetime.fail(error));
    await untilAborted(signal);
    for (const cleanUp of cleanUps) await cleanUp();
    if (signal.reason !== stopped) throw signal.reason as Error;
  })();
  const ready = started.then(
    () => signal.throwIfAborted(),
    () => done.then(() => signal.throwIfAborted()),
  );
  // A caller may await either one alone.
  const settled = Promise.allSettled([ready, done]);
  return {
    ready,
    done,
    async stop(): Promise<void> {
      controller.abort(stopped);
      await settled;
    },
  };
}

async function startParts(
  config: Config,
  log: Logger,
  { lookups = [], edits }: Extras,
  lifetime: Lifetime,
): Promise<void> {
  const { signal } = lifetime;
  const { kubelet, baseDir } = config;
  const background = (task: Promise<void>): void => {
    const ended = task.catch((error: unknown) => lifetime.fail(error));
    lifetime.defer(() => ended);
  };

  const connection = await loadConnection({ kubeconfig: config.kubeconfig, context: config.context });
  const openState = async (): Promise<StateFolder> => {
    const opened = await StateFolder.open(config.stateDir, (error) => lifetime.fail(error));
    lifetime.defer(() => opened.release());
    return opened;
  };
  const known = hasIdentity(config.stateDir) ? await openState() : undefined;
  const client = new KubeClient(connection, { log, userAgent: `farlet/${version}` });
  lifetime.defer(() => client.close());
  const backends: HostServices["backends"] = new Map();
  const started: StartedParts = { entries: config.providers.map(({ node }) => node), client, signal, backends };
  if (config.monitoring) {
    const { serveMonitoring } = await import("./monitoring/server.ts");
    lifetime.defer(await serveMonitoring(config.monitoring.listen, started));
  }
  const clusterId = await waitForCluster(client, log, signal);
  if (!known) await awaitStateMount(config, { client, log, signal });
  const state = known ?? (await openState());
  const identity = state.bind(clusterId, client.server.origin);

  // A cluster that is made anew at the same address looks like one in which every pod was deleted.
  const confirmCluster = async (): Promise<void> => {
    const current = await readClusterId(client, { signal });
    try {
      state.bind(current, client.server.origin);
    } catch (error) {
      lifetime.fail(error);
      throw error;
    }
  };

  const hostIP = kubelet.address ?? (await client.localAddress(signal));
  const relay = kubelet.relay ? new RelayLink({ client, namespace: kubelet.relay, log }) : undefined;
  if (relay) background(relay.run(signal));
  await relay?.tried;
  const server = await KubeletServer.create({
    client,
    log,
    stateDir: state.path,
    config: kubelet,
    address: hostIP,
    relay,
    signal,
  });
  lifetime.defer(() => server.close());
  background(server.secured);
  const events = new EventRecorder(client, { component: "kubelet", log });
  background(events.run(signal));
  const pods = new PodManager({
    client,
    events,
    log,
    state,
    startingStatusDelayMs: kubelet.startingStatusDelayMs,
    confirmCluster,
  });
  background(pods.run(signal));
  const getsPodCIDRs = config.controllers.some(({ controller }) => controller.name === "podCIDR");
  const serverVersion = new ServerVersion(client, log);
  await serverVersion.read(signal);
  background(serverVersion.follow(kubelet.nodeStatusReportFrequencyMs, signal));
  const cordons = new Cordons(state, log);
  const nodes = new NodeRegistry(
    {
      serverVersion,
      getsPodCIDRs,
      client,
      server,
      relay,
      pods,
      kubelet,
      hostIP,
      identity,
      log,
      confirmCluster,
      cordons,
    },
    signal,
    (error) => lifetime.fail(error),
  );
  background(nodes.run());

  const replica = new Replica({ client, identity, durationMs: kubelet.nodeLeaseDurationMs, log, signal, background });
  Object.assign(started, { nodes, pods, replica });
  const storages = await hostStorages(config, state, { client, log, clusterId, replica, signal, background });
  const admissionServices = { client, log, relay, stateDir: state.path, signal };
  const admission =
    config.admission &&
    (await Admission.open(config.admission, { ...admissionServices, config, hostIP, storage: storages.shared }));
  background(admission ? admission.run() : withdrawAdmission(admissionServices));

  for (const node of state.providerNames().filter((name) => !config.providers.some((entry) => entry.node === name))) {
    const message =
      "a provider that is no longer configured may still have workloads; name it again to stop them, or delete its folder";
    log.warn({ node, folder: state.providerDir(node) }, message);
  }
  await withDeadline(Infinity, signal, () => nodes.synced);
  const heartbeatMs = heartbeatMsOf(config);
  const controllerServices = { replica, client, log, heartbeatMs, lookups: [...lookups, backendLookup(backends)] };
  const controlling = config.controllers.map((entry) => hostController(entry, controllerServices));
  const announced = new Map<string, number>();
  const requireRoom = (entry: string, count: number): void => {
    const total = [...announced.set(entry, count).values()].reduce((sum, one) => sum + one);
    requireRoomForNodes(total, kubelet.ports);
  };
  const services = {
    requireRoom,
    backends,
    replica,
    nodes,
    pods,
    log,
    requireStateDir: () => state.require(),
    stateAnnotations: placeAnnotations(state.path),
    baseDir,
    clusterId,
    hostIP,
    apiServer: client.server.href,
    client,
    signal,
  };
  const fixed = config.providers.filter((entry) => !isPeered(entry));
  const starts = fixed.map(async (entry) => {
    const storage = await storages.of(entry);
    await hostProvider(entry, { ...services, storage, stateDir: state.providerDir(entry.node) });
  });
  // Such an entry keeps nothing in its folder, so none is made that would outlast it.
  const peers = new PeeredEntries(({ node }) => ({
    ...services,
    storage: undefined,
    stateDir: join(state.path, "providers", node),
  }));
  await peers.follow(config.providers.filter(isPeered));
  const followEdits = async (): Promise<void> => {
    for await (const { providers } of edits?.(signal) ?? []) {
      const peered = providers.filter((entry) => isPeered(entry) && !fixed.some(({ node }) => node === entry.node));
      const former = started.entries;
      started.entries = [...fixed, ...peered].map(({ node }) => node);
      admission?.setProviders([...fixed, ...peered]);
      await peers.follow(peered);
      // `farlet unpeer` has cordoned it, and a later peering of that name is a new node.
      for (const node of former) if (!started.entries.includes(node)) cordons.note(node, false);
    }
    await untilAborted(signal);
    await peers.follow([]);
  };
  background(followEdits());
  const allStarted = Promise.all([...starts, peers.tried]).then(() => nodes.started());
  // A site that is out of reach must not keep the webhooks from the other entries.
  const near = fixed.flatMap((entry, index) => (isFar(entry) ? [] : (starts[index] ?? [])));
  await Promise.race([allStarted, Promise.all([Promise.race(starts), ...near]).then(() => nodes.registered())]);
  // Only now: a farlet that still waits for another to give up the nodes must not take its webhooks.
  const registering =
    admission &&
    replica.takeTurns(`webhooks-${fixed[0]?.node ?? "controllers"}`, (term, begun) =>
      admission.register(term.signal, begun),
    );
  await withDeadline(Infinity, signal, () =>
    Promise.all([allStarted, server.secured, registering, storages.ready(), ...controlling]),
  );
  started.isReady = true;
}
