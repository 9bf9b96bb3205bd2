import { basename, join } from "node:path";
import {
  bundleInstaller,
  farPods,
  HostPods,
  inProcessSite,
  markOf,
  onceAnswered,
  sshOf,
  startSite,
  type SupervisedOptions,
} from "../../exports/pods.ts";
import { childController, type ProviderContext } from "../../exports/sdk.ts";
import { findFarFolder, requireNeverFar } from "./far-folder.ts";
import type { LocalOptions } from "./options.ts";

/** Where an entry's pods run. */
export interface Host extends Pick<SupervisedOptions, "site" | "pods" | "hub" | "patiently"> {
  /** The entry's own there. */
  folder: string;
  /** Of pods on its network. */
  address: string;
}

function thisHost(context: ProviderContext<LocalOptions>): Host {
  const { stateDir, hostIP } = context;
  requireNeverFar(context);
  const site = inProcessSite(context);
  const bundle = bundleInstaller(site, stateDir);
  return {
    site,
    folder: stateDir,
    address: hostIP,
    pods: (hooks) => new HostPods(join(stateDir, "pods"), bundle, { ...context, site, ...hooks }),
    patiently: (step) => step(),
  };
}

export async function hostOf(context: ProviderContext<LocalOptions>): Promise<Host> {
  const { options, baseDir, node, clusterId, log, signal } = context;
  const ssh = sshOf(options, baseDir);
  if (!ssh) return thisHost(context);
  const name = `${node}-${clusterId.slice(0, 8)}`;
  const way = { subject: `the host ${ssh.destination}`, log, ssh };
  const [site, looking] = [startSite({ ...way, signal, name }), childController(signal)];
  // The first call of `site` ends the last process of that name, which must be known to be this farlet's.
  const onlooker = startSite({ ...way, signal: looking.signal });
  const finding = onceAnswered(context, () => findFarFolder(context, onlooker, ssh.workDir));
  const { path: folder, hostname } = await finding.finally(() => looking.abort());
  return onceAnswered(context, async () => {
    const [address, bundle] = await Promise.all([site.addressForSsh(), bundleInstaller(site, folder)()]);
    async function require(): Promise<void> {
      if (!(await site.exists(markOf(folder))) || (await site.account()).hostname !== hostname)
        throw new Error(`${basename(folder)} is not on the host that SSH has led to`);
    }
    return {
      site,
      folder,
      address,
      pods: (hooks) => farPods(site, { folder, hostname, hostIP: address, bundle }, hooks, signal),
      hub: { site, folder, require },
      patiently: (step) => onceAnswered(context, step),
    };
  });
}
