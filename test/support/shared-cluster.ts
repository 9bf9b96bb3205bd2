// The global setup of a project that needs a cluster: one control plane for all its files, and one folder for what they write.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { removeTree } from "../../src/host/remove-tree.ts";
import { startControlPlane, type ControlPlane, type ControlPlaneOptions } from "../../src/testing.ts";

export type ClusterAccess = Pick<ControlPlane, "dir" | "kubeconfig" | "server" | "kubectl" | "authority">;

declare module "vitest" {
  interface ProvidedContext {
    sharedCluster: ClusterAccess;
    temporaryRoot: string;
    kubectlEnv?: Record<string, string>;
  }
}

export default async function setup(project: TestProject, flags?: ControlPlaneOptions["flags"]) {
  const root = mkdtempSync(join(tmpdir(), "farlet-"));
  const remove = () => rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  // On Ctrl-C vitest exits without the teardown. The servers' guards end them then.
  process.once("exit", remove);
  const plane = await startControlPlane({
    dir: join(root, "shared"),
    flags,
    onProgress: (message, kind) => kind !== "detail" && console.log(message),
  });
  void plane.failure.then((error) => console.error(`The shared cluster failed: ${error.message}`));
  const { dir, kubeconfig, server, kubectl, authority } = plane;
  project.provide("sharedCluster", { dir, kubeconfig, server, kubectl, authority });
  project.provide("temporaryRoot", root);
  return async () => {
    await plane.stop();
    await removeTree(root);
    process.off("exit", remove);
  };
}
