import {
  chmodSync,
  close,
  existsSync,
  openSync,
  readdirSync,
  realpathSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import { ignoringErrors } from "../../../../data/errors.ts";
import { readTail } from "../../../../host/files.ts";
import type { ContainerSpec, PodFolder, SupervisorSpec } from "../../../protocol/pod-folder.ts";
import { hostResolverFile, resolverFile } from "../../network/resolver.ts";
import type { Mount } from "./container-mounts.ts";

const maxMessageBytes = 4096;
const devicesThatApptainerOmits = ["/dev/full"];

export function builtIn(path: string, target: string): Mount {
  const stats = statSync(path, { bigint: true });
  const { dev, ino } = stats;
  return {
    path: realpathSync(path),
    target,
    readOnly: false,
    isDirectory: stats.isDirectory(),
    dev,
    ino,
    builtIn: true,
  };
}

/** Those that this host has. */
export function devicesAt(pattern: string): string[] {
  if (!pattern.endsWith("*")) return existsSync(pattern) ? [pattern] : [];
  const [folder, prefix] = [dirname(pattern), basename(pattern).slice(0, -1)];
  const names = ignoringErrors(() => readdirSync(folder)) ?? [];
  return names.flatMap((name) => (name.startsWith(prefix) && existsSync(join(folder, name)) ? join(folder, name) : []));
}

function file(path: string, content: string, mode: number): string {
  if (!existsSync(path)) {
    // A supervisor that is killed here must not leave half a file for the next one to mount.
    writeFileSync(`${path}.new`, content);
    renameSync(`${path}.new`, path);
  }
  chmodSync(path, mode);
  return path;
}

/** Gives the path of a file of /etc that the containers share. One that is there keeps its content. */
export function etcFile(folder: PodFolder, name: string, content: string): string {
  return file(join(folder.path, `etc-${name}`), content, 0o644);
}

/** The pod's mounts together with those that every container has, parents before children. */
export function withPodFiles(
  volumes: Mount[],
  pod: { folder: PodFolder; spec: SupervisorSpec; sharedMemory: string; readOnlyRoot: boolean; devices: string[] },
  { terminationMessagePath = "/dev/termination-log" }: ContainerSpec,
  runFolder: string,
): Mount[] {
  const { resolver: wanted, network } = pod.spec;
  const resolver = wanted && { "resolv.conf": resolverFile(wanted, hostResolverFile(), network !== undefined) };
  const etc = Object.entries({ ...pod.spec.etc, ...resolver }).map(([name, content]) => ({
    ...builtIn(etcFile(pod.folder, name, content), `/etc/${name}`),
    // The kubelet itself mounts this one, and always writable.
    readOnly: pod.readOnlyRoot && name !== "hosts",
  }));
  const message = builtIn(
    file(join(runFolder, "termination-log"), "", 0o666),
    posix.resolve("/", terminationMessagePath),
  );
  const devices = [...devicesThatApptainerOmits, ...pod.devices].flatMap(devicesAt).map((path) => builtIn(path, path));
  const ours = [...etc, ...devices, builtIn(pod.sharedMemory, "/dev/shm"), message];
  const depth = ({ target }: Mount): number => target.split("/").length;
  return [...volumes, ...ours.filter(({ target }) => !volumes.some((volume) => volume.target === target))].sort(
    (a, b) => depth(a) - depth(b),
  );
}

/** Holds the termination log open, since its folder may be away when the container ends. `take` closes it. */
export function holdTerminationLog(runFolder: string): { take(): string } {
  const fd = openSync(join(runFolder, "termination-log"), "r");
  return {
    take(): string {
      const message = readTail(`/proc/self/fd/${fd}`, maxMessageBytes);
      // On a stale mount this fails, and closes it all the same.
      close(fd, () => {});
      return message;
    },
  };
}
