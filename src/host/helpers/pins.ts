/** The programs that containers need. conda-forge builds them for old versions of glibc, with their own libraries. */

import type { Software } from "../software.ts";

export const apptainer: Software<"apptainer"> = {
  name: "apptainer",
  version: "1.4.5",
  programs: ["apptainer"],
  versionArgs: ["--version"],
  fits: (version) => version.major === 1 && version.minor >= 3,
  needs: "1.3 or later",
};

export const skopeo: Software<"skopeo"> = {
  name: "skopeo",
  version: "1.22.0",
  programs: ["skopeo"],
  versionArgs: ["--version"],
  fits: (version) => version.major >= 1,
  needs: "1.0 or later",
  cacheFirst: true,
};

export const squashfsTools: Software<"mksquashfs" | "unsquashfs"> = {
  name: "squashfs-tools",
  version: "4.7.5",
  programs: ["mksquashfs", "unsquashfs"],
  versionArgs: ["-version"],
  banner: /^\w+squashfs version ([\d.]+)/m,
  fits: ({ major, minor }) => major > 4 || (major === 4 && minor >= 6),
  needs: "4.6 or later",
  cacheFirst: true,
};

export const squashfuse: Software<"squashfuse_ll"> = {
  name: "squashfuse",
  // conda-forge's later builds have libfuse 3.18, which there leaves `statx` unanswered.
  version: "0.5.2",
  programs: ["squashfuse_ll"],
  versionArgs: ["--help"],
  banner: /^squashfuse ([\d.]+)/m,
  fits: ({ major, minor }) => major > 0 || minor >= 2,
  needs: "0.2 or later",
  cacheFirst: true,
};

/** They fetch, pack and mount images. */
export const imageTools: Software[] = [skopeo, squashfsTools, squashfuse];

export const helpers: Software[] = [apptainer, ...imageTools];
