import type { Pod } from "../../../exports/kube.ts";
import { parseSlurmTime, type Ticket } from "../../../exports/pods.ts";
import { backoffMs, type Cause, messageOf, PodRefusedError, WaitingError } from "../../../exports/sdk.ts";
import type { Allocations } from "../allocations.ts";
import type { JobServices, MemberPod } from "../member-pod.ts";
import type { PortRivals } from "../port-rivals.ts";
import { type Candidate, stillWaits } from "./candidate.ts";
import { type GangIdentity, mostMembers, podsOf, sizeOf } from "./gang-identity.ts";
import { gangRequest, placesFor } from "./gang-request.ts";
import type { GangPlace, SharedAllocation } from "./shared-allocation.ts";

export interface GangServices extends JobServices {
  allocations: Allocations;
  rivals: PortRivals;
  /** The pod is to have a job of its own, or with an error none at all. */
  turnAway(member: MemberPod, error?: PodRefusedError): void;
}

/** How long an allocation whose members have all ended waits for their replacements. */
const lingerSeconds = 60;
/** Between two questions to the API server: at first, and in the end. */
const looks = { initialMs: 500, maxMs: 10_000 };
const mostNames = 5;
/** An allocation takes no pod this shortly before it would close, or stop that pod. */
const marginSeconds = 10;

function ticketFor({ member }: Candidate, place: number, { slot, size, gpus }: GangPlace): Ticket {
  return { version: 1, folder: member.supervisor.client.folder.path, slot, size, gpus, place };
}

function whoIsMissing(absent: Pod[], uncreated: number): string {
  const why = ({ spec }: Pod): string => (spec.nodeName ? `is not ready on ${spec.nodeName}` : "is not scheduled");
  const named = absent.slice(0, mostNames).map((pod) => `${pod.metadata.name}, which ${why(pod)}`);
  if (absent.length > mostNames) named.push(`${absent.length - mostNames} others`);
  if (uncreated > 0) named.push(`${uncreated} more to be created`);
  return named.join(", and for ");
}

/** Gathers the pods of one gang, gets them one allocation, and gives the places of those that end to those that follow. */
export class Gang {
  /** Its other pods find no room on their nodes, for which those that wait may be to blame. */
  lacksRoom = false;
  readonly #identity: GangIdentity;
  readonly #services: GangServices;
  readonly #waiting = new Map<MemberPod, Candidate>();
  #size: number | undefined;
  /** The hosts that its last job was denied, since other pods have its ports there. */
  #excluded: string[] = [];
  #isBusy = false;
  #look = { count: 0, dueAt: 0 };

  constructor(identity: GangIdentity, services: GangServices) {
    this.#identity = identity;
    this.#services = services;
  }

