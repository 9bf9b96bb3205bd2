import type { TokenGrant } from "../../sdk/provider/resolvers.ts";

/** A volume as it stands in the supervisor's spec.json, whose version covers it. */
export type VolumeSpec = EmptyDirSpec | FilesSpec | HostPathSpec;

export interface EmptyDirSpec {
  name: string;
  type: "emptyDir";
  medium: "" | "Memory";
}

/** A configMap, secret, downwardAPI or projected volume. */
export interface FilesSpec {
  name: string;
  type: "files";
  files: FileSpec[];
  /** It may hold Secrets or tokens. */
  secret?: boolean;
}

export interface FileSpec {
  /** Relative and normalized. */
  path: string;
  mode: number;
  base64: string;
  /** For farlet, which reads it back after a restart. */
  grant?: TokenGrant;
}

/** A hostPath volume, or a claim's. */
export interface HostPathSpec {
  name: string;
  type: "hostPath";
  path: string;
  /** Such as `DirectoryOrCreate`, or empty. */
  pathType: string;
  /** The operator's entry that holds `path`. Symlinks are trusted up to here, and may not lead out of it. */
  allowed: string;
  /** Nothing is written there, not even a mount point. */
  readOnly: boolean;
  /** farlet made it for a claim. */
  provisioned?: boolean;
  /** It is an image's tree, in the cache. */
  isImage?: boolean;
}
