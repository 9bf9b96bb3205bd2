// Root only: a Slurm host with its own network, host name, processes and /dev/shm, and this machine's files.
import { execFileSync, spawn } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { vi } from "vitest";
import type { SlurmOptions } from "../../src/testing.ts";
import { missingProgram, missingRoot } from "./interop.ts";
import { ownSlurm } from "./slurm.ts";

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

const ip = (...args: string[]) => execFileSync("ip", args, { encoding: "utf8", timeout: 30_000 });

/** Three bytes of a private range to which this machine has no route but its default. */
function unusedNetwork() {
  for (let attempt = 0; attempt < 100; attempt++) {
    const network = `10.${randomInt(128, 256)}.${randomInt(256)}`;
    const routes = ["match", "root"].map((how) => ip("-4", "route", "show", "table", "all", how, `${network}.0/30`));
    if (!/^(?!default )./m.test(routes.join(""))) return network;
  }
  throw new Error("found no unused network in 10.128.0.0/9");
}

async function makeNamespaces() {
  const network = unusedNetwork();
  const [nearAddress, address] = [`${network}.1`, `${network}.2`];
  const link = `farlet${randomBytes(4).toString("hex")}`;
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
    // The kernel takes a network namespace down in the background.
    await vi.waitUntil(() => !existsSync(`/sys/class/net/${link}`), { timeout: 60_000 });
  }
  try {
    const isUp = await Promise.race([once(createInterface(holder.stdout), "line"), ended.then(() => false)]);
    if (!isUp) throw new Error("could not make the far host's namespaces");
    ip("link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", String(holder.pid));
    ip("address", "add", `${nearAddress}/30`, "dev", link);
    ip("link", "set", link, "up");
    exec("ip", "address", "add", `${address}/30`, "dev", "eth0");
    exec("ip", "link", "set", "eth0", "up");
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
