import { join } from "node:path";
import { type Config, isFar, type ProviderConfig, siteStorageOf, type StorageConfig } from "../config/config.ts";
import { sshOf, type SshOptions } from "../site/ssh/options.ts";

/** A StorageClass, and where its folders lie. */
export interface StoragePlace extends StorageConfig {
  /** Set at a site, whose entry's pods alone mount the volumes. */
  entry?: ProviderConfig;
  ssh?: SshOptions;
  /** Has the record of where the folder was last seen. */
  stateDir: string;
}

export function storagePlaces({ storage, providers, baseDir, stateDir }: Config): StoragePlace[] {
  const atSites = providers.flatMap((entry) => {
    const [own, ssh] = [siteStorageOf(entry), sshOf(entry.options, baseDir)];
    return own ? { ...own, entry, ssh, stateDir: join(stateDir, "providers", entry.node) } : [];
  });
  return storage ? [{ ...storage, stateDir }, ...atSites] : atSites;
}

/** The one whose volumes the entry's pods can mount. */
export function placeFor<Place extends StoragePlace>(entry: ProviderConfig, places: Place[]): Place | undefined {
  return places.find((place) => place.entry === (isFar(entry) ? entry : undefined));
}

/** Of a check. */
export function subjectOf({ entry }: StoragePlace, subject: string): string {
  return entry ? `${entry.node}: ${subject}` : subject;
}
