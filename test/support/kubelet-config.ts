import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { issueCertificate, type ControlPlane } from "../../src/testing.ts";

interface KubeletSettings {
  node: string;
  sandboxImage: string;
  cniPlugins: string;
}

/** Writes the files that kubelet-namespaces.sh starts containerd and the kubelet with. */
export async function writeKubeletConfig(
  dir: string,
  plane: Pick<ControlPlane, "server" | "authority">,
  settings: KubeletSettings,
) {
  function write(name: string, content: string | object) {
    writeFileSync(join(dir, name), typeof content === "string" ? content : JSON.stringify(content), { mode: 0o600 });
    return join(dir, name);
  }
  mkdirSync(join(dir, "cni"));
  write("cni/pods.conflist", {
    cniVersion: "0.4.0",
    name: "pods",
    plugins: [
      { type: "bridge", isGateway: true, isDefaultGateway: true, ipam: { type: "host-local", subnet: "10.88.0.0/16" } },
    ],
  });
  write("containerd.toml", containerdConfig(dir, settings));

  const authority = write("ca.crt", plane.authority.cert);
  const { cert, key } = await issueCertificate({
    issuer: plane.authority,
    commonName: `system:node:${settings.node}`,
    organizations: ["system:nodes"],
    usage: "client",
  });
  const kubeconfig = write("kubeconfig", {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "c", cluster: { server: plane.server, "certificate-authority": authority } }],
    users: [
      { name: "u", user: { "client-certificate": write("node.crt", cert), "client-key": write("node.key", key) } },
    ],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    "current-context": "c",
  });
  const config = write("kubelet.json", {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { x509: { clientCAFile: authority } },
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    failSwapOn: false,
    makeIPTablesUtilChains: false,
    // A process may raise its own score anywhere, but not lower it.
    oomScoreAdj: Number(readFileSync("/proc/self/oom_score_adj", "utf8")),
    resolvConf: write("resolv.conf", ""),
    volumePluginDir: join(dir, "volume-plugins"),
    // The host's disk and memory are not under test.
    evictionHard: { "memory.available": "1Mi" },
    imageGCHighThresholdPercent: 100,
    maxPods: 250,
  });
  const flags = {
    config,
    kubeconfig,
    "hostname-override": settings.node,
    "root-dir": join(dir, "kubelet"),
    "cert-dir": join(dir, "pki"),
    // So it keeps the address that its Node was made with, and does not look for one before its link is there.
    "cloud-provider": "external",
  };
  write(
    "kubelet.flags",
    Object.entries(flags)
      .map(([name, value]) => `--${name}=${value}\n`)
      .join(""),
  );
}

function containerdConfig(dir: string, { sandboxImage, cniPlugins }: KubeletSettings) {
  return `version = 2
root = "${dir}/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "${dir}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${sandboxImage}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "${cniPlugins}"
conf_dir = "${dir}/cni"
`;
}
