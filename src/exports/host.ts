// `farlet/host`: files, mounts, processes, connections and probes on the host that farlet runs on.

export { dial, hostAndPort, hostOf } from "../host/dial.ts";
export {
  isOutOfRoom,
  readIfExists,
  readReplaceable,
  readVersioned,
  writeFileAtomic,
  writeFileDurable,
} from "../host/files.ts";
export { requireFreePort } from "../host/free-port.ts";
export { awaitFolder } from "../host/mounts.ts";
export { bootId } from "../host/process-identity.ts";
export { resolvePath } from "../host/resolve-path.ts";
export { shellQuote } from "../host/shell-quote.ts";
export type { ActionOptions } from "../probes/action-options.ts";
export { type ActionTarget, addressOf, NotRunError, runAction } from "../probes/actions.ts";
export { type Health, type ProbeKind, type Probes, restartMessage, watchProbes } from "../probes/prober.ts";
