/** Which gang a pod belongs to, and what the cluster says of that gang. */

import {
  controllerOf,
  isTerminal,
  type KubeClient,
  type KubeObject,
  type Pod,
  type Resource,
  resources,
  right,
} from "../../../exports/kube.ts";
import { PodRefusedError, type Right } from "../../../exports/sdk.ts";
import { gangKey } from "../keys.ts";

interface BatchJob extends KubeObject {
  spec?: { parallelism?: number; completions?: number; suspend?: boolean };
  status?: { succeeded?: number; failedIndexes?: string; conditions?: { type: string; status: string }[] };
}

const jobs: Resource<BatchJob> = { apiVersion: "batch/v1", kind: "Job", plural: "jobs", namespaced: true };
const podGroups: Resource<KubeObject & { spec?: { minMember?: number } }> = {
  apiVersion: "scheduling.x-k8s.io/v1alpha1",
  kind: "PodGroup",
  plural: "podgroups",
  namespaced: true,
};

export const gangRights: readonly Right[] = [jobs, podGroups].map((kind) => right(kind, "get", { forPods: true }));

const labels = {
  kueue: "kueue.x-k8s.io/pod-group-name",
  podGroup: "scheduling.x-k8s.io/pod-group",
  counted: "pod-group.scheduling.sigs.k8s.io/name",
  job: "batch.kubernetes.io/controller-uid",
};
const kueueCount = "kueue.x-k8s.io/pod-group-total-count";
const minAvailable = "pod-group.scheduling.sigs.k8s.io/min-available";
export const mostMembers = 4096;

export interface GangIdentity {
  id: string;
  source: keyof typeof labels;
  namespace: string;
  name: string;
  /** Of its pods. */
  selector?: string;
  /** Where its pods state it. */
  size?: number;
  /** Of its Job. */
  uid?: string;
}

function refused(why: string): PodRefusedError {
  return new PodRefusedError(`The pod's gang is refused: ${why}.`, "InvalidGang");
}

function countIn(key: string, text: string | undefined): number {
  if (/^[1-9]\d*$/.test(text ?? "") && Number(text) <= mostMembers) return Number(text);
  throw refused(`${key} must be a number from 1 to ${mostMembers}`);
}

/** Undefined for a pod that is in none. A pod group comes before the pod's Job, since it may span several. */
export function gangOf(pod: Pod): GangIdentity | undefined {
  const { namespace, labels: own = {}, annotations = {} } = pod.metadata;
  const wanted = annotations[gangKey]?.trim();
  if (wanted === "false") return undefined;
  if (wanted !== undefined && wanted !== "true") throw refused(`${gangKey} must be "true" or "false"`);
  for (const source of ["kueue", "podGroup", "counted"] as const) {
    const label = own[labels[source]];
    // Kueue puts a name that is too long for a label in an annotation.
    const name = label || (source === "kueue" && annotations[labels.kueue]);
    if (!name) continue;
    const group = { id: `${source}/${namespace}/${name}`, source, namespace, name };
    const selector = label && `${labels[source]}=${label}`;
    if (source === "podGroup") return { ...group, selector };
    const size =
      source === "kueue" ? countIn(kueueCount, annotations[kueueCount]) : countIn(minAvailable, own[minAvailable]);
    return { ...group, selector, size };
  }
  if (!wanted) return undefined;
  const { kind, apiVersion, name = "", uid } = controllerOf(pod) ?? {};
  if (kind !== jobs.kind || apiVersion !== jobs.apiVersion)
    throw refused(`${gangKey} is for the pods of a Job, and others need the label of a pod group`);
  return { id: `job/${uid}`, source: "job", namespace, name, uid, selector: `${labels.job}=${uid}` };
}

/** How many a text such as `1,3-5` names. */
function countIndexes(text = ""): number {
  const spans = text.split(",").filter(Boolean);
  return spans
    .map((span) => span.split("-").map(Number))
    .reduce((sum, [first = 0, last = first]) => sum + last - first + 1, 0);
}

/** How many pods a Job wants to have at once from now on. */
export function podsWanted({ metadata, spec = {}, status = {} }: BatchJob): number {
  const { parallelism = 1, completions, suspend } = spec;
  const { succeeded = 0, failedIndexes, conditions = [] } = status;
  const ends = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];
  if (
    metadata?.deletionTimestamp ||
    suspend ||
    conditions.some((one) => ends.includes(one.type) && one.status === "True")
  )
    return 0;
  if (completions === undefined) return succeeded > 0 ? 0 : parallelism;
  return Math.max(0, Math.min(parallelism, completions - succeeded - countIndexes(failedIndexes)));
}

/** How many pods must start together. It is 0 for a Job that makes no more. */
export async function sizeOf(gang: GangIdentity, client: KubeClient, signal: AbortSignal): Promise<number> {
  const { source, namespace, name, uid, size } = gang;
  if (size !== undefined) return size;
  if (source === "podGroup") return (await client.get(podGroups, { namespace, name }, { signal })).spec?.minMember || 1;
  const job = await client.find(jobs, { namespace, name }, { signal });
  return job && job.metadata?.uid === uid ? podsWanted(job) : 0;
}

/** Its pods that have not ended, and how many of the others will not be replaced and still count towards its size. */
export async function podsOf(
  { source, namespace, selector }: GangIdentity,
  client: KubeClient,
  signal: AbortSignal,
): Promise<{ active: Pod[]; done: number }> {
  const { items } = selector
    ? await client.list(resources.pods, { namespace, labelSelector: selector, notOlderThan: "0", signal })
    : { items: [] };
  return {
    active: items.filter(({ metadata, status }) => !metadata.deletionTimestamp && !isTerminal(status?.phase)),
    done: source === "kueue" ? items.filter(({ status }) => status?.phase === "Succeeded").length : 0,
  };
}
