import { cpSync, mkdirSync, readFileSync, renameSync, existsSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseAllDocuments } from "yaml";
import { removeTree } from "../host/remove-tree.ts";
import type { Software } from "../host/software.ts";
import * as resources from "../kube/api/resources.ts";
import type { Pod, Service } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import type { ApptainerSearch } from "./apptainer.ts";
import type { ControlPlane } from "./control-plane/start.ts";
import { exampleLabel, exampleNamed, exampleNamespace as namespace, outputOf, replaceExample } from "./example.ts";
import { findPrograms } from "./programs/find.ts";

const busybox: Software<"busybox"> = {
  name: "busybox",
  version: "1.37.0",
  programs: ["busybox"],
  versionArgs: ["--help"],
  fits: () => true,
  needs: "any version",
  cacheFirst: true,
  fromDebian: true,
};

/** What the example needs, what `kubectl cp` runs, and enough to look around in a pod. */
const applets =
  "cat cp echo env grep hostname httpd id ip ls mkdir nc nslookup ps rm sh sleep tar test touch wget".split(" ");
/** Where the program looks for its dynamic loader. */
const loaderPath = process.arch === "arm64" ? "lib/ld-linux-aarch64.so.1" : "lib64/ld-linux-x86-64.so.2";

/** Makes a sandbox image at `path`, so that the example needs no registry. */
export async function makeBusyboxImage(path: string, { onProgress, signal }: ApptainerSearch): Promise<void> {
  if (existsSync(path)) return;
  const found = await findPrograms([busybox], { binDir: "", progress: onProgress, signal });
  const [prefix, draft] = [dirname(dirname(found.busybox)), `${path}.new`];
  await removeTree(draft);
  cpSync(join(prefix, "lib"), join(draft, "lib"), { recursive: true });
  cpSync(join(prefix, "libexec/busybox"), join(draft, loaderPath));
  for (const name of ["bin", "tmp", ".singularity.d"]) mkdirSync(join(draft, name));
  for (const applet of ["busybox", ...applets]) symlinkSync("../lib/busybox", join(draft, "bin", applet));
  renameSync(draft, path);
}

/** Runs the two pods of `service.yaml` with that image, in place of earlier ones, and gives what the caller printed. */
export async function runExampleService(
  image: string,
  client: KubeClient,
  plane: ControlPlane,
  signal: AbortSignal,
): Promise<string> {
  const documents = parseAllDocuments(readFileSync(exampleNamed("service").path, "utf8"));
  const [service, ...pods] = documents.map((document) => document.toJS() as unknown) as [Service, ...Pod[]];
  const ref = { namespace, name: service.metadata?.name ?? "" };
  const earlier = await client.find(resources.services, ref, { signal });
  if (earlier && !earlier.metadata?.labels?.[exampleLabel])
    throw new Error(`a Service of your own is named ${ref.name}, and is left as it is`);
  if (!earlier)
    await client.create(resources.services, { ...service, metadata: { ...service.metadata, ...ref } }, { signal });
  await Promise.all(
    pods.map(({ metadata, spec }) => {
      const containers = spec.containers.map((container) => ({ ...container, image }));
      return replaceExample(client, { metadata: { ...metadata, namespace }, spec: { ...spec, containers } }, signal);
    }),
  );
  return outputOf(pods.at(-1)?.metadata.name ?? "", client, plane, signal);
}
