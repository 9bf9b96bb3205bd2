/**
 * Keeps apart the pods that declare one port on their host's network. A job is submitted without the hosts of its rivals.
 * Rivals that wait in the queue together may yet get one host: the second supervisor then exits before its pod begins,
 * and the job is submitted again.
 */

import { portsOnHost, type SupervisorSpec } from "../../exports/pods.ts";
import { Changes, messageOf, PodRefusedError, sleep, WaitingError } from "../../exports/sdk.ts";
import { hasEnded } from "./job-facts.ts";
import type { JobServices, MemberPod } from "./member-pod.ts";
import type { SbatchOptions } from "./sbatch-options.ts";

const reviewMs = 250;
const retryMs = 10_000;
/** How long a new job holds its rivals back while Slurm has neither placed it nor said why not. */
const placingMs = 30_000;
/** sbatch's words for a request that no host is left to meet. */
const noHostLeft = /node|processors|cpu|memory|generic resource/i;

interface Rivalry {
  /** As Slurm names them. */
  hosts: string[];
  /** A rival is about to get its host. */
  isOpen: boolean;
  /** The requests of rivals that have long been queued. Another such job would only queue behind them. */
  queued: Set<string | undefined>;
}

/** sbatch found no host for a request beside `hosts`. */
interface Refusal {
  hosts: string;
  message: string;
  at: number;
}

interface Exclusion {
  /** The pod's own `--exclude`. */
  own: string[];
  /** What was added to that. Undefined for a job of an earlier farlet. */
  added: string[] | undefined;
  notBefore?: number;
}

const portsBySpec = new WeakMap<SupervisorSpec, string[]>();

function portsOf({ supervisor: { spec } }: MemberPod): string[] {
  if (!spec) return [];
  const ports = portsBySpec.get(spec) ?? portsOnHost(spec);
  portsBySpec.set(spec, ports);
  return ports;
}

function hostOf({ supervisor, allocation: { job } }: MemberPod): string | undefined {
  return supervisor.announcement?.host ?? ((typeof job === "object" && job.hosts) || undefined);
}

function ownExclusion(options: SbatchOptions): string[] {
  const given = options.get("exclude");
  return typeof given === "string" ? [given] : [];
}

export class PortRivals {
  readonly #services: JobServices;
  readonly #pods: () => MemberPod[];
  readonly #changes = new Changes();
  readonly #submitting = new Set<MemberPod>();
  /** The pods without a job, in the order of their turns, and whether each was told that no host is left. */
  readonly #held = new Map<MemberPod, { wasRefused: boolean }>();
  /** A pod's ports and its job's options, in which the pods of one template are alike. */
  readonly #requests = new WeakMap<MemberPod, string>();
  /** By request. */
  readonly #refusals = new Map<string | undefined, Refusal>();
  /** By ports, so that pods that come together share one look at all the others. */
  readonly #rivalries = new Map<string, Rivalry & { at: number }>();
  /** The pods whose jobs this farlet has submitted or taken over. */
  readonly #known = new WeakSet<MemberPod>();
  /** Of the jobs that may still be in the queue, and have hosts to get back. */
  readonly #exclusions = new Map<MemberPod, Exclusion>();

  constructor(services: JobServices, pods: () => MemberPod[]) {
    this.#services = services;
    this.#pods = pods;
    void this.#keepReviewing();
  }

  /** Calls `submit` with the rivals' hosts excluded, or throws why the pod waits. */
  async submit(
    pod: MemberPod,
    options: SbatchOptions,
    submit: (options: SbatchOptions) => Promise<void>,
  ): Promise<void> {
    const ports = portsOf(pod);
    if (ports.length === 0) return submit(options);
    const request = JSON.stringify([ports, ...options]);
    this.#requests.set(pod, request);
    const { hosts, isOpen, queued } = this.#rivalry(ports);
    const excluded = `other pods have such a port on ${hosts.join(",")}`;
    const hold = (refusal?: Refusal): WaitingError => {
      this.#held.set(pod, { wasRefused: refusal !== undefined });
      this.#changes.notify();
      const advice = `It waits for one of them to end. A Deployment that has no spare host needs "maxSurge: 0".`;
      const why = refusal
        ? `${excluded}, and no other host fits. ${advice} ${refusal.message}`
        : "and waits to see which host Slurm gives to another pod with such a port.";
      return new WaitingError(`The pod declares ${ports.join(", ")} on its host's network, ${why}`, "WaitingForPort");
    };
    const known = this.#refusalOf(pod, hosts);
    if (known && performance.now() - known.at < retryMs) throw hold(known);
    if (isOpen && !queued.has(request)) throw hold();
    const own = ownExclusion(options);
    this.#held.delete(pod);
    this.#refusals.delete(request);
    this.#submitting.add(pod);
    this.#rivalries.clear();
    pod.exclusionNote = hosts.length > 0 ? `It needs a host for ${ports.join(", ")}, and ${excluded}.` : undefined;
    try {
      await submit(hosts.length > 0 ? new Map([...options, ["exclude", [...own, ...hosts].join(",")]]) : options);
    } catch (error) {
      if (hosts.length === 0 || !(error instanceof PodRefusedError) || !noHostLeft.test(error.message)) throw error;
      const refusal = { hosts: hosts.join(), message: error.message, at: performance.now() };
      this.#refusals.set(request, refusal);
      throw hold(refusal);
    } finally {
      this.#submitting.delete(pod);
      this.#rivalries.clear();
      this.#known.add(pod);
      this.#exclusions.set(pod, { own, added: hosts });
      this.#changes.notify();
    }
  }

