/** Removes what farlet has made for a node, once no farlet has its entry. */

import { messageOf } from "../../data/errors.ts";
import { ignoreNotFound } from "../../kube/api/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { isServed } from "../../kube/client/custom-resources.ts";
import { kindsInNamespaces } from "../../kube/client/discovery.ts";
import { nodeLeaseNamespace } from "../../kube/runtime/lease.ts";
import { type Addressed, addressPatch } from "../../providers/cluster/copies/address-patch.ts";
import { provisionerOf } from "../../providers/cluster/copies/volume-objects.ts";
import { originLabel } from "../../providers/cluster/keys.ts";
import { offerFinalizer } from "../../providers/cluster/node/advertiser.ts";
import { endRecordOf } from "../../providers/cluster/node/ended-peering.ts";
import { advertisements, tunnelEndpoints } from "../../providers/cluster/node/kinds.ts";
import { peeringLabel } from "../../providers/cluster/peering/record.ts";
import { lastingObject } from "../../providers/cluster/remote/namespace-content.ts";
import { wholePods } from "../../providers/cluster/remote/owned.ts";
import { Remote } from "../../providers/cluster/remote/remote.ts";
import { silentLogger } from "../../telemetry/log.ts";
import { type Cluster, type Patience, remove, say } from "./clusters.ts";
import { podsOn } from "./drain.ts";
import { leasesOfEntry } from "./entry-hosts.ts";
import { nameOf } from "./objects.ts";

type Kind = resources.Resource<KubeObject>;

const copiedKinds: Kind[] = [
  resources.ingresses,
  resources.services,
  resources.endpointSlices,
  resources.networkPolicies,
  resources.podDisruptionBudgets,
  resources.configMaps,
  resources.secrets,
];

export class RemoteSweep {
  readonly #remote: Remote;
  readonly #patience: Patience;

  constructor({ client, id }: Cluster, origin: string, patience: Patience) {
    const settings = { scope: undefined, unreachableAfterMs: Infinity, log: silentLogger, signal: patience.signal };
    [this.#remote, this.#patience] = [new Remote({ ...settings, client, id, origin }), patience];
  }

  /** Pods first, so that they keep their Secrets and their NetworkPolicies until they have ended. */
  async removeCopies(): Promise<void> {
    for (const kinds of [[wholePods], copiedKinds])
      await this.#patience.until("the copies in the remote to go", async () => {
        const [left] = (await Promise.all(kinds.map((kind) => this.#remove(kind, () => Promise.resolve(true))))).flat();
        return left && nameOf(left);
      });
  }

  async removeNamespaces(): Promise<void> {
    const { client, signal } = this.#remote;
    const kept = new Set<string>();
    const mayGo = async ({ metadata: { name = "" } = {} }: KubeObject): Promise<boolean> => {
      if (kept.has(name)) return false;
      const why = await kindsInNamespaces(client, signal)
        .then((kinds) => lastingObject(this.#remote, name, kinds))
        .then(
          (found) => found && `it holds the ${found.kind.kind} ${found.name}`,
          (error: unknown) => `it cannot be searched: ${messageOf(error)}`,
        );
      if (why) say(`The namespace ${name} stays in the remote, since ${why}.`);
      return !why || !kept.add(name);
    };
    await this.#patience.until("the namespaces in the remote to go", async () => {
      const [left] = await this.#remove(resources.namespaces, mayGo);
      return left && nameOf(left);
    });
  }

  /** Gives those of ours that were still there, and are going. */
  async #remove(kind: Kind, mayGo: (object: KubeObject) => Promise<boolean>): Promise<KubeObject[]> {
    const { client, origin, signal } = this.#remote;
    const { items } = await client.list(kind, { labelSelector: `${originLabel}=${origin}`, signal });
    const going: KubeObject[] = [];
    for (const object of items.filter((one) => this.#remote.owns(one))) {
      const isGoing = object.metadata?.deletionTimestamp !== undefined;
      if (!isGoing && !(await mayGo(object))) continue;
      if (!isGoing) await remove(this.#remote, kind, [object], { signal });
      going.push(object);
    }
    return going;
  }
}

/** The remote pods must have gone: a StatefulSet makes a pod again as soon as its name is free. */
export async function removeNode(home: Cluster, name: string, origin: string, signal: AbortSignal): Promise<void> {
  const { client } = home;
  const find = async (kind: Kind, ref: resources.ObjectRef = { name }): Promise<KubeObject | undefined> =>
    (await isServed(client, kind, signal)) ? client.find(kind, ref, { signal }) : undefined;
  const offer = await find(advertisements);
  if (offer) {
    const { finalizers = [], resourceVersion } = offer.metadata ?? {};
    const metadata = { resourceVersion, finalizers: finalizers.filter((one) => one !== offerFinalizer) };
    await client.patch(advertisements, { name }, { metadata }, { type: "merge", signal });
  }
  await remove(home, advertisements, [offer], { signal });
  const tunnel = await find(tunnelEndpoints);
  if (tunnel?.metadata?.labels?.[peeringLabel] === origin) await remove(home, tunnelEndpoints, [tunnel], { signal });
  await remove(home, resources.nodes, [await find(resources.nodes)], { signal });
  await remove(home, resources.pods, await podsOn(home, name, signal), { signal, gracePeriodSeconds: 0 });
  const leases = [{ namespace: nodeLeaseNamespace, name }, endRecordOf(name)].map((ref) => find(resources.leases, ref));
  await remove(home, resources.leases, [...(await Promise.all(leases)), ...(await leasesOfEntry(home, name, signal))], {
    signal,
  });
  const { items: classes } = await client.list(resources.storageClasses, { signal });
  await remove(
    home,
    resources.storageClasses,
    classes.filter(({ provisioner }) => provisioner === provisionerOf(origin)),
    { signal },
  );
}

/** Takes the addresses of the copies off the Ingresses and Services at home. */
export async function removeAddresses({ client }: Cluster, node: string, signal: AbortSignal): Promise<void> {
  for (const kind of [resources.ingresses, resources.services] as resources.Resource<Addressed>[]) {
    for (const object of (await client.list(kind, { signal })).items) {
      const [patch, { namespace, name = "" } = {}] = [addressPatch(object, kind.kind, node, []), object.metadata];
      const options = { type: "merge", subresource: "status", signal } as const;
      if (patch) await client.patch(kind, { namespace, name }, patch, options).catch(ignoreNotFound);
    }
  }
}
