import {
  ApiError,
  asLabelValue,
  type Container,
  controllerOf,
  ignoreNotFound,
  isConflict,
  isDaemonSetPod,
  isTerminal,
  type Namespace,
  type Pod,
  resources,
} from "../../exports/kube.ts";
import {
  messageOf,
  obtain,
  type PodContext,
  PodRefusedError,
  type ProviderContext,
  type StopOptions,
  WaitingError,
  withDeadline,
  type Workload,
} from "../../exports/sdk.ts";
import { Companions } from "./copies/companions.ts";
import { NameTakenError } from "./copies/copies.ts";
import { homeNamespace, homeUid, originLabel } from "./keys.ts";
import { ClusterNode } from "./node/cluster-node.ts";
import type { Peering } from "./node/describe.ts";
import type { ClusterOptions } from "./options.ts";
import { hostAccessRefusal } from "./pod/host-access.ts";
import { OffloadedPod } from "./pod/offloaded-pod.ts";
import { placement } from "./pod/placement.ts";
import { sourcesOf } from "./pod/references.ts";
import { remotePod } from "./pod/remote-pod.ts";
import { Namespaces } from "./remote/namespaces.ts";
import { Owned, wholePods } from "./remote/owned.ts";
import type { Remote } from "./remote/remote.ts";

const listDeadlineMs = 30_000;

function workloadOf({ metadata: { name, annotations = {} } }: Pod): Workload {
  return { uid: annotations[homeUid] ?? "", namespace: annotations[homeNamespace] ?? "", name };
}

/** Sends a node's pods to the remote cluster, and follows them there. */
export class Offloading {
  readonly node: ClusterNode;
  readonly namespaces: Namespaces;
  readonly #context: ProviderContext<ClusterOptions>;
  readonly #remote: Remote;
  readonly #there: Owned<Pod>;
  readonly #companions: Companions;
  /** By the UID at home. */
  readonly #pods = new Map<string, OffloadedPod>();
  /** Those that were there at the start, and that farlet has not asked about yet. Their copies must stay. */
  readonly #unclaimed = new Set<string>();
  /** By remote namespace and name: who waits for that name. */
  readonly #awaiting = new Map<string, string>();
  #listFailure: unknown;

