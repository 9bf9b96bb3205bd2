import type { ApiRouteSpec } from "../../protocol/host-network.ts";
import type { LentNamespaces } from "../runtimes/apptainer/pod-namespaces.ts";

export interface HostFiles {
  /** Holds the files of /etc, and a folder for each rank. */
  scratch: string;
  /** Holds each rank's Secrets. */
  memory: string;
  /** The ranks' /dev/shm. */
  sharedMemory: string;
  emptyDirs: Record<string, string>;
  /** What the marks of the pod's `apiRoute` stand for here. */
  apiServer: ApiRouteSpec["server"] | undefined;
  hostsLines: string[] | undefined;
}

export interface HostShare extends HostFiles {
  namespaces: LentNamespaces;
}
