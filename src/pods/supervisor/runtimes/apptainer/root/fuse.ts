import { accessSync, constants } from "node:fs";
import { ignoringErrors } from "../../../../../data/errors.ts";
import type { Squashfs } from "../../../../../host/squashfs.ts";
import { Launcher } from "../../../launcher/launcher.ts";
import { AT_FDCWD, CLONE_NEWNS, O_CLOEXEC, O_RDWR, SIG_BLOCK } from "../../../launcher/linux.ts";
import { runCommand } from "../../../launcher/run-command.ts";
import { unshareUser } from "../../../launcher/user-namespace.ts";
import type { PodNamespaces } from "../pod-namespaces.ts";

const [FSCONFIG_SET_STRING, FSCONFIG_CMD_CREATE, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY] = [1, 6, 1, 1];
const MOVE_MOUNT_F_SYMLINKS = 1;
const STATX_BTIME = 0x800;
const serverFd = 30;
const answerMs = 5000;

export interface FuseMount {
  /** The program's path. */
  squashfuse: string;
  pod: PodNamespaces;
  /** A private one that allows programs to run. */
  folder: string;
}

/** Asking spares a process that could only fail. */
export function hasFuse(): boolean {
  return ignoringErrors(() => (accessSync("/dev/fuse", constants.R_OK | constants.W_OK), true)) ?? false;
}

/** Mounts a layer at `point` among the launcher's mounts, without unpacking it. Its server ends with that mount. */
export async function mountLayer(launcher: Launcher, layer: Squashfs, point: string, how: FuseMount): Promise<void> {
  const { squashfuse, pod, folder } = how;
  const server = await Launcher.start(folder);
  try {
    await pod.admit(server);
    // squashfuse can give all files to one owner, but not to 0. So with one identity it works where that is 1.
    const id = pod.ids ? 0 : 1;
    if (pod.ids) await server.call("unshare", CLONE_NEWNS);
    else await unshareUser(server, { uid: id, gid: id }, { uid: 0, gid: 0 }, CLONE_NEWNS);
    const device = await server.call("openat", AT_FDCWD, "/dev/fuse", O_RDWR | O_CLOEXEC);
    const context = await server.call("fsopen", "fuse", FSMOUNT_CLOEXEC);
    for (const [key, value] of Object.entries({ fd: device, rootmode: "40000", user_id: id, group_id: id }))
      await server.call("fsconfig", context, FSCONFIG_SET_STRING, key, `${value}`);
    await server.call("fsconfig", context, FSCONFIG_CMD_CREATE);
    const mount = await server.call("fsmount", context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    await launcher.call(
      "move_mount",
      AT_FDCWD,
      `/proc/${server.pid}/fd/${mount}`,
      AT_FDCWD,
      point,
      MOVE_MOUNT_F_SYMLINKS,
    );
    // A scheduler's signals must not take the files from a container that is still stopping.
    await server.call("rt_sigprocmask", SIG_BLOCK, [-1], 0, 8);
    const options = `offset=${layer.offset ?? 0},uid=${id},gid=${id}`;
    const argv = [squashfuse, "-f", "-o", options, layer.file, `/dev/fd/${serverFd}`];
    const confine = (): Promise<void> => server.call("dup3", device, serverFd).then(() => {});
    const command = { argv, env: new Map<string, string>(), cwd: "/", stdin: false, tty: false, confine };
    const child = await runCommand(server, { folder, root: "" }, command);
    for (const stream of [child.stdout, child.stderr]) stream?.resume();
    // This waits for the server's first answer, and fails if that has ended.
    await launcher.call("close", await launcher.call("openat", AT_FDCWD, point, O_CLOEXEC));
    // Some builds of libfuse never answer this, and would hang every `ls`.
    const timer = setTimeout(() => child.kill(), answerMs);
    await launcher
      .call("statx", AT_FDCWD, point, 0, STATX_BTIME, new Uint8Array(256))
      .finally(() => clearTimeout(timer));
  } finally {
    server.close();
  }
}
