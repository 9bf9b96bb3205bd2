/** Finds the volumes' folder at a start, and never takes one that is not mounted for one that is new. */

import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { readReplaceable, writeFileAtomic } from "../host/files.ts";
import { awaitFolder } from "../host/mounts.ts";
import { provisionedBy } from "../kube/api/provisioning.ts";
import { persistentVolumes, storageClasses } from "../kube/api/resources.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { onceAnswered } from "../site/site-process.ts";
import type { Site } from "../site/site.ts";
import { idFileOf, type VolumeRoot } from "../site/volume-folders.ts";
import type { Logger } from "../telemetry/log.ts";
import { hostPathOf, provisionerName } from "./decisions.ts";

/** `storage-folder.json` of the state folder. */
interface LastSeen {
  version: 1;
  root: string;
  id: string;
  mount?: string;
}

export interface Whereabouts {
  site: Site;
  path: string;
  className: string;
  stateDir: string;
  clusterId: string;
  client: KubeClient;
  signal: AbortSignal;
}

/** How long a start waits for a folder that hangs, while no Lease is renewed. */
const patienceMs = 5000;

function recordPath({ stateDir }: Whereabouts): string {
  return join(stateDir, "storage-folder.json");
}

function lastSeen(where: Whereabouts): LastSeen | undefined {
  const record = readReplaceable<LastSeen>(recordPath(where), 1);
  return record?.root === join(where.path, where.clusterId) ? record : undefined;
}

/** Why the folder must not be made, if it is not there. */
export async function whyStorageIsAway(where: Whereabouts): Promise<string | undefined> {
  const { site, path, className: name, clusterId, client, signal } = where;
  const root = join(path, clusterId);
  if (await site.exists(idFileOf(root))) return undefined;
  const seen = lastSeen(where);
  const unmounted = await site.whyUnmounted(path, "storage.path", seen?.mount);
  if (unmounted) return unmounted;
  const provisioner = seen
    ? provisionerName(seen.id)
    : (await client.find(storageClasses, { name }, { signal }))?.provisioner;
  if (!provisioner) return undefined;
  const { length } = (await client.list(persistentVolumes, { signal })).items.filter(
    (volume) =>
      volume.metadata?.annotations?.[provisionedBy] === provisioner && dirname(hostPathOf(volume) ?? "") === root,
  );
  if (length === 0) return undefined;
  const remedy = "If they are on another host or gone for good, change storage.path and storage.className";
  return `${root} had ${length === 1 ? "a volume" : `${length} volumes`} and is empty now: is it mounted? ${remedy}`;
}

/** A folder that was seen before is not waited for: only its volumes are, while other pods run. */
export async function findFolders(where: Whereabouts, log: Logger): Promise<VolumeRoot> {
  const { site, path, clusterId, signal } = where;
  const why = (): Promise<string | undefined> => whyStorageIsAway(where).catch(messageOf);
  const seen = lastSeen(where);
  const away = seen && (await withDeadline(patienceMs, signal, why).catch(messageOf));
  if (seen && away) {
    log.error({ error: away }, "volumes wait for their folder");
    return { root: seen.root, id: seen.id };
  }
  await awaitFolder(why, log, signal);
  const folders = await onceAnswered({ log, signal }, () =>
    withDeadline(60_000, signal, () => site.openVolumeRoot(join(path, clusterId))),
  );
  const mount = await onceAnswered({ log, signal }, () => site.mountOf(folders.root));
  const record: LastSeen = { version: 1, ...folders, ...(mount && { mount }) };
  try {
    if (!isDeepStrictEqual(record, seen)) writeFileAtomic(recordPath(where), JSON.stringify(record));
  } catch (error) {
    log.warn({ error: messageOf(error) }, "cannot note where the volumes lie");
  }
  return folders;
}