  get waiting(): Candidate[] {
    for (const [member, candidate] of this.#waiting) if (!stillWaits(candidate)) this.#waiting.delete(member);
    return [...this.#waiting.values()];
  }

  get isGone(): boolean {
    return !this.#isBusy && this.waiting.length === 0 && !this.#allocation;
  }

  get #allocation(): SharedAllocation | undefined {
    const { id } = this.#identity;
    return this.#services.allocations.shared().find(({ record, takesPods }) => record.gang?.id === id && takesPods);
  }

  add(candidate: Candidate): void {
    this.#waiting.set(candidate.member, candidate);
    const mayBeWhole = this.#waiting.size >= (this.#size ?? 0);
    this.#look = { count: 0, dueAt: mayBeWhole ? 0 : Math.min(this.#look.dueAt, performance.now() + looks.initialMs) };
  }

  remove(member: MemberPod): void {
    this.#waiting.delete(member);
  }

  /** `outage` is why Slurm cannot be asked. */
  review(outage: string | undefined): void {
    if (this.#isBusy) return;
    if (this.#allocation && this.#isNearLimit(this.#allocation)) this.#allocation.release();
    const allocation = this.#allocation;
    if (allocation?.live().length) this.#fill(allocation);
    const step = allocation ? this.#stepFor(allocation) : this.waiting.length > 0 && (() => this.#form(outage));
    if (!step) this.#look = { count: 0, dueAt: 0 };
    if (!step || performance.now() < this.#look.dueAt) return;
    this.#isBusy = true;
    this.#look.dueAt = performance.now() + backoffMs(looks, ++this.#look.count, 0);
    void step()
      .catch((error: unknown) => {
        const reason = error instanceof WaitingError ? error.reason : undefined;
        this.#explain(`cannot be submitted now: ${messageOf(error)}`, reason);
      })
      .finally(() => {
        this.#isBusy = false;
        this.#services.allocations.changed();
      });
  }

  #explain(words: string, reason = "WaitingForGang"): void {
    const message = `The gang ${this.#identity.name} ${words}`;
    for (const { member } of this.waiting) member.showWaiting({ reason, message });
  }

  /** A replacement would be stopped as soon as it had begun. */
  #isNearLimit({ job }: SharedAllocation): boolean {
    if (typeof job !== "object" || job.state !== "RUNNING" || !job.endTime) return false;
    const [left, half] = [(job.endTime - Date.now()) / 1000, (parseSlurmTime(job.timeLimit ?? "") || Infinity) / 2];
    return this.waiting.some(({ spec }) => left < Math.min(spec.terminationGracePeriodSeconds, half) + marginSeconds);
  }

  /** A pod for which no place is free, or about to be, is beyond the gang and runs by itself. */
  #fill(allocation: SharedAllocation): void {
    const { places = [] } = allocation.record.gang ?? {};
    if (!allocation.id) return;
    this.lacksRoom = false;
    const holders = new Map(allocation.live().map(({ member, ticket }) => [ticket.place, member]));
    for (const candidate of this.waiting) {
      const fitting = placesFor(candidate, places, this.#services.context.options);
      const free = fitting.find((index) => !holders.has(index));
      if (free !== undefined) {
        holders.set(free, candidate.member);
        allocation.offer(candidate.member, ticketFor(candidate, free, places[free] as GangPlace));
      } else if (!this.#mayFree(fitting.flatMap((index) => holders.get(index) ?? []))) {
        this.#waiting.delete(candidate.member);
        this.#services.turnAway(candidate.member);
      }
    }
    this.#explain(`keeps a place for the pod in Slurm job ${allocation.id}, which another has yet to leave.`);
  }

  /** A controller may replace a pod before we have heard of its end. Only a group with a minimum has pods beyond its size. */
  #mayFree(holders: MemberPod[]): boolean {
    const isQuorum = this.#identity.source === "podGroup" || this.#identity.source === "counted";
    const isLeaving = ({ isStopping, isEnsured }: MemberPod): boolean => isStopping || !isEnsured;
    return holders.some(isLeaving) || (!isQuorum && holders.length > 0);
  }

  #stepFor(allocation: SharedAllocation): (() => Promise<void>) | undefined {
    const [live, reason] = [allocation.live(), allocation.whyNeverStarts];
    const isBroken = !allocation.hasBegun && live.length < (allocation.record.gang?.places.length ?? 0);
    if (isBroken) return () => this.#dissolve(allocation);
    if (reason) return () => this.#giveUp(allocation, reason);
    if (live.length > 0) return undefined;
    return () => (this.waiting.length > 0 ? this.#reuse(allocation) : this.#releaseIfDone(allocation));
  }

  /** All its members have ended. Those that come now may be another gang of the same name, which needs another job. */
  async #reuse(allocation: SharedAllocation): Promise<void> {
    const { client, signal, options } = this.#services.context;
    const { places = [] } = allocation.record.gang ?? {};
    const suits =
      (await sizeOf(this.#identity, client, signal)) <= places.length &&
      this.waiting.every((candidate) => placesFor(candidate, places, options).length > 0) &&
      performance.now() - allocation.neededAt < (lingerSeconds - marginSeconds) * 1000;
    if (suits && allocation.takesPods) this.#fill(allocation);
    else allocation.release();
  }

  /** It has lost a member in the queue, and must not start without. */
  async #dissolve(allocation: SharedAllocation, cause?: Cause): Promise<void> {
    await Promise.all(allocation.live().map(({ member }) => allocation.takeBack(member, cause)));
    if (!allocation.hasBegun) allocation.release();
  }

  async #giveUp(allocation: SharedAllocation, reason: string): Promise<void> {
    const message = `Slurm can never start the gang's job ${allocation.id}, as its partition is now: ${reason}.`;
    const cause = this.#portCause(message);
    if (!cause) this.#refuse(allocation.live(), message, "SlurmRefused");
    await this.#dissolve(allocation, cause);
  }

