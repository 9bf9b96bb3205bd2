import { existsSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import type { Config } from "../../config/config.ts";
import { hasIdentity } from "../../kubelet/state/state-folder.ts";

/** A file that names no `stateDir` has its state beside the kubeconfig of the `farlet dev` that runs it. */
export function stateDirInUse({ stateDir, baseDir, kubeconfig, providers }: Config): string {
  if (stateDir !== resolve(baseDir, "state") || hasIdentity(stateDir)) return stateDir;
  const files = kubeconfig ? [kubeconfig] : (process.env["KUBECONFIG"] ?? "").split(delimiter).filter(Boolean);
  const runsThem = (dir: string): boolean =>
    existsSync(join(dir, "control-plane")) &&
    providers.some(({ node }) => existsSync(join(dir, "state", "providers", node)));
  const dev = files.map((file) => dirname(resolve(file))).find(runsThem);
  return dev ? join(dev, "state") : stateDir;
}
