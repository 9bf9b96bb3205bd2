import { rm, truncate, writeFile } from "node:fs/promises";
import { removeTree } from "../../host/remove-tree.ts";
import { build, type Workplace } from "./apptainer-build.ts";
import type { Login } from "./credentials.ts";
import { type Descriptor, Layout, type Manifest } from "./layout.ts";
import type { Reference } from "./reference.ts";

export interface Source {
  reference: Reference;
  allowsHttp: boolean;
  /** Tried in turn. With none, the pull is anonymous. */
  logins: readonly Login[];
}

/**
 * Has Apptainer download an image's blobs into the workplace's layout, and stops it before it unpacks them.
 * The layers in `skipped` are not downloaded, and are absent afterwards.
 */
export async function fetchImage(
  workplace: Workplace,
  { reference, allowsHttp, logins }: Source,
  skipped: readonly Descriptor[],
): Promise<Manifest> {
  const layout = new Layout(workplace.folder);
  const causes = new Set<string>();
  for (const login of logins.length > 0 ? logins : [undefined]) {
    for (const registry of addressesOf(reference.registry, allowsHttp)) {
      await removeTree(layout.folder);
      await layout.create();
      // Apptainer has no command that only downloads. It reads this index once it has every blob, and gives up there.
      await writeFile(layout.index, "stop here");
      // It takes a file of the right name and size for the blob. These are holes, which take no room.
      for (const { digest, size } of skipped) {
        await writeFile(layout.pathOf(digest), "");
        await truncate(layout.pathOf(digest), size);
      }
      const uri = `docker://${registry}/${reference.path}${reference.suffix}`;
      const cause = await build(workplace, [...(allowsHttp ? ["--no-https"] : []), "sandbox", uri], login);
      const manifest = await layout.findManifest(new Set(skipped.map(({ digest }) => digest)));
      for (const { digest } of skipped) await rm(layout.pathOf(digest), { force: true });
      if (manifest) return manifest;
      causes.add(cause);
    }
  }
  throw new Error([...causes].slice(0, 3).join("; "));
}

/** Apptainer would take a host with neither dot nor port, such as `localhost`, for a user of Docker Hub. */
export function addressesOf(registry: string, allowsHttp: boolean): string[] {
  if (/[.:]/.test(registry)) return [registry];
  return allowsHttp ? [`${registry}:443`, `${registry}:80`] : [`${registry}:443`];
}
