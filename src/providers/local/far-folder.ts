/** Finds the entry's folder on a host beyond SSH. Pods that were looked for in another place would be started twice. */

import { randomUUID } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { awaitFolder, readVersioned, writeFileDurable } from "../../exports/host.ts";
import { markOf, type Site } from "../../exports/pods.ts";
import type { ProviderContext } from "../../exports/sdk.ts";

/** `far-folder.json` of the state folder. */
export interface FarFolder {
  version: 1;
  /** Also in the folder, so that no farlet with another state folder takes its pods. */
  id: string;
  hostname: string;
  path: string;
  mount?: string;
}

function recordIn(stateDir: string): string {
  return join(stateDir, "far-folder.json");
}

function moved({ stateDir }: ProviderContext, { hostname, path }: FarFolder, now: string): Error {
  const remedy = `lead it back, or if none of them runs any more, delete ${recordIn(stateDir)}`;
  return new Error(`this node's pods are in ${path} on ${hostname}, but the entry now leads to ${now}: ${remedy}`);
}

/** For an entry without `ssh`. */
export function requireNeverFar(context: ProviderContext): void {
  const before = readVersioned<FarFolder>(recordIn(context.stateDir), 1);
  if (before) throw moved(context, before, "this host");
}

export async function findFarFolder(context: ProviderContext, site: Site, workDir: string): Promise<FarFolder> {
  const { stateDir, node, clusterId, log, signal } = context;
  const near = join(stateDir, "pods");
  if (existsSync(near) && readdirSync(near).length > 0)
    throw new Error("this node has pods on farlet's own host: delete them before you give it the key ssh");
  const { hostname, home } = await site.account();
  const path = join(
    workDir.replace(/^~(?=\/|$)/, () => home),
    `${node}-${clusterId.slice(0, 8)}`,
  );
  const before = readVersioned<FarFolder>(recordIn(stateDir), 1);
  if (before && (before.hostname !== hostname || before.path !== path))
    throw moved(context, before, `${path} on ${hostname}`);

  const whyAway = async (): Promise<string | undefined> =>
    (await site.exists(markOf(path))) ? undefined : site.whyUnmounted(path, "workDir", before?.mount);
  await awaitFolder(whyAway, log, signal);
  if (!(await site.makePrivateFolder(path)))
    throw new Error(`${path} must be yours, and closed to other users: pods run what is in it`);
  const mark = (await site.readRecord(markOf(path), 1)) as { id: string } | undefined;
  if (mark && mark.id !== before?.id) {
    const remedy = `use that state folder, or if it is gone for good, delete ${markOf(path)} there`;
    throw new Error(`${path} on ${hostname} belongs to a farlet with another state folder: ${remedy}`);
  }
  const id = before?.id ?? randomUUID();
  const mount = await site.mountOf(path);
  const found: FarFolder = { version: 1, id, hostname, path, ...(mount && { mount }) };
  if (!isDeepStrictEqual(found, before)) await writeFileDurable(recordIn(stateDir), JSON.stringify(found));
  if (!mark) await site.writeFileDurable(markOf(path), JSON.stringify({ version: 1, id }));
  return found;
}
