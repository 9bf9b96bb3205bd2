/** What a pod on its host's network is told, so that it has the cluster's names and reaches the API server. */

/** One file for all pods of an entry, which their supervisors follow. */
export interface NamesFile {
  version: 1;
  records: NameRecord[];
  /** How many more the cluster has. */
  omitted: number;
}

export interface NameRecord {
  namespace: string;
  service: string;
  address: string;
  /** Set for an endpoint of a headless Service, to its label below the Service's name. */
  host?: string;
}

/** A resolver reads the whole hosts file for each look-up. */
export const mostNameRecords = 2000;

export interface ClusterNamesSpec {
  /** A `NamesFile`. */
  file: string;
  /** `headless` is only the headless Services of the pod's own namespace. */
  scope: "all" | "headless";
}

/** For a job, whose host may have no route to the API server. */
export interface ApiRouteSpec {
  server: { host: string; port: number };
  /** They stand for the host and the port that the pod is to call, anywhere in the spec. */
  marks: { host: string; port: string };
}
