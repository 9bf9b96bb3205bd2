import type { Logger } from "../../telemetry/log.ts";
import type { KubeClient } from "../client/client.ts";

interface Restore {
  /** By `performance.now`. */
  noticedAt: number;
  /** A version that the restored cluster has reached. */
  version: string;
}

const latest = new WeakMap<KubeClient, Restore>();

/** The restore of etcd that any informer of this client has noticed since that time, if any. */
export function restoreSince(client: KubeClient, time: number): Restore | undefined {
  const restore = latest.get(client);
  return restore && restore.noticedAt > time ? restore : undefined;
}

export function noteRestore(client: KubeClient, version: string, log: Logger): void {
  latest.set(client, { noticedAt: performance.now(), version });
  const message = "resource versions went back, as after a restore of etcd; following the cluster as it is now";
  log.warn({ server: client.server.origin }, message);
}
