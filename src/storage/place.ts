import { type Config, isFar, type ProviderConfig, type StorageConfig } from "../config/config.ts";
import { sshOf, type SshOptions } from "../site/ssh/options.ts";

/** How the volumes' site is reached, unless it is this host. */
export function sshOfStorage({ storage, providers, baseDir }: Config): SshOptions | undefined {
  return sshOf(providers.find(({ node }) => node === storage?.at)?.options, baseDir);
}

export function sharesSite(entry: ProviderConfig, storage: StorageConfig | undefined): boolean {
  return storage?.at === (isFar(entry) ? entry.node : undefined);
}
