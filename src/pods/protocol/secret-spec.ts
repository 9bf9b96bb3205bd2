/** A spec holds Secrets and tokens. On farlet's own host it is kept in memory, and `spec.json` holds only the rest. */

import { join } from "node:path";
import { readReplaceable } from "../../host/files.ts";
import { isOurs, memoryPath, sharedMemory } from "./memory-folder.ts";
import type { SupervisorSpec } from "./pod-folder.ts";

/** In the pod's folder in memory. No volume can have this name. */
export const specInMemory = "spec.json";

/** Any part of a launch may have come from a Secret, through `$(NAME)`. A supervisor that has only this starts nothing. */
export function withoutSecrets(spec: SupervisorSpec): SupervisorSpec {
  return {
    ...spec,
    volumes: spec.volumes?.filter((volume) => !(volume.type === "files" && volume.secret)),
    containers: spec.containers.map((container) => ({
      ...container,
      launch: { blocked: { reason: "ContainerCreating", message: "" } },
    })),
  };
}

/** Undefined after a reboot, until farlet has written it again. */
export function readFromMemory(uid: string): SupervisorSpec | undefined {
  const folder = memoryPath(sharedMemory, uid);
  return isOurs(folder) ? readReplaceable<SupervisorSpec>(join(folder, specInMemory), 1) : undefined;
}

/** The whole of a spec that was read from disk, as far as it is known. */
export function withSecrets(stored: SupervisorSpec): SupervisorSpec {
  return (stored.inMemory === undefined ? undefined : readFromMemory(stored.workload.uid)) ?? stored;
}
