import { type KubeClient, resources } from "../../exports/kube.ts";
import { covers, parseCidr } from "../../exports/sdk.ts";
import type { CidrAllocatorOptions } from "./allocator.ts";

/** Those of the cluster's service ranges that reach into `clusterCIDRs` where no entry of `serviceCIDRs` covers them. */
export function unreserved(ranges: string[], { clusterCIDRs, serviceCIDRs = [] }: CidrAllocatorOptions): string[] {
  const reserved = serviceCIDRs.map(parseCidr);
  return ranges.filter((text) => {
    const services = parseCidr(text);
    return clusterCIDRs.map(parseCidr).some((pods) => {
      const shared = covers(pods, services) ? services : covers(services, pods) && pods;
      return shared && !reserved.some((range) => covers(range, shared));
    });
  });
}

export async function checkServiceRanges(
  options: CidrAllocatorOptions,
  client: KubeClient,
  signal: AbortSignal,
): Promise<string> {
  const { items } = await client.list(resources.serviceCIDRs, { signal });
  const ranges = items.flatMap(({ spec }) => spec?.cidrs ?? []);
  const clashing = unreserved(ranges, options);
  if (clashing.length === 0) return `no pod gets an address of ${ranges.join(", ")}`;
  throw new Error(
    `clusterCIDRs overlap the Services' ${clashing.join(", ")}: change them, or if they are wider, add that to serviceCIDRs`,
  );
}
