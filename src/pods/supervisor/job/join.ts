import { once } from "node:events";
import { accessSync, constants, writeFileSync } from "node:fs";
import type { AddressInfo, Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { limitPerCaller } from "../../../async/rate-limit.ts";
import { createExclusive, readVersioned } from "../../../host/files.ts";
import {
  channelSecurity,
  jobVariables,
  jobWords,
  type Announcement,
  type JobSpec,
  type SiteFacts,
} from "../../protocol/job.ts";
import { MemoryFolder } from "../../protocol/memory-folder.ts";
import type { PodFolder } from "../../protocol/pod-folder.ts";
import { hostAddress } from "./host-address.ts";

const handshakeTimeout = 10_000;
const maxConnections = 1024;
/** From one address. */
const mostHandshakesPerSecond = 1000;

type Joining = Omit<JobSpec, "podIPMark">;

export function readSiteFacts({ site }: Pick<JobSpec, "site">): SiteFacts {
  return readVersioned<SiteFacts>(site, 1) ?? { version: 1, hosts: {} };
}

/** Gives false if another job has claimed what this one was to run, and throws if this one has. */
export function claim(job: Joining, { address = "", port = 0 } = {}): boolean {
  const [jobId = "", host = ""] = [process.env[jobVariables.id], process.env[jobVariables.host]];
  const announcement: Announcement = { version: 1, jobId, host, address, port };
  if (createExclusive(job.announcement, JSON.stringify(announcement))) return true;
  if (readVersioned<Announcement>(job.announcement, 1)?.jobId === jobId) throw new Error(jobWords.requeued);
  return false;
}

/**
 * Listens on this host's address and claims the pod. Gives undefined if another job has, and throws if this one has.
 * The listener emits `secureConnection`, at the soonest in the next turn of the event loop.
 */
export async function joinAsJob(
  job: Joining,
  site = readSiteFacts(job),
): Promise<{ listener: Server; address: string } | undefined> {
  const host = process.env[jobVariables.host] ?? "";
  const [address, tls] = await Promise.all([hostAddress(job, host, site.hosts), import("node:tls")]);
  const key = Buffer.from(job.key, "hex");
  const mayCall = limitPerCaller(mostHandshakesPerSecond);
  const listener = tls.createServer({
    ...channelSecurity,
    handshakeTimeout,
    pskCallback: ({ remoteAddress }) => (mayCall(remoteAddress) ? key : null),
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 30_000,
  });
  listener.maxConnections = maxConnections;
  listener.on("tlsClientError", (_error, socket) => socket.destroy());
  await once(listener.listen(0, address), "listening");
  let isOurs = false;
  try {
    isOurs = claim(job, { address, port: (listener.address() as AddressInfo).port });
  } finally {
    if (!isOurs) listener.close();
  }
  return isOurs ? { listener, address } : undefined;
}

/** A folder of this host for containers' roots, which a network file system cannot overlay. The pod's own is the last resort. */
export function scratchFolder(
  job: Pick<JobSpec, "scratchDir">,
  folder: Pick<PodFolder, "path">,
  uid: string,
  lastResort = "containers",
): { path: string; remove: () => Promise<void> } {
  const shared = join(folder.path, lastResort);
  const scratch = new MemoryFolder(job.scratchDir ?? tmpdir(), `${uid}.roots`, folder.path, shared);
  const remove = (): Promise<void> => scratch.remove().catch(() => {});
  try {
    const path = scratch.make();
    // This fails on a file system that runs no programs.
    writeFileSync(join(path, "program"), "", { mode: 0o700 });
    accessSync(join(path, "program"), constants.X_OK);
    return { path, remove };
  } catch {
    return { path: shared, remove };
  }
}
