import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { issueCertificate, type ControlPlane } from "../../src/testing.ts";

type Plane = Pick<ControlPlane, "server" | "authority">;

export const podRange = "10.88.0.0/16";

export interface ServiceSettings {
  /** The node's own part of `podRange`. */
  podCIDR: string;
  /** The node's address, at which its pods ask CoreDNS. */
  address: string;
  /** The script that containerd's plugins find as `iptables`. */
  iptables: string;
}

interface KubeletSettings {
  node: string;
  sandboxImage: string;
  cniPlugins: string;
  services?: ServiceSettings;
}

function writerIn(dir: string) {
  return (name: string, content: string | object) => {
    writeFileSync(join(dir, name), typeof content === "string" ? content : JSON.stringify(content), { mode: 0o600 });
    return join(dir, name);
  };
}

function lines(flags: Record<string, string | number>) {
  return Object.entries(flags)
    .map(([name, value]) => `--${name}=${value}\n`)
    .join("");
}

/** A process may raise its own score anywhere, but not lower it. */
const ownOomScore = () => Number(readFileSync("/proc/self/oom_score_adj", "utf8"));

async function writeKubeconfig(dir: string, plane: Plane, program: string, commonName: string, group: string) {
  const { cert, key } = await issueCertificate({
    issuer: plane.authority,
    commonName,
    organizations: [group],
    usage: "client",
  });
  return writerIn(dir)(`${program}.kubeconfig`, {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "c", cluster: { server: plane.server, "certificate-authority": join(dir, "ca.crt") } }],
    users: [{ name: "u", user: { "client-certificate-data": btoa(cert), "client-key-data": btoa(key) } }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    "current-context": "c",
  });
}

/** Writes the files that kubelet-namespaces.sh starts containerd, the kubelet, kube-proxy and CoreDNS with. */
export async function writeKubeletConfig(dir: string, plane: Plane, settings: KubeletSettings) {
  const { node, services } = settings;
  const write = writerIn(dir);
  mkdirSync(join(dir, "cni"));
  // Replies that cross a bridge miss kube-proxy's rules unless the host has loaded br_netfilter. `ptp` routes them.
  const plugin = services
    ? { type: "ptp", ipam: { type: "host-local", subnet: services.podCIDR, routes: [{ dst: "0.0.0.0/0" }] } }
    : { type: "bridge", isGateway: true, isDefaultGateway: true, ipam: { type: "host-local", subnet: podRange } };
  const hostPorts = services ? [{ type: "portmap", capabilities: { portMappings: true } }] : [];
  write("cni/pods.conflist", { cniVersion: "0.4.0", name: "pods", plugins: [plugin, ...hostPorts] });
  write("containerd.toml", containerdConfig(dir, settings));

  const authority = write("ca.crt", plane.authority.cert);
  const kubeconfig = await writeKubeconfig(dir, plane, "kubelet", `system:node:${node}`, "system:nodes");
  if (services) await writeServicesConfig(dir, plane, node, services);
  const config = write("kubelet.json", {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { x509: { clientCAFile: authority } },
    // A resize needs the pod's own cgroup. These are all beneath the one that kubelet-namespaces.sh makes and removes.
    cgroupsPerQOS: true,
    enforceNodeAllocatable: [],
    failSwapOn: false,
    makeIPTablesUtilChains: false,
    oomScoreAdj: ownOomScore(),
    ...(services && { clusterDNS: [services.address], clusterDomain: "cluster.local" }),
    // Settings for pods to inherit, with a resolver that takes no query off the node.
    resolvConf: write("resolv.conf", services ? "nameserver 127.0.0.53\nsearch node.test\n" : ""),
    volumePluginDir: join(dir, "volume-plugins"),
    // The host's disk and memory are not under test.
    evictionHard: { "memory.available": "1Mi" },
    imageGCHighThresholdPercent: 100,
    maxPods: 250,
  });
  const flags = {
    config,
    kubeconfig,
    "hostname-override": node,
    "root-dir": join(dir, "kubelet"),
    "cert-dir": join(dir, "pki"),
    // So it keeps the address that its Node was made with, and does not look for one before its link is there.
    "cloud-provider": "external",
  };
  write("kubelet.flags", lines(flags));
}

async function writeServicesConfig(dir: string, plane: Plane, node: string, { iptables }: ServiceSettings) {
  const write = writerIn(dir);
  mkdirSync(join(dir, "bin"));
  writeFileSync(join(dir, "bin/iptables"), iptables, { mode: 0o700 });
  const flags = {
    kubeconfig: await writeKubeconfig(dir, plane, "kube-proxy", "system:kube-proxy", "system:node-proxier"),
    "hostname-override": node,
    "proxy-mode": "nftables",
    "cluster-cidr": podRange,
    "oom-score-adj": ownOomScore(),
    // Zero leaves these settings as they are. The first is the whole host's.
    "conntrack-max-per-core": 0,
    "conntrack-tcp-timeout-established": 0,
    "conntrack-tcp-timeout-close-wait": 0,
  };
  write("kube-proxy.flags", lines(flags));
  const kubeconfig = await writeKubeconfig(dir, plane, "coredns", "coredns", "system:masters");
  write("Corefile", `. {\n errors\n ready :8181\n kubernetes cluster.local {\n kubeconfig ${kubeconfig} c\n }\n}\n`);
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
