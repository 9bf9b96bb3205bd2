/** Finds the work folder at a start. One that is not mounted, or was moved, would make every pod look lost. */

import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { awaitFolder, isOutOfRoom, readVersioned, writeFileAtomic } from "../../exports/host.ts";
import type { Site } from "../../exports/pods.ts";
import { messageOf, type ProviderContext } from "../../exports/sdk.ts";
import type { Controller } from "./controller.ts";
import { hasEnded } from "./job-facts.ts";
import type { SlurmOptions } from "./options.ts";
import { ownerFileOf, WorkFolder, workFolderPath, type Owner } from "./work-folder.ts";

/** `work-folder.json` of the state folder. */
type LastSeen = Owner & { mount?: string };

function recordIn(stateDir: string): string {
  return join(stateDir, "work-folder.json");
}

export function lastSeen(stateDir: string): LastSeen | undefined {
  return readVersioned<LastSeen>(recordIn(stateDir), 1);
}

async function whyInUse({ mark, path }: Owner, controller: Controller): Promise<string | undefined> {
  const live = (await controller.jobsOf(mark)).filter((job) => !hasEnded(job));
  const ids = live.slice(0, 10).map(({ id }) => id);
  if (ids.length === 0) return undefined;
  return `the jobs ${ids.join(", ")} belong to the work folder that was at ${path}: bring it back, or if it is gone for good, cancel them`;
}

export async function findWorkFolder(
  context: ProviderContext<SlurmOptions>,
  site: Site,
  controller: Controller,
): Promise<WorkFolder> {
  const [path, before] = [workFolderPath(context), lastSeen(context.stateDir)];
  const here = before?.path === path ? before : undefined;
  const whyAway = async (): Promise<string | undefined> =>
    (await site.exists(ownerFileOf(path)))
      ? undefined
      : ((await site.whyUnmounted(path, "workDir", here?.mount)) ?? (here && (await whyInUse(here, controller))));
  await awaitFolder(() => whyAway().catch(messageOf), context.log, context.signal);

  const work = await WorkFolder.open(context, site);
  const isSame = here?.mark === work.owner.mark;
  const inUse = before && !isSame && (await whyInUse(before, controller));
  if (inUse) throw new Error(inUse);
  const mount = await site.mountOf(path);
  const seen: LastSeen = { ...work.owner, ...(mount && { mount }) };
  try {
    if (!isDeepStrictEqual(seen, before)) writeFileAtomic(recordIn(context.stateDir), JSON.stringify(seen));
  } catch (error) {
    if (!isSame || !isOutOfRoom(error)) throw error;
  }
  return work;
}
