import { expect } from "vitest";
import { collaSets, resourceContexts } from "../../src/controllers/collaset/api/collaset-kind.ts";
import { podDecorations } from "../../src/controllers/collaset/api/decoration-kind.ts";
import { operationJobs } from "../../src/controllers/collaset/api/job-kind.ts";
import { podTransitionRules } from "../../src/controllers/collaset/api/rule-kind.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { Pod } from "../../src/kube/api/types.ts";
import type { KubeClient } from "../../src/kube/client/client.ts";
import { Informer } from "../../src/kube/runtime/informer.ts";
import { silentLogger as log } from "../../src/telemetry/log.ts";
import { cluster, uniqueName } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { runFarlet } from "./farlet.ts";
import { condition } from "./pods.ts";

// Spelled out, so that a slip in the product's own list shows.
export const key = {
  id: "collaset.kusionstack.io/instance-id",
  revision: "controller-revision-hash",
  available: "podopslifecycle.kusionstack.io/service-available",
  toDelete: "collaset.kusionstack.io/to-delete",
  toReplace: "collaset.kusionstack.io/to-replace",
  originName: "collaset.kusionstack.io/replace-pair-origin-name",
  newId: "collaset.kusionstack.io/replace-pair-new-id",
  orphaned: "collaset.kusionstack.io/orphaned",
  included: "collaset.kusionstack.io/update-included",
  gate: "pod.kusionstack.io/service-ready",
  traffic: "prot.podopslifecycle.kusionstack.io/test",
  step: (step: string, id = "collaset") => `${step}.podopslifecycle.kusionstack.io/${id}`,
};

export const labelsOf = (object) => object.metadata.labels ?? {};
export const idOf = (object) => Number(labelsOf(object)[key.id]);
export const uids = (objects) => objects.map(({ metadata }) => metadata.uid);
export const names = (objects) => objects.map(({ metadata }) => metadata.name);
export const images = (pods: Pod[]) =>
  pods.map(({ spec }) => spec.containers.at(-1)!.image!).sort((a, b) => a.localeCompare(b));
export const isServing = (pod: Pod) => key.available in labelsOf(pod) && !pod.metadata.deletionTimestamp;
export const withImage = (image: string, more: object = {}) => ({
  template: { spec: { containers: [{ name: "c", image, ...more }] } },
});
export const partition = (count: number | string) => ({
  updateStrategy: { rollingUpdate: { byPartition: { partition: count } } },
});
/** Its pods are not Ready until the test lets them. */
export const held = { template: { spec: { readinessGates: [{ conditionType: "test/go" }] } } };

export const retention = (persistentVolumeClaimRetentionPolicy: object) => ({
  scaleStrategy: { persistentVolumeClaimRetentionPolicy },
});
export const emptyClaims = { updateStrategy: { claimUpgradePolicy: "Recreate" } };
export const mounted = (pod) => pod.spec.volumes.map((volume) => volume.persistentVolumeClaim.claimName);

export function claimTemplate(storage = "1Gi", name = "data", storageClassName = "none") {
  const spec = { accessModes: ["ReadWriteOnce"], storageClassName, resources: { requests: { storage } } };
  return { volumeClaimTemplates: [{ metadata: { name }, spec }] };
}

function merged(...parts) {
  const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
  return parts.reduce((all, part) => {
    for (const [name, value] of Object.entries(part))
      all[name] = isMap(value) ? merged(isMap(all[name]) ? all[name] : {}, value) : value;
    return all;
  }, {});
}

export type Space = Awaited<ReturnType<typeof collaSetSpace>>;

