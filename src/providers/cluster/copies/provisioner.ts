import {
  asLabelValue,
  awaitsVolume,
  EventRecorder,
  ignoreConflict,
  ignoreNotFound,
  Informer,
  ObjectReconciler,
  logRetry,
  objectReference,
  type PersistentVolume,
  type PersistentVolumeClaim,
  resources,
  WorkQueue,
} from "../../../exports/kube.ts";
import { type ProviderContext, withDeadline } from "../../../exports/sdk.ts";
import { classesOf, type ClusterOptions } from "../options.ts";
import type { Namespaces } from "../remote/namespaces.ts";
import type { Remote } from "../remote/remote.ts";
import { expandClaim, isExpanding } from "./expansion.ts";
import { classFor, madeAnnotation, provisionerOf, volumeFinalizer, volumeFor } from "./volume-objects.ts";

/**
 * Keeps the node's StorageClasses at home, gives their claims volumes, expands them, and deletes the remote claims of released ones.
 * A volume is reclaimed also after its class has been taken out of the configuration.
 */
export function runProvisioner(context: ProviderContext<ClusterOptions>, remote: Remote, namespaces: Namespaces): void {
  const { client, log, node, options, signal } = context;
  const classes = classesOf(options, node);
  const [provisioner, entry] = [provisionerOf(remote.origin), asLabelValue(node)];
  const events = new EventRecorder(client, { component: "farlet", log });

  async function provision(claim: PersistentVolumeClaim | undefined): Promise<void> {
    if (!claim || !awaitsVolume(claim, provisioner)) return;
    const { dataSource, dataSourceRef, selector, storageClassName: className = "" } = claim.spec ?? {};
    const refuse = (message: string): void =>
      events.record(objectReference(resources.persistentVolumeClaims, claim), {
        type: "Warning",
        reason: "ProvisioningFailed",
        message,
      });
    if (dataSource ?? dataSourceRef ?? selector)
      return refuse(
        "a data source or a selector is not supported: a volume of this class starts empty, in another cluster",
      );
    const remoteClass = classes.get(className);
    if (remoteClass === undefined)
      return refuse(`the class ${className} is not among the storageClasses of the node ${node}`);
    const storageClass = await client.get(resources.storageClasses, { name: className }, { signal });
    const volume = volumeFor(claim, storageClass, { entry, remoteClass });
    await client.create(resources.persistentVolumes, volume, { signal }).catch(ignoreConflict);
  }

  async function reclaim({ metadata = {}, spec, status }: PersistentVolume = {}): Promise<void> {
    const { name = "", uid, finalizers = [], annotations, deletionTimestamp, resourceVersion } = metadata;
    if (spec?.csi?.driver !== provisioner || !finalizers.includes(volumeFinalizer) || status?.phase === "Bound") return;
    const isSpent = status?.phase === "Released" && spec.persistentVolumeReclaimPolicy === "Delete";
    if (!isSpent && !deletionTimestamp) return;
    if (isSpent) {
      await remote.confirm();
      const ref = { namespace: annotations?.[madeAnnotation] ?? namespaces.find(spec.claimRef?.namespace ?? ""), name };
      const there = ref.namespace
        ? await remote.client.find(resources.persistentVolumeClaims, ref, { signal })
        : undefined;
      if (remote.owns(there))
        await remote.client.delete(resources.persistentVolumeClaims, ref, { uid: there?.metadata?.uid, signal });
    }
    // The deletion brings the volume back here, for its finalizer.
    if (!deletionTimestamp)
      return client.delete(resources.persistentVolumes, { name }, { uid, signal }).catch(ignoreNotFound);
    const patch = { metadata: { resourceVersion, finalizers: finalizers.filter((one) => one !== volumeFinalizer) } };
    await client.patch(resources.persistentVolumes, { name }, patch, { type: "merge", signal }).catch(ignoreNotFound);
  }

  const queue = new WorkQueue<string>({
    name: "cluster_volumes",
    concurrency: 4,
    backoff: { initialMs: 250, maxMs: 30_000 },
    async work(key): Promise<{ againInMs: number } | void> {
      const [namespace, name = ""] = key.split("/");
      if (!namespace) return reclaim(volumes.get({ name }));
      const claim = claims.get({ namespace, name });
      if (!claim || !isExpanding(claim)) return provision(claim);
      await withDeadline(Infinity, signal, () => volumes.synced);
      const volume = volumes.get({ name: claim.spec?.volumeName ?? "" });
      if (volume?.spec?.csi?.driver === provisioner && volume.spec.claimRef?.uid === claim.metadata?.uid)
        return expandClaim(claim, volume, { home: client, remote, events });
    },
    onError: (object, error, failures) => logRetry(log, { object }, "cannot see to a volume", error, failures),
  });
  const onChange = ({ metadata: { namespace = "", name } = {} }: PersistentVolume | PersistentVolumeClaim): void =>
    queue.add(`${namespace}/${name}`);
  const claims = new Informer(client, resources.persistentVolumeClaims, { log, onChange });
  const volumes = new Informer(client, resources.persistentVolumes, { log, onChange });
  const kept = Array.from(
    classes.keys(),
    (name) =>
      new ObjectReconciler(client, resources.storageClasses, {
        name,
        log,
        async reconcile(stored): Promise<void> {
          if (!stored) await client.create(resources.storageClasses, classFor(name, remote.origin, entry), { signal });
          else if (stored.provisioner !== provisioner)
            log.error({ className: name }, "the StorageClass has another provisioner; set storageClasses");
          // Release 0.1 left it out. Whoever has set it to false wants it so.
          else if (stored.allowVolumeExpansion === undefined)
            await client.patch(
              resources.storageClasses,
              { name },
              { allowVolumeExpansion: true },
              { type: "merge", signal },
            );
        },
      }),
  );
  for (const part of [events, queue, claims, volumes, ...kept]) void part.run(signal);
}
