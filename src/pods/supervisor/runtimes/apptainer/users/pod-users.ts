/** Whether a pod has several users, by the account's subordinate ids, or one identity. */

import { readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ignoringErrors, messageOf } from "../../../../../data/errors.ts";
import { createExclusive, temporaryPath, writeFileAtomic } from "../../../../../host/files.ts";
import { ProgramError } from "../../../../../host/run-to-end.ts";
import { describeIds, subordinateIds, type SubordinateIds } from "../../../../../host/subordinate-ids.ts";
import { oneIdentity, ownersFileOf, ownersText, readOwners } from "../../../../protocol/owners.ts";
import type { ApptainerRuntimeSpec } from "../../../../protocol/pod-folder.ts";
import type { HostPathSpec } from "../../../../protocol/volume-spec.ts";
import type { Launcher } from "../../../launcher/launcher.ts";
import { AT_FDCWD, S_IFREG } from "../../../launcher/linux.ts";
import type { PodState } from "../../../pod-state.ts";
import { devicesAt } from "../pod-files.ts";
import { PodNamespaces } from "../pod-namespaces.ts";

export interface PodUsers {
  namespaces: PodNamespaces;
  /** Why it has one identity, if it has. */
  whyOne?: string;
}

class NoOwnersError extends Error {}

/** A file server knows nothing of a user namespace, and lets the account give no file away. */
async function requireOwners(launcher: Launcher, folder: string): Promise<void> {
  const path = temporaryPath(join(folder, "owner"));
  await launcher.call("mknodat", AT_FDCWD, path, S_IFREG | 0o600);
  const holds = await launcher.attempt("fchownat", AT_FDCWD, path, 1, 1);
  await launcher.call("unlinkat", AT_FDCWD, path);
  if (!holds) throw new NoOwnersError(`the file system of ${folder} lets the account give no file to another id`);
}

/** A device that is not open to all is reached through the account's groups, which a pod of several users lacks. */
function closedDevice({ spec }: PodState, { devices = [] }: ApptainerRuntimeSpec): string | undefined {
  const hasGpus = spec.containers.some(({ launch }) => "sandbox" in launch && launch.sandbox?.gpus);
  return [...devices, ...(hasGpus ? ["/dev/kfd", "/dev/nvidiactl"] : [])]
    .flatMap(devicesAt)
    .flatMap((path) => (statSync(path).isDirectory() ? devicesAt(`${path}/*`) : path))
    .find((path) => statSync(path).isCharacterDevice() && (statSync(path).mode & 0o006) !== 0o006);
}

/** Any user of a pod with one identity is the account, and may use all that is the account's. */
function whyTheAccount(pod: PodState, runtime: ApptainerRuntimeSpec, ofHost: HostPathSpec[]): string | undefined {
  for (const { name, path, provisioned } of ofHost) {
    if (!provisioned) return `its volume "${name}" is a path of the host, whose files stay the account's`;
    const hasData = (ignoringErrors(() => readdirSync(path)) ?? []).length > 0;
    // The file comes before the data, so it is read after.
    if ((readOwners(ownersFileOf(path)) ?? (hasData && oneIdentity)) === oneIdentity)
      return `its volume "${name}" is used with one identity`;
  }
  const device = closedDevice(pod, runtime);
  return device && `the device ${device} is not open to every user`;
}

/** Throws where files have several owners already, and this host would not give them the same ids. */
export async function podUsers(pod: PodState, runtime: ApptainerRuntimeSpec, rootsFolder: string): Promise<PodUsers> {
  const { subordinateIds: wanted = "never" } = runtime;
  const ids = subordinateIds();
  const ofHost = (pod.spec.volumes ?? []).flatMap((volume) =>
    volume.type === "hostPath" && !volume.isImage ? volume : [],
  );
  const claims = ofHost.filter(({ provisioned }) => provisioned).map(({ path }) => path);
  const ofPod = join(pod.folder.path, "owners.json");
  // A claim's folder may have been moved to a path of the host.
  const records = [
    ofPod,
    ...ofHost.flatMap(({ path }) => (basename(path).startsWith("pvc-") ? ownersFileOf(path) : [])),
  ];
  const earlier = records.flatMap((file) => readOwners(file) ?? []).filter((text) => text !== oneIdentity);

  /** Another pod may have decided meanwhile. The next try follows that. */
  function record(text: string, files: string[], overrides: boolean): void {
    for (const file of files) {
      if (readOwners(file) === text || createExclusive(file, ownersText(text)) || readOwners(file) === text) continue;
      if (!overrides) throw new Error(`another pod has just written ${file}`);
      writeFileAtomic(file, ownersText(text));
    }
  }

  async function one(whyOne: string): Promise<PodUsers> {
    if (earlier.length > 0 && wanted !== "never")
      throw new Error(`the pod's volumes belong to the subordinate ids ${earlier[0]}, but ${whyOne}`);
    if (ids && earlier.length === 0) record(oneIdentity, claims.map(ownersFileOf), false);
    return { namespaces: await PodNamespaces.create(rootsFolder, pod), whyOne };
  }

  async function several(given: SubordinateIds): Promise<PodUsers> {
    const namespaces = await PodNamespaces.create(rootsFolder, pod, given, async (launcher) => {
      for (const folder of new Set([rootsFolder, pod.folder.path, ...claims.map(dirname)]))
        await requireOwners(launcher, folder);
      record(describeIds(given), [...claims.map(ownersFileOf), ofPod], wanted === "always" || earlier.length > 0);
    });
    return { namespaces };
  }

  if (wanted === "never") return one("its node is set to use no subordinate ids");
  if (pod.spec.mpi) return one("it is an MPI pod");
  if (!ids) return one("the account has no subordinate ids on this host");
  if (earlier.some((text) => text !== describeIds(ids))) return one(`this host gives the account ${describeIds(ids)}`);
  if (earlier.length === 0) {
    if (!pod.spec.readsLayers || pod.hasBegun) return one("it began with one");
    const reason = wanted === "auto" && whyTheAccount(pod, runtime, ofHost);
    if (reason) return one(reason);
  }
  return several(ids).catch((error: unknown) => {
    if (error instanceof NoOwnersError || error instanceof ProgramError) return one(messageOf(error));
    throw error;
  });
}
