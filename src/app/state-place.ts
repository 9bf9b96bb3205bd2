/**
 * A state folder that is not mounted cannot tell of itself, so the nodes whose pods are kept in it say where it lies.
 * Without that, a farlet that starts before its mount would make the folder anew and run those pods a second time.
 */

import { hostname } from "node:os";
import type { Config } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import { parseJson } from "../data/parse-json.ts";
import { awaitFolder, mountOf, whyUnmounted } from "../host/mounts.ts";
import { providerLabel } from "../kube/api/nodes.ts";
import { nodes } from "../kube/api/resources.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { hasIdentity } from "../kubelet/state/state-folder.ts";
import type { Logger } from "../telemetry/log.ts";

const placeAnnotation = "farlet.io/state-folder";

interface Place {
  version: 1;
  host: string;
  path: string;
  mount: string;
}

/** None for a folder on the root file system, which is always there. */
export function placeAnnotations(path: string): Record<string, string> {
  const mount = mountOf(path);
  const place: Place | undefined = mount === undefined ? undefined : { version: 1, host: hostname(), path, mount };
  return place ? { [placeAnnotation]: JSON.stringify(place) } : {};
}

/** Why the folder must not be made now. */
export async function whyStateIsAway(
  { stateDir: path, providers }: Config,
  client: KubeClient | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (hasIdentity(path)) return undefined;
  const asked = providers.some(({ provider }) => provider.onHost) ? client : undefined;
  const { items = [] } = (await asked?.list(nodes, { labelSelector: providerLabel, signal })) ?? {};
  const places = items.map(
    ({ metadata }) => parseJson(metadata?.annotations?.[placeAnnotation] ?? "") as Partial<Place>,
  );
  const mount = places.find((place) => place?.host === hostname() && place.path === path)?.mount;
  return whyUnmounted(path, "stateDir", typeof mount === "string" ? mount : undefined);
}

export function awaitStateMount(
  config: Config,
  { client, log, signal }: { client: KubeClient; log: Logger; signal: AbortSignal },
): Promise<void> {
  return awaitFolder(() => whyStateIsAway(config, client, signal).catch(messageOf), log, signal);
}
