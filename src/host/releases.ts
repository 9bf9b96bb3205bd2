/** Where projects publish their own builds. */

import type { ReleaseFile } from "./software.ts";

export const kubernetesMinor = 34;
export const kubernetesVersion: string = `1.${kubernetesMinor}.3`;

export function kubernetesFile(program: string, arch: string, env: NodeJS.ProcessEnv): ReleaseFile {
  const base = mirrorOr(env.FARLET_KUBERNETES_MIRROR, "https://dl.k8s.io/release");
  const url = `${base}/v${kubernetesVersion}/bin/linux/${arch}/${program}`;
  return { url, checksumUrl: `${url}.sha256`, program };
}

export function mirrorOr(mirror: string | undefined, original: string): string {
  return (mirror || original).replace(/\/+$/, "");
}
