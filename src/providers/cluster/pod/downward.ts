/** Makes the remote kubelet's downward API tell of the pod at home. */

import { type EnvVar, type Pod, podField, type PodSpec } from "../../../exports/kube.ts";
import { writableCopy } from "../../../exports/sdk.ts";
import { prefix } from "../keys.ts";

/** The fields that differ in the remote pod, and that a variable takes once. Only the pod's own address is left to it. */
const fixedFields = /^(metadata\.(namespace|uid)|spec\.(nodeName|serviceAccountName)|status\.hostIPs?)$/;

/** Those that a file may show. Each is carried in an annotation of the remote pod, so the file follows a change. */
const fileFields = /^metadata\.(namespace|uid|labels|annotations)$/;

export function homeVariable(variable: EnvVar, pod: Pod, hostIP: string): EnvVar {
  const path = variable.valueFrom?.fieldRef?.fieldPath ?? "";
  return fixedFields.test(path)
    ? { name: variable.name, value: podField(pod, path, { hostIP, podIPs: [] }) }
    : variable;
}

/** The volumes, and the annotations that they read. */
export function homeFiles(volumes: PodSpec["volumes"], pod: Pod): [PodSpec["volumes"], Record<string, string>] {
  const copy = writableCopy(volumes);
  const annotations: Record<string, string> = {};
  const sources = (copy ?? []).flatMap((volume) => [volume, ...(volume.projected?.sources ?? [])]);
  for (const { fieldRef } of sources.flatMap(({ downwardAPI }) => downwardAPI?.items ?? [])) {
    const [path, field] = fileFields.exec(fieldRef?.fieldPath ?? "") ?? [];
    if (!fieldRef || !path) continue;
    annotations[prefix + field] = podField(pod, path, { hostIP: "", podIPs: [] }) ?? "";
    fieldRef.fieldPath = `metadata.annotations['${prefix}${field}']`;
  }
  return [copy, annotations];
}
