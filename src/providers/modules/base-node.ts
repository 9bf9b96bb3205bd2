import {
  asLabelValue,
  isDnsSubdomain,
  isLabelValue,
  type Node,
  nodeNameLabel,
  simplified,
} from "../../exports/kube.ts";
import { type BaseAddress, type NodeDescription, parseJson, type ResourceList, shortHash } from "../../exports/sdk.ts";
import { fields, readHeartbeat } from "./messages.ts";

export const labelKeys = {
  component: "virtual-kubelet.koupleless.io/component",
  env: "virtual-kubelet.koupleless.io/env",
  name: "base.koupleless.io/name",
  version: "base.koupleless.io/version",
  clusterName: "base.koupleless.io/cluster-name",
  hostName: "base.koupleless.io/host-name",
} as const;

const baseAnnotation = "farlet.io/base";
const unreachable = "BaseUnreachable";

/** All that is needed to reach a base. It is kept on the Node, so a farlet that starts need not wait for a heartbeat. */
export interface BaseRecord extends BaseAddress {
  tunnel: string;
  capacity?: ResourceList;
  allocatable?: ResourceList;
}

/** A like text that Kubernetes takes, with a hash that keeps different ones apart. */
function hashedName(text: string): string {
  const plain = simplified(text, 50);
  return [plain, shortHash(text, 10)].filter(Boolean).join("-");
}

export function nodeNameOf(identity: string, env: string): string {
  return `vnode.${isDnsSubdomain(`vnode.${identity}.${env}`) ? identity : hashedName(identity)}.${env}`;
}

export function labelValue(text: string): string {
  return isLabelValue(text) ? text : hashedName(text);
}

export function describeBase(base: BaseRecord, env: string, silence: string | undefined): NodeDescription {
  const { baseMetadata, localHostName, port, capacity, allocatable } = base;
  const name = nodeNameOf(baseMetadata.identity, env);
  return {
    name,
    capacity: { pods: "65535", memory: "0", ...capacity },
    allocatable,
    labels: {
      "kubernetes.io/role": "agent",
      [labelKeys.component]: "vnode",
      [labelKeys.env]: env,
      [labelKeys.name]: labelValue(baseMetadata.name),
      [labelKeys.version]: labelValue(baseMetadata.version),
      [labelKeys.clusterName]: labelValue(baseMetadata.clusterName),
      ...(port > 0 && { "base.koupleless.io/tunnel-port": `${port}` }),
      ...(localHostName && {
        "kubernetes.io/hostname": labelValue(localHostName),
        [labelKeys.hostName]: labelValue(localHostName),
      }),
      [nodeNameLabel]: asLabelValue(name),
      "farlet.io/base-runtime": base.runtime ?? "jvm",
    },
    annotations: { [baseAnnotation]: writeRecord(base) },
    taints: [
      { key: "schedule.koupleless.io/virtual-node", value: "True", effect: "NoExecute" },
      { key: "schedule.koupleless.io/node-env", value: env, effect: "NoExecute" },
    ],
    conditions: [{ type: "NetworkUnavailable", status: "False", reason: "BaseHasNetwork" }],
    notReady: silence === undefined ? undefined : { reason: unreachable, message: silence },
  };
}

/** As it is kept on the Node and passed between replicas, which may add more. */
export function writeRecord(record: BaseRecord, more?: object): string {
  return JSON.stringify({ version: 1, ...record, ...more, capacity: undefined, allocatable: undefined });
}

export function readRecord(text: string): BaseRecord | undefined {
  const record = fields(parseJson(text));
  const heartbeat = record.version === 1 ? readHeartbeat(record) : undefined;
  if (!heartbeat || typeof record.tunnel !== "string") return undefined;
  return { ...heartbeat, source: typeof record.source === "string" ? record.source : undefined, tunnel: record.tunnel };
}

/** The base as the holder of its Node last saw it. */
export function recordedBase({ metadata, status }: Node): { record: BaseRecord; isSilent: boolean } | undefined {
  const record = readRecord(metadata?.annotations?.[baseAnnotation] ?? "");
  const ours = (all: ResourceList = {}): ResourceList =>
    Object.fromEntries(Object.entries(all).filter(([name]) => name === "cpu" || name === "memory"));
  return (
    record && {
      record: { ...record, capacity: ours(status?.capacity), allocatable: ours(status?.allocatable) },
      isSilent: status?.conditions?.some(({ reason }) => reason === unreachable) ?? false,
    }
  );
}
