// Root only: a Slurm host with its own network, host name, processes and /dev/shm, and this machine's files.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { SlurmOptions } from "../../src/testing.ts";
import { missingProgram, missingRoot } from "./interop.ts";
import { ownSlurm } from "./slurm.ts";
import { planLink } from "./veth.ts";

/** For `needs`. */
export function missingForFarHost() {
  return missingRoot() ?? missingProgram("ip") ?? missingProgram("unshare") ?? missingProgram("nsenter");
}

/** Takes the host name $1, in fresh UTS and mount namespaces. Slurm listens on its address, in the network $2. */
const takeName = `
echo "$1" >/proc/sys/kernel/hostname
mount -n -t tmpfs tmpfs /dev/shm
printf '127.0.0.1 localhost\\n%s.1 near\\n%s.2 far\\n' "$2" "$2" >/dev/shm/hosts
mount -n --bind /dev/shm/hosts /etc/hosts`;

/** Process 1 of the far host. Its input ends however we die, and takes every process, mount and link with it. */
const init = `${takeName}
ip link set lo up
echo ready
cat >/dev/null`;

async function makeNamespaces() {
  const { network, nearAddress, address, link, connect, gone } = planLink();
  const fresh = ["--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"];
  const holder = spawn("unshare", [...fresh, "bash", "-ec", init, "farlet-far-host", "far", network], {
    stdio: ["pipe", "pipe", "inherit"],
    detached: true,
  });
  const ended = once(holder, "close");
  const enter = ["nsenter", `--target=${holder.pid}`, "--net", "--mount", "--uts", "--ipc"];
  const command = [...enter, `--pid=/proc/${holder.pid}/ns/pid_for_children`, "--"];
  const exec = (...args: string[]) =>
    execFileSync("nsenter", [...command.slice(1), ...args], { encoding: "utf8", timeout: 60_000 });
  async function remove() {
    holder.stdin.end();
    await ended;
    await gone();
  }
  try {
    const isUp = await Promise.race([once(createInterface(holder.stdout), "line"), ended.then(() => false)]);
    if (!isUp) throw new Error("could not make the far host's namespaces");
    connect(holder.pid!);
  } catch (error) {
    await remove();
    throw error;
  }
  return { network, address, nearAddress, link, command, exec, remove };
}

/**
 * A private Slurm whose partition `far` holds only the host `far`, while `main` and `short` hold `n1` on this machine.
 * The far host reaches nothing but `far.nearAddress`, our end of its link. `far.exec` runs a command on it.
 */
export async function slurmWithFarHost(options: Omit<SlurmOptions, "hosts" | "partitions" | "controller"> = {}) {
  const { network, command, remove, ...far } = await makeNamespaces();
  const asNear = ["unshare", "--uts", "--mount", "sh", "-ec", `${takeName}; shift 2; exec "$@"`, "sh"];
  try {
    const slurm = await ownSlurm({
      ...options,
      controller: { command: [...asNear, "near", network], hostname: "near", address: far.nearAddress },
      hosts: [{ name: "n1" }, { name: "far", place: { command, hostname: "far", address: far.address } }],
      partitions: [
        { name: "main", hosts: ["n1"] },
        { name: "short", hosts: ["n1"], settings: "MaxTime=5" },
        { name: "far", hosts: ["far"] },
      ],
    });
    return { ...slurm, far, stop: () => slurm.stop().finally(remove) };
  } catch (error) {
    await remove();
    throw error;
  }
}
