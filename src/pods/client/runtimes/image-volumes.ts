import type { ImageRequest, ImageStore } from "../../../images/image-store.ts";
import { allContainers } from "../../../kube/api/pods.ts";
import type { Container, Pod } from "../../../kube/api/types.ts";
import type { Cause } from "../../../sdk/provider.ts";
import type { VolumeSpec } from "../../protocol/volume-spec.ts";
import { mountedBy } from "../volumes.ts";

/** The volumes of the kind `image` that have been pulled. One that has not blocks the containers that mount it. */
export async function imageVolumes(
  { metadata: { uid }, spec }: Pod,
  store: ImageStore,
  pullSecrets: ImageRequest["pullSecrets"],
): Promise<{ volumes: VolumeSpec[]; blocks(container: Container): Cause | undefined }> {
  const volumes: VolumeSpec[] = [];
  const missing = new Map<string, Cause>();
  const mounted = mountedBy(allContainers(spec));
  for (const { name, image: source } of spec.volumes ?? []) {
    if (!source || !mounted.has(name)) continue;
    const { reference = "", pullPolicy } = source;
    // No container can have this name.
    const image = await store.imageFor({
      uid,
      container: `volume/${name}`,
      reference,
      pullPolicy,
      pullSecrets,
      flat: true,
    });
    if ("blocked" in image) missing.set(name, image.blocked);
    else {
      const { rootfs: path = "" } = image.content;
      volumes.push({
        name,
        type: "hostPath",
        path,
        allowed: path,
        pathType: "Directory",
        readOnly: true,
        isImage: true,
      });
    }
  }
  return { volumes, blocks: (container) => [...mountedBy([container])].map((name) => missing.get(name)).find(Boolean) };
}
