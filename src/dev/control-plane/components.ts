import { serviceRange, type CredentialName, type Credentials } from "./credentials.ts";
import type { ClusterFolder } from "./folder.ts";
import type { HealthCheck } from "./health.ts";
import type { Ports } from "./ports.ts";

export type ComponentName = "etcd" | "apiServer" | "scheduler" | "controllerManager";

export interface Component {
  program: "etcd" | "kube-apiserver" | "kube-scheduler" | "kube-controller-manager";
  args: string[];
  health: HealthCheck;
  /** The time between SIGTERM and SIGKILL. Only etcd has anything to save. */
  graceMs: number;
}

type Flags = Record<string, string | number | boolean>;

/** How each server is started, and how it shows that it is ready. */
export function describeComponents(
  folder: ClusterFolder,
  ports: Ports,
  credentials: Credentials,
): Record<ComponentName, Component> {
  const cert = (name: CredentialName): string => folder.path("pki", `${name}.crt`);
  const key = (name: CredentialName | "service-account"): string => folder.path("pki", `${name}.key`);
  const url = (port: number): string => `https://127.0.0.1:${port}`;
  const health = (port: number, path: string): HealthCheck => ({
    url: url(port) + path,
    ca: credentials.ca.cert,
    ...credentials.admin,
  });
  const serving = (name: CredentialName, port: number): Flags => ({
    "bind-address": "127.0.0.1",
    "secure-port": port,
    "tls-cert-file": cert(name),
    "tls-private-key-file": key(name),
    "client-ca-file": cert("ca"),
  });
  const apiClient = (name: CredentialName): Flags => ({
    kubeconfig: folder.path(`${name}.kubeconfig`),
    "authentication-kubeconfig": folder.path(`${name}.kubeconfig`),
    "authorization-kubeconfig": folder.path(`${name}.kubeconfig`),
    "authentication-skip-lookup": true,
    "leader-elect": false,
    "kube-api-qps": 2000,
    "kube-api-burst": 4000,
  });

  return {
    etcd: {
      program: "etcd",
      graceMs: 5000,
      health: { url: `${url(ports.etcd)}/health`, ca: credentials["etcd-ca"].cert, ...credentials["etcd-client"] },
      args: toArgs({
        name: "farlet",
        "data-dir": folder.path("etcd"),
        logger: "zap",
        "listen-client-urls": url(ports.etcd),
        "advertise-client-urls": url(ports.etcd),
        "listen-peer-urls": url(ports.etcdPeer),
        "initial-advertise-peer-urls": url(ports.etcdPeer),
        "initial-cluster": `farlet=${url(ports.etcdPeer)}`,
        "client-cert-auth": true,
        "trusted-ca-file": cert("etcd-ca"),
        "cert-file": cert("etcd"),
        "key-file": key("etcd"),
        "peer-client-cert-auth": true,
        "peer-trusted-ca-file": cert("etcd-ca"),
        "peer-cert-file": cert("etcd"),
        "peer-key-file": key("etcd"),
        // A lone member waits out an election timeout at each start, and has nobody to lose an election to.
        "heartbeat-interval": 20,
        "election-timeout": 200,
      }),
    },
    apiServer: {
      program: "kube-apiserver",
      graceMs: 0,
      health: health(ports.apiServer, "/readyz"),
      args: toArgs({
        ...serving("api-server", ports.apiServer),
        "advertise-address": "127.0.0.1",
        // An endpoint may not be a loopback address, so the `kubernetes` Service has none.
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": serviceRange,
        "etcd-servers": url(ports.etcd),
        "etcd-cafile": cert("etcd-ca"),
        "etcd-certfile": cert("etcd-client"),
        "etcd-keyfile": key("etcd-client"),
        "authentication-config": folder.path("authentication.yaml"),
        "authorization-mode": "Node,RBAC",
        "allow-privileged": true,
        "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
        "service-account-key-file": folder.path("pki", "service-account.pub"),
        "service-account-signing-key-file": key("service-account"),
        "kubelet-client-certificate": cert("kubelet-client"),
        "kubelet-client-key": key("kubelet-client"),
        "kubelet-preferred-address-types": "InternalIP",
        "proxy-client-cert-file": cert("front-proxy-client"),
        "proxy-client-key-file": key("front-proxy-client"),
        "requestheader-client-ca-file": cert("front-proxy-ca"),
        "requestheader-allowed-names": "front-proxy-client",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
      }),
    },
    scheduler: {
      program: "kube-scheduler",
      graceMs: 0,
      health: health(ports.scheduler, "/readyz"),
      args: toArgs({ ...serving("scheduler", ports.scheduler), ...apiClient("scheduler") }),
    },
    controllerManager: {
      program: "kube-controller-manager",
      graceMs: 0,
      health: health(ports.controllerManager, "/healthz"),
      args: toArgs({
        ...serving("controller-manager", ports.controllerManager),
        ...apiClient("controller-manager"),
        "root-ca-file": cert("ca"),
        "service-account-private-key-file": key("service-account"),
        "cluster-signing-cert-file": cert("ca"),
        "cluster-signing-key-file": key("ca"),
        // It makes this folder, by default under /usr.
        "flex-volume-plugin-dir": folder.path("volume-plugins"),
      }),
    },
  };
}

function toArgs(flags: Flags): string[] {
  return Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
}
