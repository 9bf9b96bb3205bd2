import { dirname, join } from "node:path";
import { sleep } from "../../../async/time.ts";
import { ImageStore } from "../../../images/image-store.ts";
import type { Feature, ProviderContext } from "../../../sdk/provider.ts";
import type { Site } from "../../../site/site.ts";
import { oneIdentity, ownersFileOf, ownersText } from "../../protocol/owners.ts";
import type { ApptainerRuntimeSpec, ContainerSpec } from "../../protocol/pod-folder.ts";
import { apiRouteOf } from "../host-network/api-route.ts";
import { ClusterNames } from "../host-network/cluster-names.ts";
import type { PodNetwork } from "../network/pod-network.ts";
import { twoSidedImages } from "../remote/two-sided-images.ts";
import { volumeSpecs } from "../volumes.ts";
import { markFileVariables } from "./file-variables.ts";
import { imageLaunch, imageNameOf } from "./image-launch.ts";
import { imageVolumes } from "./image-volumes.ts";
import { networkFiles, resolverOf } from "./network-files.ts";
import { supervisorFeatures, type PodPlan, type RuntimePlanner } from "./planner.ts";
import { seccompOf } from "./seccomp.ts";

export interface ApptainerOptions {
  /** A path, or a name to look for on PATH. */
  apptainer: string;
  images: { folder: string; maxBytes: number; insecureRegistries: string[] };
  hostPaths: Parameters<typeof volumeSpecs>[2]["hostPaths"];
  devices: string[];
  /** Default: none. */
  imagePaths?: string[];
  /** Default: `auto`. */
  subordinateIds?: ApptainerRuntimeSpec["subordinateIds"];
  /** A folder of this host. */
  seccompProfiles: string;
  network: Pick<PodNetwork, "plan" | "release" | "features" | "slices">;
  /** Where pods on the host's network reach the API server. Undefined leaves them the address of its Service. */
  apiServer: { host: string; port: number } | undefined;
  /** Where the supervisors of pods on the host's network find the cluster's names. Default: they get none. */
  namesFile?: string;
  /** Containers run on other hosts, so this one's cgroups say nothing. */
  elsewhere?: boolean;
}

const profileRetryMs = 5000;

/** On any host. */
export const apptainerFeatures: readonly Feature[] = [
  ...supervisorFeatures,
  "terminationMessages",
  "imagePullSecrets",
  "serviceAccountToken",
  "volumes",
  "hostPath",
  "claims",
  "imageVolumes",
  "identity",
  "users",
  "confinement",
  "seccomp",
  "sysctls",
  "shareProcessNamespace",
  "hostname",
  "dnsConfig",
  "debugTarget",
];

/** Where the host lets farlet make cgroups with that controller. */
export const cgroupFeatures = { memory: "memoryLimits", cpu: "cpuLimits" } as const satisfies Record<string, Feature>;

