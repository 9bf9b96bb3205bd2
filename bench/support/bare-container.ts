import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { childController } from "../../src/async/abort.ts";
import { findHelper } from "../../src/host/helpers/find.ts";
import { unpackSquashfs } from "../../src/host/squashfs.ts";
import { apptainerPath } from "../../test/support/images.ts";

/** The start of a shell's line that runs a program under Apptainer alone, in the image that an entry has pulled. */
export async function bareContainer(workDir: string, folder: string, marks: string) {
  const sandbox = join(folder, "sandbox");
  const layers = join(
    workDir,
    readdirSync(workDir).find((name) => name.startsWith("hpc-"))!,
    "images/layers",
  );
  const unpacking = { unsquashfs: findHelper("unsquashfs"), signal: childController().signal };
  // Root's unsquashfs runs in a user namespace, where another account's file is closed to it.
  const file = join(folder, "layer");
  writeFileSync(file, readFileSync(join(layers, readdirSync(layers)[0])));
  await unpackSquashfs({ file }, sandbox, unpacking);
  // Apptainer's own start needs these, which farlet adds to each container's root.
  for (const name of ["dev", "proc", "sys", "marks"]) mkdirSync(join(sandbox, name), { recursive: true });
  const path = `PATH=${dirname(await apptainerPath())}:$PATH`;
  return `env ${path} apptainer -s exec --userns --containall --bind ${marks}:/marks ${sandbox}`;
}
