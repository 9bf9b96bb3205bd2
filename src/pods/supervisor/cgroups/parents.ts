import { accessSync, constants } from "node:fs";
import { dirname, join } from "node:path";
import { ignoringErrors } from "../../../data/errors.ts";
import { readIfExists } from "../../../host/files.ts";
import type { CgroupParents } from "../../protocol/pod-folder.ts";
import { oomKills } from "./cgroup.ts";

function isWritable(cgroup: string): boolean {
  try {
    for (const path of [cgroup, join(cgroup, "cgroup.procs")]) accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * Where this process may make cgroups. Under version 1 that is its own. Under version 2 a cgroup with processes can
 * give no controllers to children, so it is the one above, if that hands the controller down and is ours to write.
 */
export function findCgroupParents(
  root = "/sys/fs/cgroup",
  membership = readIfExists("/proc/self/cgroup") ?? "",
): CgroupParents {
  const lines = membership.split("\n").map((line) => /^\d+:([^:]*):(.*)$/.exec(line) ?? []);
  const parentFor = (controller: string): string | undefined => {
    const legacy = lines.find(([, controllers]) => controllers?.split(",").includes(controller));
    if (legacy) return [join(root, controller, legacy[2] ?? "")].find(isWritable);
    const own = lines.find(([, controllers]) => controllers === "")?.[2] ?? "/";
    const handsDown = (cgroup: string): boolean =>
      (readIfExists(join(cgroup, "cgroup.subtree_control")) ?? "").split(/\s/).includes(controller);
    return [join(root, dirname(own))].find((cgroup) => isWritable(cgroup) && handsDown(cgroup));
  };
  return { memory: parentFor("memory"), cpu: parentFor("cpu") };
}

/** How many processes of our own cgroup the kernel has killed for memory, or 0 where that cannot be read. */
export function ownOomKills(): number {
  const membership = readIfExists("/proc/self/cgroup") ?? "";
  const legacy = /^\d+:memory:(.*)$/m.exec(membership)?.[1];
  const path = legacy ? `memory${legacy}` : (/^0::(.*)$/m.exec(membership)?.[1] ?? "");
  return ignoringErrors(() => oomKills(join("/sys/fs/cgroup", path))) ?? 0;
}