export async function apptainerPlanner(
  context: ProviderContext,
  site: Site,
  options: ApptainerOptions,
): Promise<RuntimePlanner> {
  const { hostPaths, apiServer, devices, seccompProfiles, imagePaths, subordinateIds = "auto" } = options;
  const { log, signal, event, resync } = context;
  const { insecureRegistries, ...cache } = options.images;
  const apptainer = await site.findHelper(options.apptainer);
  const own = { ...cache, keepsTrees: !options.elsewhere };
  const images = site.isFar ? twoSidedImages(site, own, join(context.stateDir, "images"), context) : site.images(own);
  const store = new ImageStore({ images, insecureRegistries, imagePaths, log, signal, event, changed: resync });
  const cgroups = options.elsewhere ? {} : await site.findCgroupParents();
  const names =
    options.namesFile === undefined
      ? undefined
      : new ClusterNames(context, site, options.namesFile, options.network.slices);
  let checked = false;
  /** Nothing tells us when a profile appears or is mended. */
  const awaitingProfiles = new Set<string>();
  const lookAgain = (uid: string): void => {
    if (awaitingProfiles.has(uid)) return;
    awaitingProfiles.add(uid);
    void sleep(profileRetryMs, signal).then(() => awaitingProfiles.delete(uid) && resync(uid));
  };

  return {
    apiServer,
    spec: { type: "apptainer", apptainer, nsenter: "nsenter", cgroups, devices, subordinateIds },
    supports: [
      ...options.network.features(apptainerFeatures),
      ...(["memory", "cpu"] as const).flatMap((name) => (cgroups[name] ? cgroupFeatures[name] : [])),
    ],
    async plan(pod, resolvers, previous, hostIP = context.hostIP): Promise<PodPlan> {
      const { uid } = pod.metadata;
      const { volumes, failures, holdsBack } = await volumeSpecs(pod, resolvers, {
        hostPaths,
        previous: previous?.volumes,
      });
      for (const message of failures) event(uid, { type: "Warning", reason: "FailedMount", message });
      const ofImages = await imageVolumes(pod, store, resolvers.resolvePullSecrets);
      const network = await options.network.plan(pod, resolvers, previous);
      const podIP = network?.address ?? hostIP;
      const clusterNames = network ? undefined : await names?.plan(pod, previous, resolvers.signal);
      const apiRoute =
        !network && apiServer && (options.elsewhere || site.isFar) ? apiRouteOf(apiServer, previous) : undefined;
      const called = apiRoute ? { host: apiRoute.marks.host, port: Number(apiRoute.marks.port) } : apiServer;
      const readsLayers = previous ? previous.readsLayers : true;
      // The supervisor of 0.1.0 does not say so itself.
      for (const volume of readsLayers ? [] : volumes) {
        if (volume.type === "hostPath" && volume.provisioned)
          await site.createExclusive(ownersFileOf(volume.path), ownersText(oneIdentity)).catch(() => {});
      }
      return {
        readsLayers,
        volumes: [...volumes, ...ofImages.volumes],
        awaitsVolumes: pod.spec.containers.some(holdsBack) || undefined,
        network,
        clusterNames,
        apiRoute,
        etc: previous?.etc ?? networkFiles(pod, podIP),
        resolver: previous ? previous.resolver : resolverOf(pod, network !== undefined),
        async launch(container): Promise<ContainerSpec["launch"]> {
          if (holdsBack(container)) return { blocked: { reason: "ContainerCreating", message: "" } };
          const { name, imagePullPolicy: pullPolicy = "IfNotPresent" } = container;
          const image = await store.imageFor({
            uid,
            container: name,
            reference: imageNameOf(pod, container),
            flat: !readsLayers,
            pullPolicy,
            pullSecrets: resolvers.resolvePullSecrets,
          });
          if ("blocked" in image) return image;
          const blocked = ofImages.blocks(container);
          if (blocked) return { blocked };
          const { marked, fileVariables } = markFileVariables(uid, container, image.config.Env);
          const resolved = await resolvers.resolveContainer(marked, {
            apiServer: network ? undefined : called,
            podIPs: [podIP],
          });
          const launch = imageLaunch(pod, container, resolved, image);
          // 0.1.0 ignored profiles, and its pods must not come to wait for one.
          if (!readsLayers) return { ...launch, fileVariables };
          const seccomp = await seccompOf(pod, container, seccompProfiles).catch((error: unknown) => {
            lookAgain(uid);
            throw error;
          });
          return { ...launch, fileVariables, sandbox: { ...launch.sandbox, seccomp } };
        },
      };
    },
    backsOff: (uid, container) => void store.refresh(uid, container),
    release(uid): Promise<void> {
      options.network.release(uid);
      names?.release(uid);
      return store.release(uid);
    },
    removeUnusedImages: () => images.removeUnused(),
    retain: (uids) => images.retain(uids),
    async check(): Promise<void> {
      await site.requireProgram(apptainer, "install Apptainer again");
      await site.requireSuitableApptainer(apptainer);
      if (!checked) await site.requireUserNamespaces(site.isFar ? dirname(cache.folder) : context.stateDir);
      checked = true;
    },
  };
}
