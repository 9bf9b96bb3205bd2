import { parseVersion, type Version } from "../../host/software.ts";

/**
 * Says why an etcd must not open the data that `last` wrote, if so. etcd moves its data up by one minor version at a
 * time and never down, and which etcd is found can change with PATH.
 */
export function etcdVersionProblem(last: string | undefined, next: Version): string | undefined {
  const wrote = parseVersion(last ?? "");
  if (!wrote || (wrote.major === next.major && [0, 1].includes(next.minor - wrote.minor))) return undefined;
  return `its data is of etcd ${wrote.major}.${wrote.minor}, which etcd ${next.major}.${next.minor} cannot open`;
}
