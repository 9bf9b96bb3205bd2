import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { errorCode } from "../data/errors.ts";

/** Names one process for ever: a process id alone is given out again. */
export interface ProcessIdentity {
  pid: number;
  /** In clock ticks since boot. */
  startTime: number;
  bootId: string;
}

let cachedBootId: string | undefined;

export function bootId(): string {
  return (cachedBootId ??= readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim());
}

export function processIds(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

/** Reads the first word of each line of /proc/PID/status. Throws when there is no such process or thread. */
export function statusOf(pid: number): (field: string) => string {
  const status = readFileSync(`/proc/${pid}/status`, "latin1");
  return (field) => new RegExp(`^${field}:\\s*(\\w+)`, "m").exec(status)?.[1] ?? "0";
}

/** The fields of /proc/PID/stat from the third (the state) on, or undefined when there is no such process. */
export function readStat(pid: number): string[] | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ESRCH") return undefined;
    throw error;
  }
}

/** Gives undefined for a process that has ended, reaped or not. */
export function identify(pid: number): ProcessIdentity | undefined {
  const stat = readStat(pid);
  if (!stat || stat[0] === "Z" || stat[0] === "X") return undefined;
  return { pid, startTime: Number(stat[19]), bootId: bootId() };
}

export function isAlive(identity: ProcessIdentity): boolean {
  return identity.bootId === bootId() && identify(identity.pid)?.startTime === identity.startTime;
}

/** Signals a process, or with a negative id its group. One that is gone, or has become another user's, is no error. */
export function signalProcess(pid: number, signal: NodeJS.Signals | number): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (errorCode(error) !== "ESRCH" && errorCode(error) !== "EPERM") throw error;
  }
}

/** The same for all processes that can signal each other. Login hosts may be containers of one kernel. */
export function processSpace(): string {
  return `${bootId()} ${readlinkSync("/proc/self/ns/pid")}`;
}
