import { type Node, nodeCondition, type Taint } from "../../exports/kube.ts";

const prefix = "node.kubernetes.io/";
const notReady = `${prefix}not-ready`;
const unreachable = `${prefix}unreachable`;
const shutDown = "node.cloudprovider.kubernetes.io/shutdown";

/** The conditions that keep new pods away while they are True. */
const mirrored = {
  MemoryPressure: `${prefix}memory-pressure`,
  DiskPressure: `${prefix}disk-pressure`,
  PIDPressure: `${prefix}pid-pressure`,
  NetworkUnavailable: `${prefix}network-unavailable`,
};
const mirrorKeys = new Set([notReady, unreachable, `${prefix}unschedulable`, ...Object.values(mirrored)]);

export interface TaintVerdict {
  /** False where kube-controller-manager keeps its own keys. */
  mirrors: boolean;
  mayTaint: boolean;
  isShutDown: boolean;
  /** A pod's countdown depends on a taint that has no time. */
  needsTimes: boolean;
  now: string;
}

export function isOutageTaint({ key, effect }: Taint): boolean {
  return effect === "NoExecute" && (key === notReady || key === unreachable);
}

export function hasOutageTaint({ spec }: Node): boolean {
  return spec?.taints?.some(isOutageTaint) ?? false;
}

export function isOutOfService({ spec }: Node): boolean {
  return spec?.taints?.some(({ key }) => key === `${prefix}out-of-service`) ?? false;
}

function mirrorTaints(node: Node, { mayTaint, now }: TaintVerdict): Taint[] {
  const stored = node.spec?.taints ?? [];
  const ready = nodeCondition(node, "Ready")?.status;
  // A node that has not reported keeps the taint that the API server gave it.
  const health =
    ready === undefined
      ? stored.find(({ key }) => key === notReady)?.key
      : { False: notReady, Unknown: unreachable }[ready];
  const keys = [
    health,
    node.spec?.unschedulable && `${prefix}unschedulable`,
    ...Object.entries(mirrored).map(([type, key]) => nodeCondition(node, type)?.status === "True" && key),
  ];
  const taints = keys.flatMap((key): Taint[] => (key ? [{ key, effect: "NoSchedule", timeAdded: now }] : []));
  // The time passes from one of the two to the other, so that a swap extends no countdown.
  const timeAdded = stored.find(isOutageTaint)?.timeAdded ?? now;
  return health && mayTaint ? [...taints, { key: health, effect: "NoExecute", timeAdded }] : taints;
}

/** The taints that a node should have. Those of others stay, and so does the order. */
export function wantedTaints(node: Node, verdict: TaintVerdict): Taint[] {
  const { mirrors, isShutDown, needsTimes, now } = verdict;
  const stored = node.spec?.taints ?? [];
  const isReady = nodeCondition(node, "Ready")?.status === "True";
  const ours = [
    ...(mirrors ? mirrorTaints(node, verdict) : []),
    ...(isShutDown && !isReady ? [{ key: shutDown, effect: "NoSchedule", timeAdded: now }] : []),
  ];
  const same =
    (a: Taint) =>
    (b: Taint): boolean =>
      a.key === b.key && a.effect === b.effect;
  const isOurs = (taint: Taint): boolean =>
    (taint.key === shutDown && isReady) ||
    (mirrors && (isOutageTaint(taint) || (taint.effect === "NoSchedule" && mirrorKeys.has(taint.key))));
  const kept = stored.filter((taint) => !isOurs(taint) || ours.some(same(taint)));
  const dated = kept.map((taint) =>
    needsTimes && taint.effect === "NoExecute" ? { timeAdded: now, ...taint } : taint,
  );
  return [...dated, ...ours.filter((taint) => !stored.some(same(taint)))];
}