  /** The hosts on which other pods have one of these pods' ports. */
  hostsTakenFrom(pods: readonly MemberPod[]): string[] {
    const ports = [...new Set(pods.flatMap(portsOf))];
    return ports.length > 0 ? this.#look(ports).hosts : [];
  }

  /** For a pod that has a job, which an earlier farlet may have submitted. */
  follow(pod: MemberPod, options: SbatchOptions): void {
    // Without options its annotations are spoilt, and what it excludes by itself is not known.
    if (this.#known.has(pod) || pod.claimedBy || options.size === 0 || portsOf(pod).length === 0) return;
    this.#known.add(pod);
    this.#exclusions.set(pod, { own: ownExclusion(options), added: undefined });
    this.#changes.notify();
  }

  #refusalOf(pod: MemberPod, hosts: string[]): Refusal | undefined {
    const refusal = this.#refusals.get(this.#requests.get(pod));
    return refusal && refusal.hosts === hosts.join() ? refusal : undefined;
  }

  #rivalry(ports: string[]): Rivalry {
    const seen = this.#rivalries.get(ports.join());
    if (seen && performance.now() - seen.at < reviewMs) return seen;
    const rivalry = { ...this.#look(ports), at: performance.now() };
    this.#rivalries.set(ports.join(), rivalry);
    return rivalry;
  }

  #look(ports: string[]): Rivalry {
    const rivals = this.#pods().filter(
      (pod) =>
        (this.#submitting.has(pod) || (pod.allocation.wasTried && !pod.over && !hasEnded(pod.allocation.job))) &&
        portsOf(pod).some((port) => ports.includes(port)),
    );
    const now = performance.now();
    const isNew = ({ allocation }: MemberPod): boolean => now - allocation.submittedAt < placingMs;
    const isQueued = ({ allocation: { job } }: MemberPod): boolean => typeof job === "object" && job.reason !== "";
    const unplaced = rivals.filter((pod) => !hostOf(pod));
    return {
      hosts: [...new Set(rivals.flatMap((pod) => hostOf(pod) ?? []))].sort(),
      isOpen: rivals.some((pod) => this.#submitting.has(pod)) || unplaced.some((pod) => !isQueued(pod) && isNew(pod)),
      queued: new Set(unplaced.flatMap((pod) => (isQueued(pod) && !isNew(pod) && this.#requests.get(pod)) || [])),
    };
  }

  async #keepReviewing(): Promise<void> {
    const { signal } = this.#services.context;
    while (!signal.aborted) {
      await this.#changes.until(() => this.#held.size + this.#exclusions.size > 0, Infinity, signal);
      await sleep(reviewMs, signal);
      if (!signal.aborted) this.#review();
    }
  }

  #review(): void {
    const present = new Set(this.#pods().filter(({ over, isStopping }) => !over && !isStopping));
    this.#rivalries.clear();
    for (const pod of this.#held.keys()) if (!present.has(pod)) this.#held.delete(pod);
    const asked = new Set(Array.from(this.#held.keys(), (pod) => this.#requests.get(pod)));
    for (const request of this.#refusals.keys()) if (!asked.has(request)) this.#refusals.delete(request);
    this.#wake();
    for (const [pod, exclusion] of this.#exclusions) {
      const isOver = !present.has(pod) || !pod.allocation.wasTried || hostOf(pod) !== undefined;
      if (isOver || exclusion.added?.length === 0) this.#exclusions.delete(pod);
      else this.#giveBack(pod, exclusion, this.#rivalry(portsOf(pod)).hosts);
    }
  }

  /** Only one of those that must take turns is woken, since its job would hold the others back again. */
  #wake(): void {
    const served = new Set<string>();
    for (const [pod, { wasRefused }] of this.#held) {
      const ports = portsOf(pod);
      const { hosts, isOpen, queued } = this.#rivalry(ports);
      if (this.#refusalOf(pod, hosts)) {
        // Any other is woken once, to say why it waits.
        if (wasRefused) continue;
      } else if (!queued.has(this.#requests.get(pod))) {
        if (isOpen || served.has(ports.join())) continue;
        served.add(ports.join());
      }
      this.#held.delete(pod);
      pod.resync();
    }
  }

  /** Lets a queued job have the hosts that its rivals have left. None is added: Slurm holds a job that loses its last. */
  #giveBack(pod: MemberPod, exclusion: Exclusion, hosts: string[]): void {
    const { context, controller } = this.#services;
    const { id, job } = pod.allocation;
    const { own, added, notBefore = 0 } = exclusion;
    const kept = added?.filter((host) => hosts.includes(host)) ?? [];
    const isQueued = typeof job === "object" && job.state === "PENDING";
    if (!id || !isQueued || kept.length === added?.length || performance.now() < notBefore) return;
    exclusion.notBefore = Infinity;
    controller.exclude(id, [...own, ...kept], context.signal).then(
      () => {
        Object.assign(exclusion, { added: kept, notBefore: 0 });
        if (kept.length === 0) pod.exclusionNote = undefined;
      },
      (error: unknown) => {
        exclusion.notBefore = performance.now() + retryMs;
        context.log.info({ job: id, error: messageOf(error) }, "cannot give a queued job back its hosts");
      },
    );
  }
}
