import { join } from "node:path";
import type { Duplex } from "node:stream";
import { onAbort } from "../../../async/abort.ts";
import { Changes, inSeconds } from "../../../async/changes.ts";
import { sleep, withDeadline } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { inUnits, podRequest } from "../../../kube/api/pod-requests.ts";
import type { Pod } from "../../../kube/api/types.ts";
import { recordedFacts, type NodeDescription, type PodFacts, type ProviderContext } from "../../../sdk/provider.ts";
import type { Site } from "../../../site/site.ts";
import { Channel } from "../../protocol/channel.ts";
import { disruptionOf, evictionGraceSeconds, failureOf, type Eviction } from "../../protocol/eviction.ts";
import { formatVersion, type PodFolder } from "../../protocol/pod-folder.ts";
import { restAfter } from "../../supervisor/stats/disk-usage.ts";
import { isCritical } from "./limits.ts";
import {
  conditionsOf,
  isShort,
  nextReadings,
  pressuresOf,
  pressureRejection,
  type Observations,
  type PressureType,
  type Readings,
} from "./pressure.ts";
import { chooseVictim, evictionMessage, resourceOf, type Holder } from "./relief.ts";
import type { EvictionOptions, Signal } from "./thresholds.ts";

/** Where a provider's pods are. */
export interface EvictionHost {
  site: Site;
  /** Has all of its pods' folders. */
  folder: string;
  observe(): Promise<Observations>;
  observeEveryMs?: number;
  /** The pressure conditions that are True have changed. */
  announce(conditions: NonNullable<NodeDescription["conditions"]>): void;
  folderOf(pod: Pod): PodFolder;
  connect(pod: Pod, signal: AbortSignal): Promise<Duplex>;
  /** Where that can be known. Nothing of such a pod runs, whatever its last facts say. */
  lacksSupervisor?(pod: Pod): boolean;
  /** In bytes by UID, for a host whose memory is observed. */
  memoryOf?(pods: Pod[]): Promise<Map<string, number>>;
  removeUnusedImages(): Promise<void> | undefined;
}

interface Tenant {
  pod: Pod;
  stopped: boolean;
  /** By its last facts. */
  runs: boolean;
  eviction?: Eviction;
  /** What it held when it was first measured in the present shortage. */
  baseline: Partial<Record<Signal, number>>;
}

const observeEveryMs = 2000;
const measureEveryMs = 10_000;
/** How long an evicted pod may take to free what it holds, before the next is chosen. */
const cleanUpSeconds = 30;
/** No pod's processes are counted, so want of PIDs is only reported. */
const relievable = ["memory.available", "nodefs.available", "nodefs.inodesFree"] as const;

/** The managers of this process. Those whose pods share a disk, or the host's memory, choose among all of them. */
const managers = new Set<EvictionManager>();
/** By what is shared: the relief that is under way. */
const reliefs = new Map<string, Promise<unknown>>();

/** Reports a node's pressure and relieves it, one pod at a time. docs/reference/eviction.md has the rules. */
export class EvictionManager {
  readonly #context: ProviderContext<EvictionOptions>;
  readonly #host: EvictionHost;
  readonly #tenants = new Map<string, Tenant>();
  readonly #rejections = new Map<string, string>();
  readonly #changes = new Changes();
  #readings: Readings = {};
  #pressures: PressureType[] = [];
  #observing: Promise<void> | undefined;
  #device: number | undefined;

  constructor(context: ProviderContext<EvictionOptions>, host: EvictionHost) {
    this.#context = context;
    this.#host = host;
  }

