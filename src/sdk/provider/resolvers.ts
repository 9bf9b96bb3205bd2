import type { Container, Secret, Volume, VolumeMount } from "../../kube/api/types.ts";

/** Resolvers for one pod. Nothing is read from the API until one is called; what they read is then watched. */
export interface PodContext {
  readonly signal: AbortSignal;
  /**
   * A container's environment, command and arguments as the kubelet would give them. Throws a `WaitingError` while a
   * ConfigMap, Secret or key that it needs is missing. `podIPs` defaults to those last reported, or else the node's.
   * `apiServer` replaces the address of the `kubernetes` Service in the variables, for pods that cannot reach Services.
   */
  resolveContainer(
    this: void,
    container: Container,
    options?: { podIPs?: readonly string[]; apiServer?: { host: string; port: number } },
  ): Promise<ResolvedContainer>;
  /**
   * What one of the pod's volumes holds now. Throws a `WaitingError` with the kubelet's FailedMount message while
   * something is missing or a claim is unbound, and a `PodRefusedError` for other kinds. Tokens are renewed.
   * A backend that stores the files passes them back as `previous`, so that a restart of farlet asks for no new token.
   */
  resolveVolume(this: void, volume: Volume, options?: { previous?: readonly VolumeFile[] }): Promise<ResolvedVolume>;
  /** The node's blocks of pod addresses, if it has any. Throws a `WaitingError` while the controller `podCIDR` owes it some. */
  resolvePodCIDRs(this: void): readonly string[];
  /** Those of the pod's `imagePullSecrets` that exist, in order. They are shared: do not change them. */
  resolvePullSecrets(this: void): Promise<Secret[]>;
}

export interface ResolvedContainer {
  /** In order, each name once. Holds Secrets' values: keep it out of logs and command lines. */
  env: { name: string; value: string }[];
  command: string[] | undefined;
  args: string[] | undefined;
  /** With `subPathExpr` expanded into `subPath`, which is relative and has no `..`. */
  volumeMounts: VolumeMount[];
}

export type ResolvedVolume =
  | { type: "emptyDir"; medium: "" | "Memory" }
  /** A configMap, secret, downwardAPI or projected volume. Containers may only read it. */
  | { type: "files"; files: VolumeFile[] }
  /** A hostPath volume, or a claim's. The pod's author chose the path: allow only what the operator does. */
  | {
      type: "hostPath";
      path: string;
      pathType: string;
      readOnly: boolean;
      /** Set for a claim: the name of the PersistentVolume that gave the path. */
      persistentVolume?: string;
    };

export interface VolumeFile {
  /** Relative and normalized, and never leads out of the volume. */
  path: string;
  mode: number;
  /** May be a Secret's value or a token. */
  content: Buffer;
  /** Set if the content is a service-account token. */
  grant?: TokenGrant;
}

/** The times are in milliseconds, by farlet's clock. */
export interface TokenGrant {
  audience: string;
  requestedAt: number;
  expiresAt: number;
}
