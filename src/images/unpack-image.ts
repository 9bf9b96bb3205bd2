import { randomUUID } from "node:crypto";
import { lstat, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Layout, type Manifest } from "./layout.ts";
import { layoutPath, runApptainer, type PullEnvironment } from "./run-apptainer.ts";

const stopFile = ".singularity.d";

/**
 * Has Apptainer unpack the image in the workplace's layout, and gives the folder with its content.
 *
 * After the last layer Apptainer writes files of its own, such as an empty /etc/hosts, and follows the image's symlinks
 * as it does so: an image could have it overwrite any file of the host's user. So a layer of ours goes on top, with a
 * plain file where Apptainer makes its first folder. The build fails there, with the image unpacked and nothing added.
 */
export async function unpackImage(workplace: PullEnvironment, { config, layers }: Manifest): Promise<string> {
  const layout = new Layout(workplace.folder);
  const token = randomUUID();
  const stop = await layout.add("application/vnd.oci.image.layer.v1.tar", await archiveOf(stopFile, token));
  const mediaType = "application/vnd.oci.image.manifest.v1+json";
  const text = JSON.stringify({ schemaVersion: 2, mediaType, config, layers: [...layers, stop] });
  const manifest = await layout.add(mediaType, Buffer.from(text));
  await writeFile(layout.index, JSON.stringify({ schemaVersion: 2, manifests: [manifest] }));

  const command = ["--silent", "build", "--sandbox", "--notest", "--no-cleanup"];
  const { cause } = await runApptainer(workplace, [...command, "unused", `oci:${layoutPath}`]);
  for (const name of await readdir(workplace.folder)) {
    const rootfs = join(workplace.folder, name, "rootfs");
    // No image can know the token, so it proves that every layer was applied.
    if (!name.startsWith("build-temp-") || !(await holds(join(rootfs, stopFile), token))) continue;
    await rm(join(rootfs, stopFile));
    return rootfs;
  }
  throw new Error(cause);
}

async function holds(path: string, content: string): Promise<boolean> {
  const stats = await lstat(path).catch(() => undefined);
  return stats?.isFile() === true && stats.size === content.length && (await readFile(path, "utf8")) === content;
}

async function archiveOf(path: string, content: string): Promise<Buffer> {
  const { Header } = await import("tar");
  const block = 512;
  const archive = Buffer.alloc(4 * block);
  new Header({ path, type: "File", mode: 0o600, uid: 0, gid: 0, size: content.length, mtime: new Date() }).encode(
    archive,
  );
  archive.write(content, block);
  return archive;
}