  constructor(context: ProviderContext<ClusterOptions>, remote: Remote, peering: Peering) {
    [this.#context, this.#remote] = [context, remote];
    this.namespaces = new Namespaces(context, remote);
    this.node = new ClusterNode(context, remote, peering, {
      networkChanged: () => this.#networkChanged(),
      withdraw: () => this.#withdraw(),
    });
    this.#there = new Owned(remote, wholePods, {
      onChange: (there, previous) => this.#observe(there, previous),
      onDelete: (there) => this.#vanished(there),
      onRelist: () => this.#there.values().forEach((there) => this.#pods.get(workloadOf(there).uid)?.rewind(there)),
      onError: (error) => (this.#listFailure = error),
    });
    this.#companions = new Companions(context, remote, {
      addresses: this.node.addresses,
      namespaces: this.namespaces,
      isPeered: () => !remote.outage && !["NoOffer", "OfferWithdrawing"].includes(this.node.refusal?.reason ?? ""),
      mayRemove: () => this.#there.hasSynced && this.#unclaimed.size === 0,
      podAt: (ref) => this.#pods.get(this.#there.get(ref)?.metadata.annotations?.[homeUid] ?? ""),
    });
    void this.#there.synced.then(() => this.#claimed(""));
  }

  /** The remote pod, which `kubectl logs` and the like are passed to. */
  remoteOf({ metadata }: Pod): Pod | undefined {
    return this.#pods.get(metadata.uid)?.there;
  }

  async list(signal: AbortSignal): Promise<Workload[]> {
    await this.#remote.confirm(signal);
    await withDeadline(listDeadlineMs, signal, () =>
      Promise.all([this.#there.synced, this.#companions.synced, this.node.checkRanges()]),
    ).catch((error: unknown) => {
      throw new Error(`cannot list in the remote cluster: ${messageOf(this.#listFailure ?? error)}`);
    });
    const unwatched = [...this.#pods.values()].filter(({ there }) => there && !this.#there.get(there.metadata));
    await Promise.all(unwatched.map((pod) => pod.lookUp(signal)));
    // One that is between two remote pods is not lost.
    return [...this.#pods.values()].flatMap(({ home, there }) => home?.metadata ?? (there ? workloadOf(there) : []));
  }

  async ensure(home: Pod, resolvers: PodContext): Promise<void> {
    const pod = this.#obtain(home.metadata.uid);
    try {
      await this.#send(pod, home, resolvers);
    } catch (error) {
      if (error instanceof ApiError && error.server === this.#remote.client.server.origin)
        throw new WaitingError(`The remote cluster refuses: ${error.message}`, "RemoteRefused");
      throw error;
    } finally {
      this.#claimed(pod.uid);
    }
  }

  async stop({ uid }: Workload, options: StopOptions): Promise<void> {
    const pod = this.#obtain(uid);
    if (options.pod && pod.there) this.#companions.hold(options.pod, pod.there.metadata.namespace, pod.there);
    this.#claimed(uid);
    await pod.stop(options);
    this.#companions.release(uid);
  }

  async remove({ uid }: Workload, signal: AbortSignal): Promise<void> {
    await this.#pods.get(uid)?.delete(undefined, signal);
    this.#companions.release(uid);
    this.#pods.delete(uid);
  }

  async #send(pod: OffloadedPod, home: Pod, resolvers: PodContext): Promise<void> {
    const { signal } = resolvers;
    const { there } = pod;
    pod.home = home;
    pod.report();
    const failures: unknown[] = [];
    let owner: Namespace | undefined;
    if (there) {
      const failed = (error: unknown): undefined => void failures.push(error);
      this.#companions.hold(home, there.metadata.namespace, there);
      // A source that cannot be copied holds up no change of a pod that runs, but for a container that might use it.
      await this.#refresh(pod, home, resolvers).catch(failed);
      if (!controllerOf(there)) owner = await this.namespaces.ensure(home.metadata.namespace).catch(failed);
    } else {
      if (!(await pod.mayBeSent(home, signal))) return;
      this.#admit(home, pod.hasRun(home));
      await this.#create(pod, home, resolvers);
    }

    const wanted = this.#translate(home, owner);
    const { ephemeralContainers = [] } = wanted.spec;
    // An ephemeral container cannot be taken out of its pod, so it alone is refused.
    const refusalOf = (container: Container): string | undefined =>
      hostAccessRefusal({ containers: [container] }, this.#context.options.hostAccess);
    const refused = ephemeralContainers.find(refusalOf);
    const allowed = failures.length > 0 ? [] : ephemeralContainers.filter((one) => !refusalOf(one));
    await pod.update(home, { ...wanted, spec: { ...wanted.spec, ephemeralContainers: allowed } }, signal);
    if (failures.length > 0) throw failures[0];
    const message = `The ephemeral container ${refused?.name} asks for access to a remote host that this node's hostAccess does not list.`;
    if (refused) throw new PodRefusedError(message, "HostAccessRefused");
  }

  #translate(home: Pod, owner: Namespace | undefined): Pod {
    const { options, hostIP, apiServer } = this.#context;
    return remotePod(home, {
      namespace: this.namespaces.nameOf(home.metadata.namespace),
      owner,
      origin: this.#remote.origin,
      nameOf: (use) => this.#companions.sources.nameFor(home.metadata.uid, use),
      hostIP,
      homeServer: new URL(options.homeServer ?? apiServer),
    });
  }

  /** A remote pod that refers to a name which a stranger has taken is removed, before its kubelet hands it that. */
  async #refresh(pod: OffloadedPod, home: Pod, resolvers: PodContext): Promise<void> {
    await this.#companions.sources.bring(home, false, resolvers).catch(async (error: unknown) => {
      const { kind, name } = error instanceof NameTakenError ? error.taken : {};
      const uses = pod.there && !isTerminal(pod.there.status?.phase) ? sourcesOf(pod.there.spec) : [];
      if (uses.some((use) => use.kind === kind && use.name === name)) await pod.delete(undefined, resolvers.signal);
      throw error;
    });
  }

  #admit({ metadata, spec }: Pod, hasRun: boolean): void {
    const { options } = this.#context;
    const refusal = hostAccessRefusal({ ...spec, ephemeralContainers: undefined }, options.hostAccess);
    if (refusal) throw new PodRefusedError(refusal, "HostAccessRefused");
    if (metadata.labels?.[originLabel])
      throw new PodRefusedError("This pod has come from another cluster, and is not sent on.");
    const closed = hasRun ? this.#remote.outage : this.node.refusal;
    if (closed) throw new WaitingError(closed.message, closed.reason);
  }

  async #create(pod: OffloadedPod, home: Pod, resolvers: PodContext): Promise<void> {
    const { node, options, event } = this.#context;
    const owner = await this.namespaces.ensure(home.metadata.namespace);
    const [namespace, { name }] = [this.namespaces.nameOf(home.metadata.namespace), home.metadata];
    const volumes = await this.#companions.claims.volumesFor(home, namespace);
    // Last, so that no Secret leaves for a pod that does not.
    this.#companions.hold(home, namespace);
    await this.#companions.bring(home, resolvers);
    const { spec, leftBehind } = placement(home, {
      origin: this.#remote.origin,
      node: asLabelValue(node),
      options,
      nodes: this.node.remoteNodes,
      remoteNameOf: (one) => this.namespaces.find(one),
    });
    const wanted = this.#translate({ ...home, spec: { ...home.spec, volumes } }, owner);
    if (this.#there.get({ namespace, name })) this.#awaiting.set(`${namespace}/${name}`, pod.uid);
    await pod.create(home, { ...wanted, spec: { ...wanted.spec, ...spec } }, resolvers.signal);
    for (const message of leftBehind) event(pod.uid, { type: "Warning", reason: "FieldIgnored", message });
  }

  #obtain(uid: string): OffloadedPod {
    const toHome = (address: string): string | undefined => this.node.addresses.toHome(address);
    return obtain(
      this.#pods,
      uid,
      () => new OffloadedPod(uid, { context: this.#context, remote: this.#remote, toHome }),
    );
  }

  #observe(there: Pod, previous: Pod | undefined): void {
    const { uid } = workloadOf(there);
    this.node.observe(there);
    // What still changes after `remove` is on its way out.
    if (!uid || (previous && there.metadata.deletionTimestamp && !this.#pods.has(uid))) return;
    if (!this.#there.hasSynced && !isTerminal(there.status?.phase)) this.#unclaimed.add(uid);
    this.#obtain(uid).observe(there);
  }

  #vanished(there: Pod): void {
    const { uid } = workloadOf(there);
    const key = `${there.metadata.namespace}/${there.metadata.name}`;
    const pod = this.#pods.get(uid);
    this.node.observe(there, true);
    pod?.vanished(there);
    if (!pod?.home && !pod?.there) this.#pods.delete(uid);
    this.#claimed(uid);
    this.#context.resync(this.#awaiting.get(key) ?? "");
    this.#awaiting.delete(key);
  }

  #claimed(uid: string): void {
    if ((this.#unclaimed.delete(uid) || uid === "") && this.#unclaimed.size === 0) this.#companions.sweep();
  }

  #networkChanged(): void {
    for (const pod of this.#pods.values()) pod.report();
    this.#companions.networkChanged();
  }

  async #withdraw(): Promise<boolean> {
    const { client, node, signal } = this.#context;
    const bound = await client.list(resources.pods, { fieldSelector: `spec.nodeName=${node}`, signal });
    // A DaemonSet would make its pod again for as long as the Node is there. Those that were never sent go with that.
    const items = bound.items.filter((pod) => !isDaemonSetPod(pod) || this.remoteOf(pod));
    const deletions = items
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map(({ metadata }) =>
        client
          // With a version, no webhook of a CollaSet holds it.
          .delete(resources.pods, metadata, { uid: metadata.uid, resourceVersion: metadata.resourceVersion, signal })
          .catch((error: unknown) => isConflict(error) || ignoreNotFound(error)),
      );
    await Promise.all(deletions);
    const isEmpty =
      items.every(({ status }) => isTerminal(status?.phase)) &&
      this.#there.hasSynced &&
      this.#there.values().length === 0;
    if (!isEmpty || deletions.length > 0 || !this.#companions.clear()) return false;
    await this.namespaces.sweep(() => Promise.resolve(true));
    return true;
  }
}
