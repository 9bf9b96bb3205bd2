import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { removeTree } from "../../../src/host/remove-tree.ts";
import type { FilesSpec } from "../../../src/pods/protocol/volume-spec.ts";
import { PodVolumes } from "../../../src/pods/supervisor/volumes/pod-volumes.ts";

/** Gives a maker of folders that are removed after the test file. */
export function useFolders() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "farlet-volumes-")));
  afterAll(() => removeTree(root));
  return () => mkdtempSync(join(root, "t"));
}

/** A pod's volumes, with a folder that stands for /dev/shm. */
export function podIn(root: string, uid = "uid") {
  const [folder, shared] = [join(root, "pods", uid), join(root, "shm")];
  for (const path of [folder, shared]) mkdirSync(path, { recursive: true, mode: 0o700 });
  return { folder, shared, volumes: new PodVolumes(folder, uid, shared) };
}

export function filesVolume(files: Record<string, string>, mode = 0o644): FilesSpec {
  const specs = Object.entries(files).map(([path, text]) => ({ path, mode, base64: btoa(text) }));
  return { name: "v", type: "files", files: specs };
}

/** The files that a program sees in a folder, following links and leaving out a volume's own names. */
export function visible(folder: string, prefix = ""): Record<string, string> {
  const entries = readdirSync(folder).flatMap((name) => {
    const path = join(folder, name);
    if (name.startsWith("..")) return [];
    if (statSync(path).isDirectory()) return Object.entries(visible(path, `${prefix}${name}/`));
    return [[prefix + name, readFileSync(path, "utf8")]];
  });
  return Object.fromEntries(entries);
}
