/**
 * What farlet and the agents of a shared allocation tell each other through its folder. The allocation is a pool's or
 * a gang's, and has an agent in each of its slots. Agents outlive upgrades of farlet, so fields may only be added.
 */

import { join } from "node:path";
import type { JobSpec } from "./job.ts";
import type { PodNetworkSpec, TunnelSpec } from "./network.ts";
import { podFolder, type PodFolder } from "./pod-folder.ts";

/** What follows the folder on the supervisor's command line: for the job's script, and for each task of a gang. */
export const allocationFlags = { job: "--allocation", task: "--slot" } as const;

export interface Size {
  milliCpu: number;
  mebibytes: number;
  gpus: number;
}

export interface AllocationSpec {
  version: 1;
  job: Omit<JobSpec, "podIPMark">;
  /** The agents end once none of them has had a pod for so long. */
  idleSeconds: number;
  /** Of a gang: srun's options for each component of the job. Each task is a slot. */
  steps?: string[][];
  /** Of a pool: what its pods may use together. */
  room?: Size;
}

/** Asks an agent to run a pod. The agent takes it by moving the file, and farlet takes it back by removing that: one succeeds. */
export interface Ticket {
  version: 1;
  /** The pod's. */
  folder: string;
  slot: number;
  size: Size;
  /** The pod's GPUs, by their places among the slot's. Without this it sees all. */
  gpus?: number[];
  /** In a gang, the place that it fills. */
  place?: number;
  /** It must not start with less of the job's time left. */
  needsSeconds?: number;
  /** It is stopped as if its job had this time limit. */
  limitSeconds?: number;
}

/** `router.json`: the address and the keys of the router that a pool's pods share. */
export type SharedRouter = { version: 1 } & Pick<PodNetworkSpec, "address" | "range" | "serial"> &
  Pick<TunnelSpec, "privateKey" | "publicKey">;

/** A line from a pool's agent. Any line to it prompts a look at its folder. */
export interface AgentNews {
  /** The UID of a pod whose announcement is there. */
  announced?: string;
  /** It takes no more pods. */
  closing?: boolean;
}

export interface AllocationFolder extends Pick<PodFolder, "path" | "spec" | "errors"> {
  /** These two hold tickets. */
  offers: string;
  taken: string;
  /** Has a file for each agent that runs a pod. */
  busy: string;
  /** Once this is there, the agents end with their last pod. */
  release: string;
  router: string;
}

export function allocationFolder(path: string): AllocationFolder {
  const { spec, errors } = podFolder(path);
  const [offers, taken, busy] = [join(path, "offers"), join(path, "taken"), join(path, "busy")];
  return { path, spec, errors, offers, taken, busy, release: join(path, "release"), router: join(path, "router.json") };
}

export function ticketName(slot: number, uid: string): string {
  return `${slot}.${uid}`;
}

/** Undefined for any other file, such as one that is being written. */
export function parseTicketName(name: string): { slot: number; uid: string } | undefined {
  const [, slot, uid] = /^(\d+)\.([\w-]+)$/.exec(name) ?? [];
  return uid ? { slot: Number(slot), uid } : undefined;
}
