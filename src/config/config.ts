import type { z } from "zod";
import type { Taint } from "../kube/api/types.ts";
import type { Controller } from "../sdk/controller.ts";
import type { Provider } from "../sdk/provider.ts";
import type { Sections, siteStorage } from "./schema.ts";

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
  monitoring: Sections["monitoring"];
}

export interface ControllerConfig {
  controller: Controller;
  options: unknown;
}

// The schema describes each key of these three.
export type AdmissionConfig = NonNullable<Sections["admission"]>;
export type StorageConfig = NonNullable<Sections["storage"]>;
export type KubeletConfig = Omit<Sections["kubelet"], KubeletTimer> & Record<`${KubeletTimer}Ms`, number>;

type KubeletTimer = "nodeLeaseDuration" | "nodeStatusReportFrequency" | "startingStatusDelay";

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

/** Its site is reached over SSH. */
export function isFar({ provider, options }: Pick<ProviderConfig, "provider" | "options">): boolean {
  return provider.onHost === true && typeof (options as { ssh?: unknown } | undefined)?.ssh === "string";
}

/** `farlet peer` has written it, and it comes and goes while farlet runs. */
export function isPeered({ provider, options }: Pick<ProviderConfig, "provider" | "options">): boolean {
  return provider.type === "cluster" && (options as { peered?: unknown } | undefined)?.peered === true;
}

export function siteStorageOf(entry: ProviderConfig): StorageConfig | undefined {
  const storage = isFar(entry) ? (entry.options as { storage?: z.output<typeof siteStorage> }).storage : undefined;
  return storage && { ...storage, className: storage.className ?? `farlet-${entry.node}` };
}
