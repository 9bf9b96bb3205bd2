import type { Taint } from "../kube/api/types.ts";
import type { Controller } from "../sdk/controller.ts";
import type { Provider } from "../sdk/provider.ts";

/** A configuration that has been checked: defaults are filled in, paths are absolute and providers are loaded. */
export interface Config {
  /** As it was written, with each scalar as it was understood. */
  input: object;
  baseDir: string;
  stateDir: string;
  kubeconfig: string | undefined;
  context: string | undefined;
  kubelet: KubeletConfig;
  providers: ProviderConfig[];
  controllers: ControllerConfig[];
  admission: AdmissionConfig | undefined;
  storage: StorageConfig | undefined;
  monitoring: { listen: { host: string; port: number } } | undefined;
}

export interface ControllerConfig {
  controller: Controller;
  options: unknown;
}

export interface AdmissionConfig {
  /** What the API server dials. Undefined means the address of the kubelet ports. */
  address?: string;
  /** What the port binds. Undefined means `address`, or else what the kubelet ports bind. */
  listenAddress?: string;
  /** Undefined means any free port, and the same one after a restart. */
  port?: number;
  /** What the API server dials instead of `address` and `port`. */
  url?: string;
  failurePolicy: "Fail" | "Ignore";
}

export interface StorageConfig {
  path: string;
  className: string;
  default: boolean;
  reclaimPolicy: "Delete" | "Retain";
}

export interface KubeletConfig {
  /** What the API server dials. Undefined means this host's address towards the API server. */
  address: string | undefined;
  /** What the ports bind. Undefined means `address`. */
  listenAddress: string | undefined;
  ports: { first: number; last: number };
  clientCAFile: string | undefined;
  tlsCertFile: string | undefined;
  tlsPrivateKeyFile: string | undefined;
  /** Asks the cluster to sign the serving certificate. Excludes the two files. */
  serverTLSBootstrap: boolean;
  nodeLeaseDurationMs: number;
  nodeStatusReportFrequencyMs: number;
  /** How long a new pod's status is held back while it has nothing to say but that it is starting. */
  startingStatusDelayMs: number;
}

export interface ProviderConfig {
  provider: Provider;
  /** The provider's own keys, checked by its schema. */
  options: unknown;
  node: string;
  labels: Record<string, string>;
  /** Undefined leaves the provider's taints. */
  taints: Taint[] | undefined;
  /** Undefined means all. */
  namespaces: string[] | undefined;
  daemonSets: boolean;
  /** Infinity when unlimited. Undefined leaves pods' tolerations alone. */
  outageToleranceMs: number | undefined;
}
