import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { writeFileAtomic } from "../../host/files.ts";
import { whyNotForSecrets } from "../../pods/protocol/lasting-memory.ts";
import { MemoryFolder, sharedMemory } from "../../pods/protocol/memory-folder.ts";
import type { SupervisorSpec } from "../../pods/protocol/pod-folder.ts";
import { readFromMemory, specInMemory, withoutSecrets } from "../../pods/protocol/secret-spec.ts";
import type { SupervisedPod } from "./supervised-pod.ts";

export function memoryOf({ workload, folder }: SupervisedPod): MemoryFolder {
  return new MemoryFolder(sharedMemory, workload.uid, folder.path, join(folder.path, "volumes/memory"));
}

/** A pod that began with its spec on disk stays so, since its supervisor may be one that looks nowhere else. */
function belongsInMemory(pod: SupervisedPod, previous: Pick<SupervisorSpec, "inMemory"> | undefined): boolean {
  if (previous) return previous.inMemory !== undefined;
  return pod.exists ? readFromMemory(pod.workload.uid) !== undefined : whyNotForSecrets(sharedMemory) === undefined;
}

/** Gives a pod on this host its spec, of which no Secret reaches the disk where the host has memory for them. */
export async function applyPrivately(
  pod: SupervisedPod,
  spec: SupervisorSpec,
  previous: Pick<SupervisorSpec, "inMemory"> | undefined,
): Promise<void> {
  const memory = memoryOf(pod);
  const folder = belongsInMemory(pod, previous) ? memory.reserve() : undefined;
  if (!folder) return pod.apply(spec);
  const kept = readFromMemory(pod.workload.uid);
  if (kept && JSON.stringify({ ...spec, inMemory: kept.inMemory }) === JSON.stringify(kept)) {
    return pod.apply(withoutSecrets(kept));
  }
  const whole = { ...spec, inMemory: randomUUID() };
  writeFileAtomic(join(folder, specInMemory), JSON.stringify(whole));
  // Only now, since memory whose pod has no folder is swept away.
  await pod.apply(withoutSecrets(whole)).finally(() => kept ?? memory.claim());
}
