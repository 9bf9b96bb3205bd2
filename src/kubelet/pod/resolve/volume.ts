import { messageOf } from "../../../data/errors.ts";
import type { Volume } from "../../../kube/api/types.ts";
import { PodRefusedError, WaitingError, type ResolvedVolume } from "../../../sdk/provider.ts";
import { resolveClaim } from "./claim.ts";
import { projectedFiles, projectionOf, type VolumeInputs } from "./projection.ts";

async function resolve(volume: Volume, inputs: VolumeInputs): Promise<ResolvedVolume> {
  const { name: _, ...source } = volume;
  const { emptyDir, hostPath } = source;
  if (emptyDir) {
    const { medium = "" } = emptyDir;
    if (medium === "" || medium === "Memory") return { type: "emptyDir", medium };
    throw new PodRefusedError(`the medium ${medium} is not supported`);
  }
  if (hostPath) return { type: "hostPath", path: hostPath.path, pathType: hostPath.type ?? "", readOnly: false };
  if (source.persistentVolumeClaim ?? source.ephemeral) return resolveClaim(volume, inputs);
  const projection = projectionOf(volume);
  if (projection) return { type: "files", files: await projectedFiles(projection, inputs) };
  throw new PodRefusedError(`volumes of the kind ${Object.keys(source).join(", ")} are not supported`);
}

/** Any failure but a refusal may pass, and the pod is synced again when it has. */
export async function resolveVolume(volume: Volume, inputs: VolumeInputs): Promise<ResolvedVolume> {
  try {
    return await resolve(volume, inputs);
  } catch (error) {
    if (error instanceof WaitingError && error.reason === "FailedMount") throw error;
    if (error instanceof PodRefusedError) {
      throw new PodRefusedError(`Volume "${volume.name}" cannot be mounted: ${error.message}.`, "UnsupportedFeature");
    }
    const isClaim = volume.persistentVolumeClaim ?? volume.ephemeral;
    const step = isClaim
      ? "Unable to attach or mount volumes:"
      : `MountVolume.SetUp failed for volume "${volume.name}" :`;
    throw new WaitingError(`${step} ${messageOf(error)}`, "FailedMount");
  }
}
