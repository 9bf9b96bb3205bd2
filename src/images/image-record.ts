import { createHash } from "node:crypto";
import type { Login } from "./credentials.ts";
import type { Mask } from "./layers/mask.ts";
import type { Seal } from "./layers/seal.ts";
import type { ImageConfig } from "./registry/manifest.ts";

export interface LayerRecord {
  /** Of its file: the digest of its content. */
  name: string;
  /** The digest by which the registry has it. */
  blob: string;
  bytes: number;
  unpackedBytes: number;
  /** Of the SquashFS within a SIF file. */
  offset?: number;
}

export interface ImageRecord {
  /** `repository@digest`. */
  id: string;
  config: ImageConfig;
  /** From the lowest up. An image that 0.1.0 pulled has none, but a tree. */
  layers?: LayerRecord[];
  /** Of its tree, while it has one. */
  bytes: number;
  /** Of a tree that was made from its layers. */
  seal?: Seal;
  downloadBytes: number;
  /** Whom the registry has let pull it: hashes of logins, or `anyone`. */
  pulledBy: string[];
}

export interface StagedLayer extends LayerRecord {
  /** Where it is now. */
  file: string;
}

export interface StagedImage {
  config: ImageConfig;
  layers: StagedLayer[];
  mask: Mask;
}

const anyone = "anyone";

export function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

export function pullerOf(id: string, login: Login | undefined): string {
  return login ? sha256(JSON.stringify([id, login.username, login.password])) : anyone;
}

/** Whether a pod with these logins may have the image without asking the registry. */
export function admits({ id, pulledBy }: ImageRecord, logins: readonly Login[]): boolean {
  return [undefined, ...logins].some((login) => pulledBy.includes(pullerOf(id, login)));
}
