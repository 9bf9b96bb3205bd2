import type { Config } from "../config/config.ts";
import { messageOf } from "../kube/log.ts";
import { requireContainerHost, withApptainer, type ApptainerSearch } from "./apptainer.ts";

const containersNode = "containers";

/** The nodes of `farlet dev` without `-c`. The second has no taint, so that a plain `kubectl run` lands there. */
export const defaultProviders = [
  { type: "local", node: "host", runtime: "process" },
  { type: "local", node: containersNode, runtime: "apptainer", taints: [] },
];

/** Leaves the node `containers` out where it cannot work. `note` tells the user which it is. */
export async function usableDefaults(
  config: Config,
  folder: string,
  search: ApptainerSearch,
): Promise<{ config: Config; note: string }> {
  try {
    await requireContainerHost(folder);
    const note = `A plain "kubectl run NAME --image=IMAGE" lands on the node ${containersNode}, which runs real containers.`;
    return { config: await withApptainer(config, search), note };
  } catch (error) {
    search.signal?.throwIfAborted();
    const providers = config.providers.filter(({ node }) => node !== containersNode);
    return { config: { ...config, providers }, note: `The node ${containersNode} is left out: ${messageOf(error)}` };
  }
}
