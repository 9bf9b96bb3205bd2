import { type Config, type ProviderConfig, siteStorageOf } from "../config/config.ts";
import { shortHash } from "../data/hash.ts";
import type { KubeClient } from "../kube/client/client.ts";
import type { Replica } from "../kubelet/replicas/replica.ts";
import type { StateFolder } from "../kubelet/state/state-folder.ts";
import { placeFor, type StoragePlace, storagePlaces } from "../storage/place.ts";
import type { Storage } from "../storage/storage.ts";
import type { Logger } from "../telemetry/log.ts";

interface Services {
  client: KubeClient;
  log: Logger;
  clusterId: string;
  replica: Replica;
  signal: AbortSignal;
  background(this: void, task: Promise<unknown>): void;
}

export interface Storages {
  /** That of this host. */
  shared: Storage | undefined;
  /** Waits for the entry's own site, so that one which is out of reach holds up no other. */
  of(entry: ProviderConfig): Promise<Storage | undefined>;
  /** Resolves once each class exists. */
  ready(): Promise<unknown>;
}

async function hostStorage(place: StoragePlace, { replica, background, ...services }: Services): Promise<Storage> {
  const { log, signal, clusterId } = services;
  // A site brings the code for pods and images along, which a farlet without storage may never need.
  const [{ startSite }, { Storage }] = await Promise.all([
    import("../site/site-process.ts"),
    import("../storage/storage.ts"),
  ]);
  const { path, ssh, stateDir, entry } = place;
  const name = `volumes-${shortHash(`${clusterId} ${path}`)}`;
  const site = startSite({ subject: `the volumes' folder ${path}`, log, signal, ssh, name });
  const storage = await Storage.open(place, { ...services, site, stateDir, namespaces: entry?.namespaces });
  background(storage.run());
  void replica.takeTurns(`storage-${storage.id}`, (term) => storage.provision(term.signal));
  return storage;
}

/** Opens each folder of volumes, and runs its class and its provisioner. */
export async function hostStorages(config: Config, state: StateFolder, services: Services): Promise<Storages> {
  for (const { node } of config.providers.filter(siteStorageOf)) state.providerDir(node);
  const places = storagePlaces(config).map((place) => ({ ...place, opened: hostStorage(place, services) }));
  const all = Promise.all(places.map(async ({ opened }) => (await opened).ready));
  // Its entry's start tells of a failure.
  all.catch(() => {});
  return {
    shared: await places.find(({ entry }) => !entry)?.opened,
    of: async (entry) => placeFor(entry, places)?.opened,
    ready: () => all,
  };
}
