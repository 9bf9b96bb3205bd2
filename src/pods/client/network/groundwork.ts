/** What a pod network needs of its host and of the cluster before its hub can start. */

import type { KubeClient } from "../../../kube/client/client.ts";
import { missingRights, someOf } from "../../../kube/client/rights.ts";
import type { ProviderContext } from "../../../sdk/provider.ts";
import type { Site } from "../../../site/site.ts";
import type { NetworkPrograms } from "../../../site/trials/pod-network.ts";
import type { ApiAccess, Endpoint } from "../../protocol/hub.ts";
import { networkRights, type NetworkOptions } from "./options.ts";
import { chooseRange, clashOf, surveyCluster, type Taken, takenByHost, whyNoRange, whyTaken } from "./ranges.ts";

export interface Groundwork {
  programs: NetworkPrograms;
  /** The entry's own. */
  range: string;
  serviceRanges: string[];
  apiService: Endpoint;
  /** Neither the cluster nor another entry has any of that range. */
  isFree(this: void, range: string): boolean;
}

/** By entry. Those of one farlet start together, before any node shows its range. */
const chosenHere = new Map<string, string>();

/** `last` is the range that the entry had, which it keeps unless the cluster has come to use it. */
export async function prepare(
  { client, node, options, signal }: Pick<ProviderContext<NetworkOptions>, "client" | "node" | "options" | "signal">,
  site: Site,
  last: string | undefined,
  needsServiceRanges: boolean,
): Promise<Omit<Groundwork, "programs">> {
  const missing = await missingRights(client, networkRights, signal);
  if (missing.length > 0) throw new Error(`farlet may not ${someOf(missing)}: apply "farlet manifests" again`);
  const { taken, apiService, ...survey } = await surveyCluster(client, node, signal);
  const serviceRanges = survey.serviceRanges ?? (options.serviceCIDR ? [options.serviceCIDR] : []);
  if (needsServiceRanges && serviceRanges.length === 0)
    throw new Error("this API server does not tell the range of its Services: set serviceCIDR");
  const ofOthers = (): Taken[] => [
    ...taken,
    ...[...chosenHere].flatMap(([entry, range]) => (entry === node ? [] : { range, by: `the entry ${entry}` })),
  ];
  const all = [...ofOthers(), ...takenByHost(await site.hostNetwork())];
  const { podCIDR } = options;
  // An administrator who has routed the range to this host knows of that route.
  const clash = podCIDR && whyTaken(podCIDR, taken);
  if (clash) throw new Error(`podCIDR ${clash}: choose another`);
  const range = podCIDR ?? (last && !clashOf(last, all) ? last : chooseRange(all));
  if (!range) throw new Error(whyNoRange(all));
  chosenHere.set(node, range);
  return { range, serviceRanges, apiService, isFree: (other) => !clashOf(other, ofOthers()) };
}

export async function accessOf({ connection }: KubeClient): Promise<ApiAccess> {
  const { server, proxy, tlsServerName, insecureSkipTlsVerify, headers, credentials } = connection;
  const { authorization, pem } = await credentials.get();
  return {
    server: server.href,
    proxy: proxy?.href,
    tlsServerName,
    insecureSkipTlsVerify,
    headers,
    authorization,
    ...pem,
  };
}