  /** Slurm's refusal may pass if hosts were excluded. */
  #portCause(refusal: string): Cause | undefined {
    if (this.#excluded.length === 0) return undefined;
    const message = `The gang declares ports on its hosts' network, which other pods have on ${this.#excluded.join(",")}.`;
    return { reason: "WaitingForPort", message: `${message} ${refusal}` };
  }

  async #releaseIfDone(allocation: SharedAllocation): Promise<void> {
    const { client, signal } = this.#services.context;
    const isDone =
      this.#identity.source === "job" ? (await sizeOf(this.#identity, client, signal)) === 0 : allocation.hasSucceeded;
    if (isDone && allocation.live().length === 0 && this.waiting.length === 0) allocation.release();
  }

  async #form(outage: string | undefined): Promise<void> {
    const { client, signal } = this.#services.context;
    const size = (this.#size = await sizeOf(this.#identity, client, signal));
    const { active = [], done = 0 } = this.waiting.length < size ? await podsOf(this.#identity, client, signal) : {};
    const members = this.waiting;
    const here = new Set(members.map(({ pod }) => pod.metadata.uid));
    const absent = active.filter(({ metadata }) => !here.has(metadata.uid));
    const isWhole = members.length + done >= size;
    this.lacksRoom = !isWhole && absent.some(({ spec }) => !spec.nodeName);
    // The pods of a Job that has ended are about to be deleted.
    if (members.length === 0 || size === 0) return;
    if (size > mostMembers) return this.#refuse(members, `A gang may have at most ${mostMembers} pods.`, "InvalidGang");
    if (!isWhole) {
      const missing = whoIsMissing(absent, size - done - members.length - absent.length);
      return this.#explain(`has ${members.length} of its ${size - done} pods, and waits for ${missing}.`);
    }
    if (outage) throw new WaitingError(outage, "SlurmUnreachable");
    await this.#submit(members);
  }

  async #submit(members: Candidate[]): Promise<void> {
    const { context, allocations, rivals } = this.#services;
    const { id, name } = this.#identity;
    this.#excluded = rivals.hostsTakenFrom(members.map(({ member }) => member));
    const { sbatch, steps, places } = gangRequest(members, context.options, this.#excluded);
    const allocation = allocations.plan({ idleSeconds: lingerSeconds, steps, gang: { id, places } });
    const tickets = members.map((one, index): [MemberPod, Ticket] => [
      one.member,
      ticketFor(one, index, places[index] as GangPlace),
    ]);
    try {
      await allocation.start(name.toLowerCase().replaceAll(/[^a-z0-9.-]/g, "-"), sbatch, tickets);
      for (const { member } of members) member.submitted();
    } catch (error) {
      if (!allocation.isVoid) return;
      const message = messageOf(error);
      const passing = { reason: error instanceof WaitingError ? error.reason : "SlurmPending", message };
      const cause = error instanceof PodRefusedError ? this.#portCause(message) : passing;
      if (!cause) this.#refuse(members, message, (error as PodRefusedError).reason);
      await Promise.all(members.map(({ member }) => allocation.takeBack(member, cause)));
    }
  }

  #refuse(members: Pick<Candidate, "member">[], message: string, reason: string): void {
    for (const { member } of members) {
      this.#waiting.delete(member);
      this.#services.turnAway(member, new PodRefusedError(message, reason));
    }
  }
}