  /** Resolves after the first look, so that no pod is admitted before it. */
  async start(): Promise<void> {
    await this.#observe();
    managers.add(this);
    onAbort(this.#context.signal, () => managers.delete(this));
    void this.#keepObserving();
    void this.#keepRelieving();
  }

  /** Call it first in `ensure`. Gives false for a pod that is rejected, and reports that. */
  async admit(pod: Pod, hasWorkload: boolean): Promise<boolean> {
    const { uid } = pod.metadata;
    const isNew = !hasWorkload && !this.#tenants.has(uid) && Object.keys(recordedFacts(pod).containers).length === 0;
    const message = this.#rejections.get(uid) ?? (isNew ? pressureRejection(this.#pressures, pod) : undefined);
    if (message === undefined) {
      await this.follow(pod, hasWorkload);
      return true;
    }
    if (!this.#rejections.has(uid)) this.#context.event(uid, { type: "Warning", reason: "Evicted", message });
    this.#rejections.set(uid, message);
    const failure = { reason: "Evicted", message: `Pod was rejected: ${message}` };
    this.#context.report(uid, { containers: {}, failure });
    return false;
  }

  /** Also for a pod that is only stopped, as after a restart of farlet. */
  async follow(pod: Pod, hasWorkload = true): Promise<void> {
    const known = this.#tenants.get(pod.metadata.uid);
    if (known) known.pod = pod;
    else {
      const eviction = hasWorkload ? await this.#host.site.markedEviction(this.#host.folderOf(pod).path) : undefined;
      this.#tenants.set(pod.metadata.uid, { pod, stopped: false, runs: true, eviction, baseline: {} });
    }
  }

  /** Nothing of the pod runs any more. */
  stopped(uid: string): void {
    const tenant = this.#tenants.get(uid);
    if (tenant) tenant.stopped = true;
    this.#changes.notify();
  }

  forget(uid: string): void {
    this.stopped(uid);
    this.#tenants.delete(uid);
    this.#rejections.delete(uid);
  }

  /** The facts to report. A supervisor that is older than eviction only stops its pod, and does not say why. */
  amend(uid: string, facts: PodFacts): PodFacts {
    const tenant = this.#tenants.get(uid);
    if (!tenant) return facts;
    tenant.runs = Object.values(facts.containers).some(({ state }) => state.running);
    const { eviction } = tenant;
    if (!eviction) return facts;
    const failure = facts.failure ?? (tenant.runs ? undefined : failureOf(eviction));
    return { ...facts, failure, disruption: facts.disruption ?? disruptionOf(eviction) };
  }

  #observe(): Promise<void> {
    const { site, folder } = this.#host;
    const looks = (): Promise<[Observations, number | undefined]> =>
      Promise.all([this.#host.observe(), site.deviceOf(folder).catch(() => undefined)]);
    return (this.#observing ??= looks().then(([seen, device]) => {
      this.#observing = undefined;
      this.#device = device;
      this.#take(seen);
    }));
  }

  #take(seen: Observations): void {
    const { options, log, signal: ended } = this.#context;
    const before = this.#readings;
    this.#readings = nextReadings(before, seen, options, performance.now());
    for (const [signal, reading] of Object.entries(this.#readings) as [Signal, Readings[Signal]][]) {
      if (!reading || !isShort(reading) || isShort(before[signal])) continue;
      const { available, threshold, overQuota } = reading;
      log.warn({ signal, available, threshold, overQuota }, "the node is low on a resource");
      for (const { baseline } of this.#tenants.values()) baseline[signal] = undefined;
    }
    const pressures = pressuresOf(this.#readings, options, performance.now());
    if (pressures.join() !== this.#pressures.join() && !ended.aborted) this.#host.announce(conditionsOf(pressures));
    this.#pressures = pressures;
    this.#changes.notify();
  }

  async #keepObserving(): Promise<void> {
    const { signal } = this.#context;
    const { observeEveryMs: everyMs = observeEveryMs } = this.#host;
    for (await sleep(everyMs, signal); !signal.aborted; await sleep(everyMs, signal)) await this.#observe();
  }

  async #keepRelieving(): Promise<void> {
    const { signal: ended, log } = this.#context;
    const shortages = (): Signal[] => relievable.filter((signal) => isShort(this.#readings[signal]));
    // The pods that a restart finds become known first, so that the choice is among all of them.
    await sleep(observeEveryMs, ended);
    while (!ended.aborted) {
      await this.#changes.until(() => shortages().length > 0, undefined, ended);
      const began = performance.now();
      const known = shortages();
      let acted = false;
      try {
        for (const signal of known) acted ||= await this.#relieveInTurn(signal);
      } catch (error) {
        log.warn({ error: messageOf(error) }, "cannot relieve the node's pressure; retrying");
      }
      if (acted) continue;
      const due = performance.now() + restAfter(began, measureEveryMs);
      const isNews = (): boolean => shortages().join() !== known.join();
      await this.#changes.until(isNews, () => due, ended);
    }
  }

  /** Names what the signal measures, where this manager's pods can hold any of it. */
  #poolOf(signal: Signal): string | undefined {
    const { way } = this.#host.site;
    if (signal === "memory.available") return this.#host.memoryOf && `memory ${way}`;
    return this.#device === undefined ? undefined : `disk ${this.#device} ${way}`;
  }

  /** Two that acted at once would evict two pods for one shortage. */
  async #relieveInTurn(signal: Signal): Promise<boolean> {
    const pool = this.#poolOf(signal);
    if (pool === undefined) return false;
    const relief = Promise.resolve(reliefs.get(pool)).then(() => this.#relieve(signal, pool));
    reliefs.set(pool, Promise.allSettled([relief]));
    return relief;
  }

  /** Gives whether it has freed something. */
  async #relieve(signal: Signal, pool: string): Promise<boolean> {
    const { log, signal: ended } = this.#context;
    await Promise.all([...managers].flatMap((manager) => (manager.#poolOf(signal) === pool ? manager.#observe() : [])));
    // One that sees no shortage has been told to bear more.
    const sharers = [...managers].filter((one) => one.#poolOf(signal) === pool && isShort(one.#readings[signal]));
    for (const manager of signal === "memory.available" ? [] : sharers) await manager.#host.removeUnusedImages();
    await this.#observe();
    const reading = this.#readings[signal];
    if (!reading || !isShort(reading) || ended.aborted) return false;
    const holders: Holder[] = [];
    for (const manager of sharers) holders.push(...(await manager.#measure(signal)));
    const victim = chooseVictim(reading, holders);
    // Measuring takes time, in which the shortage may have ended.
    await this.#observe();
    const owner = victim && sharers.find((manager) => manager.#tenants.has(victim.uid));
    const tenant = owner && owner.#tenants.get(victim.uid);
    if (!tenant || !isShort(this.#readings[signal]) || ended.aborted) return false;
    const { namespace, name } = tenant.pod.metadata;
    const about = { pod: `${namespace}/${name}`, resource: resourceOf(signal), usage: victim.usage };
    log.warn(about, victim.finished ? "removing the files of a finished pod" : "evicting a pod");
    if (victim.finished) await Promise.all(owner.#holdings(tenant).map((path) => owner.#host.site.removeTree(path)));
    else await owner.#evict(tenant, { cause: "pressure", message: evictionMessage(signal, reading, name, victim) });
    await this.#observe();
    return true;
  }

  /** All of a pod's folder that can grow. Its records stay. */
  #holdings({ pod }: Tenant): string[] {
    const { path } = this.#host.folderOf(pod);
    return ["volumes", "containers", "work", "logs"].map((name) => join(path, name));
  }

  /** On a full disk no supervisor may be able to start, and so to free what an evicted pod holds. */
  #isFinished({ pod, stopped, eviction, runs }: Tenant): boolean {
    return stopped || (eviction !== undefined && (!runs || this.#host.lacksSupervisor?.(pod) === true));
  }

  async #measure(signal: Signal): Promise<Holder[]> {
    const isMemory = signal === "memory.available";
    // One that was evicted and still runs has had its turn.
    const tenants = [...this.#tenants.values()].filter((one) => (this.#isFinished(one) ? !isMemory : !one.eviction));
    const memory = isMemory ? await this.#host.memoryOf?.(tenants.map(({ pod }) => pod)) : undefined;
    const holders: Holder[] = [];
    for (const tenant of tenants) {
      const { metadata, spec } = tenant.pod;
      let usage = memory?.get(metadata.uid) ?? 0;
      for (const path of isMemory ? [] : this.#holdings(tenant)) {
        usage += (await this.#host.site.diskUsage(path))[signal === "nodefs.available" ? "bytes" : "inodes"];
      }
      holders.push({
        uid: metadata.uid,
        finished: this.#isFinished(tenant),
        critical: isCritical(spec),
        priority: spec.priority ?? 0,
        request: inUnits(podRequest(spec, resourceOf(signal)), 10n ** 9n),
        usage,
        growth: usage - (tenant.baseline[signal] ??= usage),
      });
    }
    return holders;
  }

  /** The mark comes first, so that a supervisor that cannot be told now, or is started later, ends the pod too. */
  async #evict(tenant: Tenant, eviction: Eviction): Promise<void> {
    const { event, signal } = this.#context;
    const { pod } = tenant;
    await this.#host.site.markEvicted(this.#host.folderOf(pod).path, eviction);
    tenant.eviction = eviction;
    event(pod.metadata.uid, { type: "Warning", ...failureOf(eviction) });
    const due = inSeconds(cleanUpSeconds);
    await withDeadline(cleanUpSeconds * 1000, signal, async (deadline) => {
      const channel = new Channel(await this.#host.connect(pod, deadline), { message: () => {} });
      channel.endWith(deadline);
      channel.send({ type: "watch", version: formatVersion });
      channel.send({ type: "evict", eviction });
      channel.send({ type: "stop", gracePeriodSeconds: evictionGraceSeconds });
      // The supervisor hangs up once it has freed all and recorded that.
      await channel.closed;
    }).catch(() =>
      this.#changes.until(
        () => this.#isFinished(tenant),
        () => due,
        signal,
      ),
    );
  }
}
