/** All that is checked and decided before a move changes anything. */

import { randomBytes } from "node:crypto";
import { namespaceLabel } from "../../admission/destination.ts";
import type { Config } from "../../config/config.ts";
import { parseQuantity } from "../../kube/api/quantity.ts";
import * as resources from "../../kube/api/resources.ts";
import type { PersistentVolume, PersistentVolumeClaim, Pod } from "../../kube/api/types.ts";
import { readClusterId } from "../../kube/client/cluster-id.ts";
import type { MoveClaimOptions } from "./grammar.ts";
import { helperMeta, helperName, helperPod, type Role } from "./helpers.ts";
import { describePlace, isOnUnknownNode, nodesFor, type Place, Places, topologyOf } from "./place.ts";
import { requireUnused, type Session } from "./session.ts";

export interface Plan {
  id: string;
  claim: PersistentVolumeClaim;
  volume: PersistentVolume;
  from: Place;
  to: Place;
  /** The move's own claims: of the old volume, and of the new one. */
  claims: { from: PersistentVolumeClaim; to: PersistentVolumeClaim };
  isPinned: boolean;
  keepsSource: boolean;
  keepsOwners: boolean;
  /** Give it the volume, once that is known. */
  podFor(this: void, role: Role, volume?: PersistentVolume): Pod;
}

const protection = "kubernetes.io/pvc-protection";

function refusalOf({ metadata, spec, status }: PersistentVolumeClaim): string | undefined {
  const finalizer = metadata?.finalizers?.find((one) => one !== protection);
  if (metadata?.deletionTimestamp) return "is being deleted";
  if (status?.phase !== "Bound") return `is ${status?.phase}, and has no data to move`;
  if (spec?.volumeMode === "Block") return "is a block device, and only files are moved";
  return finalizer && `has the finalizer ${finalizer}, which would keep it from being replaced`;
}

export async function placesOf({ client, signal }: Session, config: Config): Promise<Places> {
  const [clusterId, nodes] = await Promise.all([
    readClusterId(client, { signal }),
    client.list(resources.nodes, { signal }),
  ]);
  return new Places(config, clusterId, nodes.items);
}

/** Undefined if the claim is where it should be. */
export async function planMove(session: Session, config: Config, options: MoveClaimOptions): Promise<Plan | undefined> {
  const { client, ref, signal, say } = session;
  const claim = await client.find(resources.persistentVolumeClaims, ref, { signal });
  if (!claim) throw new Error(`the namespace ${ref.namespace} has no claim ${ref.name}`);
  const refusal = refusalOf(claim);
  if (refusal) throw new Error(`the claim ${ref.name} ${refusal}`);
  const [volume, namespace, places, classes] = await Promise.all([
    client.get(resources.persistentVolumes, { name: claim.spec?.volumeName ?? "" }, { signal }),
    client.get(resources.namespaces, { name: ref.namespace }, { signal }),
    placesOf(session, config),
    client.list(resources.storageClasses, { signal }),
  ]);
  if (volume.spec?.claimRef?.uid !== claim.metadata?.uid || volume.metadata?.deletionTimestamp)
    throw new Error(`the volume ${volume.metadata?.name} is being deleted, or is no longer the claim's`);

  const [from, to] = [places.of(volume), places.named(options.to)];
  if (from.remote === to.remote) {
    say(`The claim ${ref.name} is ${describePlace(to)} already.`);
    return undefined;
  }
  if (isOnUnknownNode(volume, from))
    throw new Error(
      `the volume ${volume.metadata?.name} is a folder of a host, and does not say of which: give it a nodeAffinity`,
    );
  await requireUnused(session);
  const storageClass = places.classAt(to, classes.items, options.class);
  const className = storageClass.metadata?.name;
  const forClass = nodesFor(to, topologyOf(storageClass), `a volume of the class ${className}`);

  const id = randomBytes(5).toString("hex");
  const sentTo = namespace.metadata?.labels?.[namespaceLabel];
  const isPinned = sentTo !== undefined;
  if (isPinned && (to.remote ? sentTo !== to.remote : sentTo === from.remote))
    say(
      `Warning: the namespace's label ${namespaceLabel} sends new pods to ${sentTo}, where they cannot mount the moved claim. Change it before you start them.`,
    );
  const [asked = "0", had = "0"] = [claim.spec?.resources?.requests, volume.spec?.capacity].map(
    (one) => one?.["storage"],
  );
  const storage = parseQuantity(asked) > parseQuantity(had) ? asked : had;
  const accessModes = claim.spec?.accessModes;
  const annotations = isPinned
    ? { "volume.kubernetes.io/selected-node": forClass[0]?.metadata?.name ?? "" }
    : undefined;
  const claims = {
    from: {
      metadata: helperMeta(session, id, "from"),
      spec: {
        accessModes,
        resources: { requests: { storage: had } },
        storageClassName: volume.spec?.storageClassName ?? "",
        volumeName: volume.metadata?.name,
      },
    },
    to: {
      metadata: { ...helperMeta(session, id, "to"), annotations },
      spec: { accessModes, resources: { requests: { storage } }, storageClassName: className },
    },
  };
  const podFor = (role: Role, mounted?: PersistentVolume): Pod =>
    helperPod({
      metadata: helperMeta(session, id, role),
      claimName: helperName(id, role === "from" ? role : "to"),
      readOnly: role !== "to",
      image: options.image,
      nodes: mounted
        ? nodesFor(
            role === "from" ? from : to,
            mounted.spec?.nodeAffinity?.required,
            `the volume ${mounted.metadata?.name}`,
          )
        : forClass,
      isPinned,
    });

  // A quota or a policy says no now, and not when the claim is locked.
  for (const one of [claims.from, claims.to])
    await client.create(resources.persistentVolumeClaims, one, { dryRun: true, signal });
  for (const pod of [podFor("from", volume), podFor("to")])
    await client.create(resources.pods, pod, { dryRun: true, signal });
  const keepsSource = Boolean(options.keepSource) || volume.spec?.persistentVolumeReclaimPolicy !== "Delete";
  return { id, claim, volume, from, to, claims, isPinned, keepsSource, keepsOwners: !options.ignoreOwners, podFor };
}

export function describePlan({ claim, volume, from, to, claims, keepsSource }: Plan): string[] {
  const { storageClassName, resources: { requests } = {} } = claims.to.spec ?? {};
  const [name, old] = [claim.metadata?.name, volume.metadata?.name];
  return [
    `Lock the claim ${name}, whose volume ${old} is ${describePlace(from)}.`,
    `Copy its files to a new volume of ${requests?.["storage"]} and the class ${storageClassName} ${describePlace(to)}.`,
    "Compare the checksums of the two volumes.",
    `Make the claim ${name} again, with the new volume.`,
    `${keepsSource ? "Keep" : "Delete"} the volume ${old}.`,
  ];
}
