import { posix } from "node:path";
import { systemPath } from "../../../host/run-to-end.ts";
import { isPath, type PulledImage } from "../../../images/image-store.ts";
import { inUnits } from "../../../kube/api/pod-requests.ts";
import { parseQuantity } from "../../../kube/api/quantity.ts";
import type { Container, Pod } from "../../../kube/api/types.ts";
import { WaitingError, type ResolvedContainer } from "../../../sdk/provider.ts";
import type { Isolation, Launch, Limits } from "../../protocol/pod-folder.ts";
import { hostnameOf } from "./network-files.ts";
import { securityOf } from "./security.ts";
import { stopSignalOf } from "./stop-signal.ts";

export const usualPath = systemPath;

const imageRoot = "slurm-job.vk.io/image-root";

function limitsOf({ resources: { limits = {} } = {} }: Container): Limits {
  const limit = (name: string, unit: bigint): number | undefined =>
    inUnits(parseQuantity(limits[name] ?? "0"), unit) || undefined;
  return { memoryBytes: limit("memory", 10n ** 9n), milliCpu: limit("cpu", 10n ** 6n) };
}

/** interLink's annotation for what stands before an image that is no path: a folder of SIF files, or a scheme. */
export function imageNameOf({ metadata }: Pod, { image = "" }: Container): string {
  const prefix = metadata.annotations?.[imageRoot] ?? "";
  // Another registry would get past a cluster's policy on images.
  if (!/^(?:$|\/|(?:docker|oras):\/\/$)/.test(prefix))
    throw new WaitingError(
      `the annotation ${imageRoot} must be an absolute path, docker:// or oras://`,
      "InvalidImageName",
    );
  return isPath(image) || image.startsWith(prefix) ? image : prefix.replace(/([^/])$/, "$1/") + image;
}

/** Combines a container with its image as Kubernetes does: `command` replaces ENTRYPOINT and drops CMD, `args` replace CMD. */
export function imageLaunch(
  pod: Pod,
  container: Container,
  resolved: ResolvedContainer,
  image: PulledImage,
): Launch & { sandbox: Isolation } {
  const { Entrypoint = [], Cmd = [], Env = [], WorkingDir, User, StopSignal, Volumes, HasEnvScripts } = image.config;
  const { command = [], args = [] } = resolved;
  // `ENTRYPOINT [""]` is how a Dockerfile clears that of its base.
  const entrypoint = Entrypoint.length === 1 && Entrypoint[0] === "" ? [] : Entrypoint;
  const argv = command.length > 0 ? [...command, ...args] : [...entrypoint, ...(args.length > 0 ? args : Cmd)];
  if (argv.length === 0) throw new WaitingError("no command specified", "CreateContainerError");

  const env = new Map(Object.entries({ PATH: usualPath, HOSTNAME: hostnameOf(pod) }));
  for (const entry of Env) {
    const equals = entry.indexOf("=");
    if (equals > 0) env.set(entry.slice(0, equals), entry.slice(equals + 1));
  }
  for (const { name, value } of resolved.env) env.set(name, value);

  return {
    argv,
    env: Array.from(env, ([name, value]) => ({ name, value })),
    workingDir: posix.resolve("/", container.workingDir || WorkingDir || "/"),
    imageID: image.imageID,
    stopSignal: stopSignalOf(container, StopSignal),
    sandbox: {
      ...image.content,
      envScripts: HasEnvScripts ? { ofThePod: resolved.env.map(({ name }) => name) } : undefined,
      mounts: resolved.volumeMounts,
      imageVolumes: Volumes?.map((path) => posix.resolve("/", path)),
      limits: limitsOf(container),
      ...securityOf(pod, container, User),
    },
  };
}
