/** The programs that containers need. Each is installed with its own libraries, and runs on a host with an old glibc. */

import { kubernetesFile, kubernetesVersion } from "../releases.ts";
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

export const kubeProxy: Software<"kube-proxy"> = {
  name: "kubernetes-node",
  version: kubernetesVersion,
  programs: ["kube-proxy"],
  versionArgs: ["--version"],
  fits: ({ major, minor }) => major === 1 && minor >= 31,
  needs: "1.31 or later",
  cacheFirst: true,
  selfContained: true,
  release: (arch, env) => [kubernetesFile("kube-proxy", arch, env)],
};

const corednsVersion = "1.8.4";

export const coredns: Software<"coredns"> = {
  name: "coredns",
  version: corednsVersion,
  programs: ["coredns"],
  versionArgs: ["-version"],
  fits: ({ major, minor, patch }) => major === 1 && (minor > 8 || (minor === 8 && patch >= 4)),
  needs: "1.8.4 or later",
  cacheFirst: true,
  selfContained: true,
  release(arch) {
    const url = `https://github.com/coredns/coredns/releases/download/v${corednsVersion}/coredns_${corednsVersion}_linux_${arch}.tgz`;
    return [{ url, checksumUrl: `${url}.sha256`, program: "coredns", member: "coredns" }];
  },
};

export const slirp4netns: Software<"slirp4netns"> = {
  name: "slirp4netns",
  version: "1.2.1",
  programs: ["slirp4netns"],
  versionArgs: ["--version"],
  fits: ({ major, minor }) => major > 1 || (major === 1 && minor >= 2),
  needs: "1.2 or later",
  cacheFirst: true,
  fromDebian: true,
};

/** Run it with `-f`: it cannot start itself again through a launcher's dynamic loader. */
export const wireguardGo: Software<"wireguard-go"> = {
  name: "wireguard-go",
  version: "0.0.20231211",
  programs: ["wireguard-go"],
  versionArgs: ["--version"],
  fits: ({ major, minor, patch }) => major > 0 || minor > 0 || patch >= 20220316,
  needs: "0.0.20220316 or later",
  cacheFirst: true,
  fromDebian: true,
};

export const nftables: Software<"nft"> = {
  name: "nftables",
  version: "1.1.3",
  programs: ["nft"],
  versionArgs: ["--version"],
  fits: ({ major, minor, patch }) => major > 1 || (major === 1 && (minor > 0 || patch >= 1)),
  needs: "1.0.1 or later",
  cacheFirst: true,
  fromDebian: true,
};

export const dnsmasq: Software<"dnsmasq"> = {
  name: "dnsmasq-base",
  version: "2.91",
  programs: ["dnsmasq"],
  versionArgs: ["--version"],
  banner: /^Dnsmasq version (\d+\.\d+)/m,
  fits: ({ major, minor }) => major > 2 || (major === 2 && minor >= 79),
  needs: "2.79 or later",
  cacheFirst: true,
  fromDebian: true,
};

/** They make the pod network. */
export const networkTools: Software[] = [kubeProxy, coredns, slirp4netns, wireguardGo, nftables, dnsmasq];

export const helpers: Software[] = [apptainer, ...imageTools, ...networkTools];

/** For a site that is reached over SSH. conda-forge's build needs less of a host than farlet's own Node.js may. */
export const siteNodejs: Software<"node"> = {
  name: "nodejs",
  version: "22.22.3",
  programs: ["node"],
  versionArgs: ["--version"],
  fits: ({ major }) => major >= 20,
  needs: "20 or later",
  cacheFirst: true,
};