/** A namespace of its own. `base` is laid over each set's spec, and says where its pods run. */
export async function collaSetSpace(client: KubeClient, base: object, signal: AbortSignal) {
  const namespace = uniqueName("sets");
  await client.create(resources.namespaces, { metadata: { name: namespace } });
  await client.create(resources.serviceAccounts, { metadata: { namespace, name: "default" } }).catch(() => {});
  const list = async (resource, labelSelector?: string) =>
    (await client.list(resource, { namespace, labelSelector })).items as never[];
  const patch = (resource, name: string, body: object) =>
    client.patch(resource, { namespace, name }, body, { type: "merge" });
  const create = (resource, name: string, spec: object) =>
    client.create(resource, { metadata: { namespace, name }, spec } as never);
  /** Each kind has its own watch, so an edit that follows at once might be seen first. */
  async function createSeen(resource, name: string, spec: object) {
    await create(resource, name, { selector: {}, ...spec });
    await eventually(() => client.find(resource, { namespace, name })).toHaveProperty("status.observedGeneration", 1);
  }
  const patchPod = (pod: Pod, metadata: object) => patch(resources.pods, pod.metadata.name, { metadata });
  const specOf = (name: string, ...parts: object[]) =>
    merged(
      { replicas: 1, selector: { matchLabels: { app: name } }, template: { metadata: { labels: { app: name } } } },
      withImage("app:1"),
      base,
      ...parts,
    );

  function handle(name: string) {
    const get = async () => (await client.find(collaSets, { namespace, name }))!;
    const owned = async (resource) =>
      (await list(resource))
        .filter(({ metadata }: Pod) =>
          metadata.ownerReferences?.some((owner) => owner.controller && owner.name === name),
        )
        .sort((a, b) => idOf(a) - idOf(b));
    const set = {
      get,
      /** By ID, terminating ones too. */
      pods: () => owned(resources.pods) as Promise<Pod[]>,
      claims: () => owned(resources.persistentVolumeClaims) as Promise<Pod[]>,
      revisions: () => owned(resources.controllerRevisions),
      entries: async (context = name) =>
        (await client.find(resourceContexts, { namespace, name: context }))?.spec?.contexts,
      ids: async () => (await set.entries())?.map(({ id }) => id),
      edit: (...parts: object[]) => patch(collaSets, name, { spec: merged(...parts) }),
      remove: () => client.delete(collaSets, { namespace, name }),
      gone: () => eventually(get).toBeUndefined(),
      /** Waits for a status of the present spec. */
      status: (expected: object) =>
        eventually(async () => {
          const { metadata, status } = await get();
          const conditions = Object.fromEntries(status?.conditions?.map((one) => [one.type, one]) ?? []);
          const seen = { ...status, ...conditions, isCurrent: status?.observedGeneration === metadata.generation };
          expect(seen, JSON.stringify(status?.conditions)).toMatchObject({ isCurrent: true, ...expected });
          return true;
        }).toBe(true),
      blocked: (reason: string, text = "") =>
        set.status({ Blocked: { reason, message: expect.stringContaining(text) } }),
      /** Waits until the rollout is complete and nothing is left over, and gives the pods. */
      async settled(expected: object = {}) {
        await set.status({ Progressing: { reason: "Complete" }, terminatingReplicas: 0, ...expected });
        return set.until((pods) => pods.every(isServing));
      },
      async until(check: (pods: Pod[]) => unknown) {
        let pods: Pod[] = [];
        const show = () => JSON.stringify(pods.map(({ metadata }) => [metadata.name, metadata.labels]));
        await eventually(async () => (check((pods = await set.pods())) ? "passed" : show())).toBe("passed");
        return pods;
      },
      /** Labels the pod, and gives the new pod of its replace. */
      async replace(pod: Pod, label = key.toReplace) {
        await patchPod(pod, { labels: { [label]: "true" } });
        const isHalf = (one: Pod) => labelsOf(one)[key.originName] === pod.metadata.name;
        return (await set.until((pods) => pods.some(isHalf))).find(isHalf)!;
      },
    };
    return set;
  }

  const space = {
    namespace,
    client,
    list,
    patch,
    patchPod,
    specOf,
    handle,
    pod: ({ metadata }: Pod) => client.find(resources.pods, metadata),
    label: (pod: Pod, labels: object) => patchPod(pod, { labels }),
    kubectl: (...args: string[]) => cluster.kubectl(["-n", namespace, ...args]),
    rollout: (...args: string[]) => runFarlet("rollout", ...args, "-n", namespace, "--kubeconfig", cluster.kubeconfig),
    events: async () => (await list(resources.events)).map(({ reason }) => reason),
    decorate: (name: string, spec: object) => createSeen(podDecorations, name, spec),
    rule: (name: string, ...rules: object[]) => createSeen(podTransitionRules, name, { rules }),
    create,
    /** Makes an OperationJob. A pod stands for a target with its name. */
    async job(name: string, action: string, targets: object[], more: object = {}) {
      const named = targets.map((one) => ("metadata" in one ? { name: (one as Pod).metadata.name } : one));
      await create(operationJobs, name, { action, targets: named, ...more });
      const get = () => client.find(operationJobs, { namespace, name });
      return {
        get,
        edit: (spec: object) => patch(operationJobs, name, { spec }),
        remove: () => client.delete(operationJobs, { namespace, name }),
        async status(expected: object) {
          await eventually(async () => (await get())?.status).toMatchObject(expected);
          return (await get())!.status!;
        },
      };
    },
    async apply(name: string, ...parts: object[]) {
      await create(collaSets, name, specOf(name, ...parts));
      return handle(name);
    },
    /** Makes volumes for claims to bind to. Their class is named as the namespace is. */
    async volumes(count: number, storage = "1Gi") {
      for (let made = 0; made < count; made++) {
        const name = uniqueName(namespace);
        const csi = { driver: "test", volumeHandle: name };
        const spec = { storageClassName: namespace, accessModes: ["ReadWriteOnce"], capacity: { storage }, csi };
        await client.create(resources.persistentVolumes, { metadata: { name }, spec });
      }
    },
    /** The names of all that are not being deleted. */
    claims: async () =>
      names((await list(resources.persistentVolumeClaims)).filter(({ metadata }: Pod) => !metadata.deletionTimestamp)),
    /** Opens the gate of `held`. */
    letGo: ({ metadata }: Pod) =>
      client.patch(
        resources.pods,
        metadata,
        { status: { conditions: [{ type: "test/go", status: "True" }] } },
        { type: "strategic", subresource: "status" },
      ),
    /** Makes the set `web`, and gives it with its pods once they serve. */
    async running(...parts: object[]) {
      const set = await space.apply("web", ...parts);
      const { replicas } = specOf("web", ...parts);
      if (parts.includes(held))
        await Promise.all((await set.until((pods) => pods.length === replicas)).map(space.letGo));
      return [set, await set.settled()] as const;
    },
    /** Every state that the namespace's pods have from now on. */
    async record() {
      const states: Pod[][] = [];
      const note = () => informer.hasSynced && states.push(informer.values());
      const informer: Informer<Pod> = new Informer(client, resources.pods, {
        namespace,
        log,
        onChange: note,
        onDelete: note,
      });
      void informer.run(signal);
      await informer.synced;
      note();
      const counts = (check: (pod: Pod) => unknown) => states.map((pods) => pods.filter(check).length);
      return {
        states,
        leastServing: (serves = isServing) =>
          Math.min(...counts((pod) => serves(pod) && condition(pod, "Ready")?.status === "True")),
        mostLive: () => Math.max(...counts(({ metadata }) => !metadata.deletionTimestamp)),
        /** Once the watch has brought these pods as they are. */
        caughtUp: (pods: Pod[]) =>
          eventually(() =>
            pods.every(
              ({ metadata }) =>
                Number(informer.get(metadata)?.metadata.resourceVersion) >= Number(metadata.resourceVersion),
            ),
          ).toBe(true),
      };
    },
  };
  return space;
}
