import { kubernetesFile, kubernetesMinor as minor, kubernetesVersion, mirrorOr } from "../../host/releases.ts";
import type { Software } from "../../host/software.ts";

const etcdVersion = "3.4.16";
/** Of the same minor version as conda-forge's, so that either opens a cluster that the other made. */
const etcdRelease = "3.4.37";

const serverPrograms = ["kube-apiserver", "kube-scheduler", "kube-controller-manager"] as const;

export const kubernetesServer: Software<(typeof serverPrograms)[number]> = {
  name: "kubernetes-server",
  version: kubernetesVersion,
  programs: serverPrograms,
  versionArgs: ["--version"],
  fits: (version) => version.major === 1 && version.minor === minor,
  needs: `1.${minor}`,
  release: (arch, env) => serverPrograms.map((program) => kubernetesFile(program, arch, env)),
};

export const kubernetesClient: Software<"kubectl"> = {
  name: "kubernetes-client",
  version: kubernetesVersion,
  programs: ["kubectl"],
  versionArgs: ["version", "--client"],
  fits: (version) => version.major === 1 && Math.abs(version.minor - minor) <= 1,
  needs: `1.${minor - 1} to 1.${minor + 1}`,
  release: (arch, env) => [kubernetesFile("kubectl", arch, env)],
};

/** Unpacks Debian's packages. */
export const xz: Software<"xz"> = {
  name: "xz",
  version: "5.8.3",
  programs: ["xz"],
  versionArgs: ["--version"],
  fits: (version) => version.major >= 5,
  needs: "5.0 or later",
};

export const etcd: Software<"etcd"> = {
  name: "etcd",
  version: etcdVersion,
  programs: ["etcd"],
  versionArgs: ["--version"],
  fits: (version) => version.major === 3 && version.minor >= 4 && version.minor <= 6,
  needs: "3.4 to 3.6",
  release(arch, env) {
    const base = `${mirrorOr(env.FARLET_ETCD_MIRROR, "https://github.com/etcd-io/etcd/releases/download")}/v${etcdRelease}`;
    const name = `etcd-v${etcdRelease}-linux-${arch}`;
    return [
      { url: `${base}/${name}.tar.gz`, checksumUrl: `${base}/SHA256SUMS`, program: "etcd", member: `${name}/etcd` },
    ];
  },
};
