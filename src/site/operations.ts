/** All that a site does for one call. */

export { accessSync as access, existsSync as exists } from "node:fs";
export {
  appendDurable,
  createExclusive,
  installByHash,
  makeFolder,
  readIfExists,
  readTail,
  readTail as readTailAtOnce,
  refreshFolder,
  writeFileAtomic,
  writeFileDurable,
} from "../host/files.ts";
export { requireSuitableApptainer } from "../host/helpers/apptainer-conf.ts";
export { findHelper } from "../host/helpers/find.ts";
export { whyCacheIsUnshared } from "../host/helpers/reach.ts";
export { mountOf, whyUnmounted } from "../host/mounts.ts";
export { requireProgram } from "../host/programs.ts";
export { removeTree } from "../host/remove-tree.ts";
export { requireWritable } from "../host/writable-folder.ts";
export { markedEviction, markEvicted } from "../pods/protocol/eviction.ts";
export { whyNotForSecrets } from "../pods/protocol/lasting-memory.ts";
export { findCgroupParents } from "../pods/supervisor/cgroups/parents.ts";
export { diskUsage } from "../pods/supervisor/stats/disk-usage.ts";
export { readSubmission, run, sbatch } from "./commands.ts";
export * from "./files.ts";
export { describeHost } from "./host/description.ts";
export { observeHost } from "./host/gauge.ts";
export { account, addressForSsh, hostNetwork } from "./host/identity.ts";
export { hostUsage } from "./host/usage.ts";
export { endHub, findHub, launchHub } from "./hub-process.ts";
export { networkPrograms, tryPodNetwork } from "./trials/pod-network.ts";
export { tryFuse, trySubordinateIds } from "./trials/privileges.ts";
export { tryContainer } from "./trials/trial-container.ts";
export { requireUserNamespaces } from "./trials/user-namespaces.ts";
export {
  abandonVolume,
  commitVolume,
  createVolume,
  openVolumeRoot,
  pendingVolumes,
  removeVolume,
  volumeRootId,
} from "./volume-folders.ts";
