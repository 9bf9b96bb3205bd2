import { type Pod, podRequest } from "../../../exports/kube.ts";
import { ignoringErrors, inSeconds, obtain, type PodRefusedError } from "../../../exports/sdk.ts";
import type { Allocations } from "../allocations.ts";
import { gpuResources } from "../gpu-request.ts";
import { whole } from "../job-request.ts";
import type { JobServices, MemberPod } from "../member-pod.ts";
import type { PartitionNodes } from "../partition-nodes.ts";
import type { PortRivals } from "../port-rivals.ts";
import type { Candidate } from "./candidate.ts";
import { gangOf, type GangIdentity } from "./gang-identity.ts";
import { checkMember } from "./gang-request.ts";
import { Gang } from "./gang.ts";
import { Pool } from "./pool.ts";

/** Decides which pods share an allocation, and keeps the gangs and the pool at their work. */
export class Sharing {
  readonly #services: JobServices;
  readonly #allocations: Allocations;
  readonly #nodes: PartitionNodes;
  readonly #rivals: PortRivals;
  readonly #pool: Pool | undefined;
  readonly #gangs = new Map<string, Gang>();
  /** The pods that their gang has no place for, with the error of those that it has refused. */
  readonly #turnedAway = new WeakMap<MemberPod, PodRefusedError | undefined>();

  constructor(services: JobServices, allocations: Allocations, nodes: PartitionNodes, rivals: PortRivals) {
    const { pool } = services.context.options;
    this.#services = services;
    this.#allocations = allocations;
    this.#nodes = nodes;
    this.#rivals = rivals;
    this.#pool = pool && new Pool(pool, allocations, services);
    void this.#keepReviewing();
  }

  /** Gives false for a pod that is to have a job of its own. */
  take(candidate: Candidate): boolean {
    const { member, pod } = candidate;
    // It stands, since a member that came back alone would wait for the others for ever.
    const refusal = this.#turnedAway.get(member);
    if (refusal) throw refusal;
    if (this.#turnedAway.has(member)) return false;
    const identity = gangOf(pod);
    // Its labels may have changed while it waited.
    for (const [id, gang] of this.#gangs) if (id !== identity?.id) gang.remove(member);
    if (identity) {
      this.#pool?.remove(member);
      checkMember(candidate);
      this.#gang(identity).add(candidate);
    } else if (!this.#pool?.take(candidate)) return false;
    this.#allocations.changed();
    return true;
  }

  /** For a pod that has its place, which an earlier farlet may have given it. */
  follow(member: MemberPod, pod: Pod): void {
    // Annotations that are spoilt later do nothing to a job that exists.
    const identity = member.shared?.isPool === false && ignoringErrors(() => gangOf(pod));
    if (identity) this.#gang(identity);
  }

  #gang(identity: GangIdentity): Gang {
    const turnAway = (member: MemberPod, error?: PodRefusedError): void => {
      this.#turnedAway.set(member, error);
      member.resync();
    };
    const services = { ...this.#services, allocations: this.#allocations, rivals: this.#rivals, turnAway };
    return obtain(this.#gangs, identity.id, () => new Gang(identity, services));
  }

  async #keepReviewing(): Promise<void> {
    const { signal } = this.#services.context;
    while (!signal.aborted) {
      const { outage } = this.#nodes;
      this.#pool?.review(outage);
      for (const [id, gang] of this.#gangs) {
        gang.review(outage);
        if (gang.isGone) this.#gangs.delete(id);
      }
      this.#makeRoom();
      const isWaitedFor = this.#gangs.size > 0 || this.#pool?.isWaitedFor;
      await this.#allocations.nextChange(isWaitedFor ? inSeconds(0.5) : Infinity);
    }
  }

  /**
   * A node grows by the pods that wait there for the rest of their gang. Otherwise two gangs could each hold the room
   * that the other lacks, and one that is too large would never come before Slurm.
   */
  #makeRoom(): void {
    const extra = new Map<string, Record<string, bigint>>();
    for (const gang of this.#gangs.values()) {
      for (const { member, pod } of gang.lacksRoom ? gang.waiting : []) {
        const ofNode = obtain(extra, member.node, (): Record<string, bigint> => ({}));
        ofNode.pods = (ofNode.pods ?? 0n) + whole;
        for (const name of ["cpu", "memory", ...Object.values(gpuResources)])
          ofNode[name] = (ofNode[name] ?? 0n) + podRequest(pod.spec, name);
      }
    }
    this.#nodes.setExtraRoom(extra);
  }
}
