import { join } from "node:path";
import type { Config } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import { requireUserNamespaces } from "../site/trials/user-namespaces.ts";
import { withApptainer, type ApptainerSearch } from "./apptainer.ts";

const containersNode = "containers";

/** The nodes of `farlet dev` without `-c`. The second has no taint, so that a plain `kubectl run` lands there. */
export function defaultProviders(dir: string): object[] {
  return [
    { type: "local", node: "host", runtime: "process" },
    { type: "local", node: containersNode, runtime: "apptainer", taints: [], imagePaths: [exampleImage(dir)] },
  ];
}

export function exampleImage(dir: string): string {
  return join(dir, "busybox");
}

export const plainRunNote = `A plain "kubectl run NAME --image=IMAGE" lands on the node ${containersNode}, which runs real containers.`;

/** Leaves the node `containers` out where it cannot work. `leftOut` then tells the user why. */
export async function usableDefaults(
  config: Config,
  folder: string,
  search: ApptainerSearch,
): Promise<{ config: Config; leftOut?: string }> {
  try {
    await requireUserNamespaces(folder);
    return { config: await withApptainer(config, search) };
  } catch (error) {
    search.signal?.throwIfAborted();
    const providers = config.providers.filter(({ node }) => node !== containersNode);
    return { config: { ...config, providers }, leftOut: `The node ${containersNode} is left out: ${messageOf(error)}` };
  }
}
