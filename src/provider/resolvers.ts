import type { Container } from "../kube/types.ts";

/** Resolvers for one pod. Nothing is read from the API until one is called; what they read is then watched. */
export interface PodContext {
  readonly signal: AbortSignal;
  /**
   * A container's environment, command and arguments as the kubelet would give them. Throws a `WaitingError` while a
   * ConfigMap, Secret or key that it needs is missing. `podIPs` defaults to those last reported, or else the node's.
   */
  resolveContainer(
    this: void,
    container: Container,
    options?: { podIPs?: readonly string[] },
  ): Promise<ResolvedContainer>;
}

export interface ResolvedContainer {
  /** In order, each name once. Holds Secrets' values: keep it out of logs and command lines. */
  env: { name: string; value: string }[];
  command: string[] | undefined;
  args: string[] | undefined;
}
