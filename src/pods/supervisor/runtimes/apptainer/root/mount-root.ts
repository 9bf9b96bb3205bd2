/** A container's root: an overlay on its image's layers, or else a copy of the image. */

import { chmodSync, existsSync, lutimesSync, mkdirSync, rmdirSync, statSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { messageOf } from "../../../../../data/errors.ts";
import { shortHash } from "../../../../../data/hash.ts";
import type { ImageContent, Layer } from "../../../../../host/image-content.ts";
import { runToEnd } from "../../../../../host/run-to-end.ts";
import type { Unpacking } from "../../../../../host/squashfs.ts";
import { flatten, readMask } from "../../../../../images/layers/flatten.ts";
import { within } from "../../../../../images/layers/layer-plan.ts";
import type { Mask } from "../../../../../images/layers/mask.ts";
import { SystemCallError, type Launcher } from "../../../launcher/launcher.ts";
import { AT_FDCWD, MNT_DETACH, S_IFCHR } from "../../../launcher/linux.ts";
import { onThisHost } from "../../../on-this-host.ts";
import type { PodNamespaces } from "../pod-namespaces.ts";
import { hasFuse, mountLayer } from "./fuse.ts";
import { treeOf } from "./trees.ts";

export interface Root {
  image: ImageContent;
  /** The launcher is in these. An image without layers needs none. */
  pod?: PodNamespaces;
  signal: AbortSignal;
  /** Where a layer is unpacked that this host has no tree of. Default: beside the container's folder. */
  treesOf?: (layer: string) => string;
  /** Called with the reason before the root is made by copying the image. */
  copying(this: void, reason: string): void;
}

/** How a kernel or a file system says that it has no overlay for us. Any other failure would befall a copy too. */
const noOverlay = ["EINVAL", "ENODEV", "EPERM", "EACCES", "ENOTSUP"];

/**
 * Mounts one at `rootfs` in the subfolder `base`, and gives the reason where there is none. Apptainer's own overlay cannot remove
 * a folder of the image without root; one with `userxattr` can. The names are relative, since they cannot hold a comma.
 */
async function mountOverlay(
  launcher: Launcher,
  folder: string,
  base: string,
  lower: string[],
): Promise<string | undefined> {
  const [point, upper, work] = [join(base, "rootfs"), join(base, "upper"), join(base, "work")];
  for (const name of [point, upper, work]) mkdirSync(join(folder, name));
  chmodSync(join(folder, upper), 0o755);
  // Without `volatile`, unmounting would flush the whole file system, for a root that is thrown away.
  const options = `lowerdir=${lower.join(":")},upperdir=${upper},workdir=${work},userxattr,volatile`;
  try {
    await launcher.call("mount", "overlay", point, "overlay", 0, options);
  } catch (error) {
    if (error instanceof SystemCallError && noOverlay.includes(error.code))
      return `the kernel, or the file system of ${dirname(folder)}, gives no overlay (${error.message})`;
    throw new Error(`cannot mount the image: ${messageOf(error)}`, { cause: error });
  }
  // The kernel closes these to their owner too, whose `rm -r` of what a crash has left would fail.
  for (const path of ["", "incompat", "incompat/volatile"]) chmodSync(join(folder, work, "work", path), 0o700);
  return undefined;
}

function unpacking({ image, pod, signal }: Root): Unpacking {
  for (const { file } of image.layers ?? [])
    if (!existsSync(file)) throw new Error(`the image's file ${file} has gone`);
  return { unsquashfs: onThisHost(image.programs?.unsquashfs ?? "unsquashfs"), ids: pod?.ids, signal };
}

/** Shows a layer under `name`: as this host's tree of it, or through FUSE, or else as a tree of the pod's or its pool's. */
async function showLayer(launcher: Launcher, folder: string, name: string, layer: Layer, root: Root): Promise<void> {
  const { image, pod } = root;
  if (!layer.trees && pod && hasFuse()) {
    mkdirSync(join(folder, name));
    try {
      const squashfuse = onThisHost(image.programs?.squashfuse ?? "squashfuse_ll");
      return await mountLayer(launcher, layer, name, { squashfuse, pod, folder });
    } catch {
      await launcher.attempt("umount2", name, MNT_DETACH);
      rmdirSync(join(folder, name));
    }
  }
  const version = (): string =>
    shortHash(`${layer.file} ${statSync(layer.file, { throwIfNoEntry: false })?.mtimeMs}`, 32);
  const trees = layer.trees ?? root.treesOf?.(version()) ?? join(dirname(folder), "image.trees", version());
  symlinkSync(await treeOf(layer, trees, () => unpacking(root), pod?.ids), join(folder, name));
}

async function makeMask(launcher: Launcher, folder: string, mask: Mask, keepsOwners: boolean): Promise<void> {
  mkdirSync(join(folder, "mask"));
  for (const [path, attributes] of mask) {
    if (attributes) mkdirSync(within(join(folder, "mask"), path));
    else await launcher.call("mknodat", AT_FDCWD, within("mask", `${path}\0`), S_IFCHR);
  }
  for (const [path, attributes] of mask.toReversed()) {
    if (!attributes) continue;
    lutimesSync(within(join(folder, "mask"), path), attributes.mtime, attributes.mtime);
    chmodSync(within(join(folder, "mask"), path), attributes.mode);
    if (keepsOwners)
      await launcher.attempt("fchownat", AT_FDCWD, within("mask", `${path}\0`), attributes.uid, attributes.gid);
  }
}

async function mountLayers(
  launcher: Launcher,
  folder: string,
  layers: Layer[],
  root: Root,
): Promise<string | undefined> {
  // Where there is no overlay, as on NFS, no layer is unpacked in vain.
  for (const name of ["trial", "trial/empty"]) mkdirSync(join(folder, name));
  const refusal = await mountOverlay(launcher, folder, "trial", ["trial/empty"]);
  if (refusal) return refusal;
  const names = layers.map((_, index) => `l${index}`);
  for (const [index, layer] of layers.entries()) await showLayer(launcher, folder, `l${index}`, layer, root);
  const mask = readMask(root.image.mask);
  if (mask.length > 0) await makeMask(launcher, folder, mask, root.pod?.ids !== undefined);
  return mountOverlay(launcher, folder, "", [...(mask.length > 0 ? ["mask"] : []), ...names.reverse()]);
}

async function mountTree(launcher: Launcher, folder: string, tree: string): Promise<string | undefined> {
  const { uid, gid } = statSync(tree);
  if (uid !== process.geteuid?.() || gid !== process.getegid?.())
    return `${basename(tree)} belongs to another user or group, so no overlay could write to it`;
  symlinkSync(tree, join(folder, "image"));
  return mountOverlay(launcher, folder, "", ["image"]);
}

/** Makes `rootfs` in `folder`, where the launcher is. Tells whether its files have the image's owners. */
export async function mountRoot(launcher: Launcher, folder: string, root: Root): Promise<boolean> {
  const { layers, mask, rootfs = "" } = root.image;
  const refusal = await (layers ? mountLayers(launcher, folder, layers, root) : mountTree(launcher, folder, rootfs));
  if (!refusal) return layers !== undefined && root.pod?.ids !== undefined;
  root.copying(refusal);
  const target = join(folder, "rootfs");
  if (layers) await flatten({ layers, mask }, target, unpacking(root));
  else {
    const argv = ["cp", "-a", "--no-preserve=ownership", "--reflink=auto", `${rootfs}/.`, target];
    await runToEnd(argv, { name: "cannot copy the image", signal: root.signal });
  }
  return false;
}
