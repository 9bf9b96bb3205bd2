import { readIfExists } from "../../../host/files.ts";
import { ImageStore } from "../../../images/image-store.ts";
import type { Feature, ProviderContext } from "../../../sdk/provider.ts";
import type { Site } from "../../../site/site.ts";
import type { ContainerSpec } from "../../protocol/pod-folder.ts";
import { findCgroupParents } from "../../supervisor/cgroups/parents.ts";
import { volumeSpecs } from "../volumes.ts";
import { imageLaunch } from "./image-launch.ts";
import { networkFiles } from "./network-files.ts";
import { supervisorFeatures, type PodPlan, type RuntimePlanner } from "./planner.ts";
import { requireUserNamespaces } from "./user-namespaces.ts";

export interface ApptainerOptions {
  /** A path, or a name to look for on PATH. */
  apptainer: string;
  images: { folder: string; maxBytes: number; insecureRegistries: string[] };
  hostPaths: Parameters<typeof volumeSpecs>[2]["hostPaths"];
  /** Where pods reach the API server. Undefined leaves them the address of its Service. */
  apiServer: { host: string; port: number } | undefined;
  /** Containers run on other hosts, so this one's cgroups say nothing. */
  elsewhere?: boolean;
}

/** On any host. */
export const apptainerFeatures: readonly Feature[] = [
  ...supervisorFeatures,
  "terminationMessages",
  "imagePullSecrets",
  "serviceAccountToken",
  "volumes",
  "hostPath",
  "claims",
  "identity",
  "confinement",
  "hostname",
  "dnsConfig",
  "debugTarget",
];

/** Where the host lets farlet make cgroups with that controller. */
export const cgroupFeatures = { memory: "memoryLimits", cpu: "cpuLimits" } as const satisfies Record<string, Feature>;

export function unenforcedLimits(): string[] {
  return Object.entries(findCgroupParents()).flatMap(([controller, parent]) => (parent ? [] : controller));
}

export async function containerPrograms(
  site: Site,
  apptainer: string,
): Promise<{ apptainer: string; nsenter: string }> {
  return {
    apptainer: await site.requireProgram(apptainer, "install Apptainer, or name it with the key apptainer"),
    nsenter: await site.requireProgram("nsenter", "install util-linux"),
  };
}

export async function apptainerPlanner(
  context: ProviderContext,
  site: Site,
  options: ApptainerOptions,
): Promise<RuntimePlanner> {
  const { hostPaths, apiServer } = options;
  const { log, signal, event, resync } = context;
  const { insecureRegistries, ...cache } = options.images;
  const { apptainer, nsenter } = await containerPrograms(site, options.apptainer);
  const images = site.images({ ...cache, apptainer });
  const store = new ImageStore({ images, insecureRegistries, log, signal, event, changed: resync });
  const cgroups = options.elsewhere ? {} : findCgroupParents();
  let checked = false;

  return {
    spec: { type: "apptainer", apptainer, nsenter, cgroups },
    supports: [
      ...apptainerFeatures,
      ...(["memory", "cpu"] as const).flatMap((name) => (cgroups[name] ? cgroupFeatures[name] : [])),
    ],
    async plan(pod, resolvers, previous, podIP = context.hostIP): Promise<PodPlan> {
      const { uid } = pod.metadata;
      const { volumes, failures, holdsBack } = await volumeSpecs(pod, resolvers, {
        hostPaths,
        previous: previous?.volumes,
      });
      for (const message of failures) event(uid, { type: "Warning", reason: "FailedMount", message });
      return {
        volumes,
        awaitsVolumes: pod.spec.containers.some(holdsBack) || undefined,
        etc: previous?.etc ?? networkFiles(pod, podIP, readIfExists("/etc/resolv.conf") ?? ""),
        async launch(container): Promise<ContainerSpec["launch"]> {
          if (holdsBack(container)) return { blocked: { reason: "ContainerCreating", message: "" } };
          const { name, image: reference = "", imagePullPolicy: pullPolicy = "IfNotPresent" } = container;
          const image = await store.imageFor({
            uid,
            container: name,
            reference,
            pullPolicy,
            pullSecrets: resolvers.resolvePullSecrets,
          });
          if ("blocked" in image) return image;
          return imageLaunch(
            pod,
            container,
            await resolvers.resolveContainer(container, { apiServer, podIPs: [podIP] }),
            image,
          );
        },
      };
    },
    backsOff: (uid, container) => void store.refresh(uid, container),
    release: (uid) => store.release(uid),
    removeUnusedImages: () => images.removeUnused(),
    retain: (uids) => images.retain(uids),
    async check(): Promise<void> {
      await site.requireProgram(apptainer, "install Apptainer again");
      if (!checked) await requireUserNamespaces(context.stateDir);
      checked = true;
    },
  };
}
