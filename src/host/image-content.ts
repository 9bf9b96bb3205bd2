import type { Squashfs } from "./squashfs.ts";

/** Where an image's files are. Many containers share them, and none writes to them. It is part of a pod's spec.json. */
export interface ImageContent {
  /** From the lowest up. */
  layers?: Layer[];
  /** The file that says what the layers remove from each other. */
  mask?: string;
  /** What reads the layers. A host that has none at such a path looks for its own. */
  programs?: { unsquashfs: string; squashfuse: string };
  /** The image as one tree without owners. It counts where there are no layers, and for the supervisors of 0.1.0. */
  rootfs?: string;
}

export interface Layer extends Squashfs {
  /** The folder in which this host keeps it unpacked, if it does. */
  trees?: string;
}
