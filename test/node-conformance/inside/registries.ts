// Every registry that the tests know, on loopback.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { temporaryDir } from "../../support/cluster.ts";
import { startRegistry } from "../../support/images.ts";
import { busyboxWithBash, images } from "./images.ts";
import { listImages } from "./suite.ts";

const publicOnes = [
  "buildImageRegistry",
  "cloudProviderGcpRegistry",
  "dockerLibraryRegistry",
  "gcEtcdRegistry",
  "gcRegistry",
  "promoterE2eRegistry",
  "sigStorageRegistry",
];

/** `lists` are files for KUBE_TEST_REPO_LIST. They differ in the shell of the image `busybox`. */
export async function startRegistries() {
  // The test of a private image would also pass on a missing one, so that registry has to refuse.
  const [open, locked] = await Promise.all([startRegistry(), startRegistry({ users: { owner: "unknown to tests" } })]);
  function writeList(folder: string) {
    const path = join(temporaryDir(), "registries.json");
    const places = {
      ...Object.fromEntries(publicOnes.map((key) => [key, `${open.host}/${folder}`])),
      invalidRegistry: `${open.host}/invalid`,
      gcAuthenticatedRegistry: `${locked.host}/private`,
      privateRegistry: `${locked.host}/private`,
    };
    writeFileSync(path, JSON.stringify(places));
    return path;
  }
  const lists = { usual: writeList("e2e"), bash: writeList("bash") };

  for (const reference of new Set(await listImages(lists.usual))) {
    const [, name = "", tag] = /\/e2e\/([a-z-]+):(.+)/.exec(reference) ?? [];
    if (name in images) await open.push(`e2e/${name}:${tag}`, await images[name]());
    if (name === "busybox") await open.push(`bash/busybox:${tag}`, busyboxWithBash());
  }
  async function stop() {
    await Promise.all([open.stop(), locked.stop()]);
  }
  return { lists, stop };
}
