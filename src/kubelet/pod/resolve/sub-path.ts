import { expand } from "../../../kube/api/expansion.ts";
import type { VolumeMount } from "../../../kube/api/types.ts";
import { WaitingError } from "../../../sdk/provider.ts";

/** It waits rather than refuses, since a variable may come from a ConfigMap that is yet to be mended. */
function configError(message: string): WaitingError {
  return new WaitingError(message, "CreateContainerConfigError");
}

function expandSubPath(expression: string, env: ReadonlyMap<string, string>): string {
  const missing = new Set<string>();
  const subPath = expand(expression, (name) => {
    if (!env.get(name)) missing.add(name);
    return env.get(name);
  });
  if (missing.size > 0) throw configError(`missing value for ${[...missing].sort().join(", ")}`);
  return subPath;
}

/** The API server checks a `subPath`, but cannot know what a `subPathExpr` becomes. */
export function resolveMount({ subPathExpr, ...mount }: VolumeMount, env: ReadonlyMap<string, string>): VolumeMount {
  if (!subPathExpr) return mount;
  const subPath = expandSubPath(subPathExpr, env);
  if (subPath.startsWith("/")) throw configError(`error SubPath \`${subPath}\` must not be an absolute path`);
  if (subPath.split("/").includes("..")) {
    throw configError(`unable to provision SubPath \`${subPath}\`: must not contain '..'`);
  }
  return { ...mount, subPath };
}
