// Root only: a Slurm host with its own network, host name, processes and /dev/shm, and this machine's files.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { SlurmOptions } from "../../src/testing.ts";
import { missingProgram, missingRoot } from "./interop.ts";
import { openTun } from "./nobody.ts";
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
printf '127.0.0.1 localhost\\n%s.1 near\\n%s.2 far\\n%s.3 farther\\n%s.4 login\\n%s.5 login2\\n' "$2" "$2" "$2" "$2" "$2" >/dev/shm/hosts
mount -n --bind /dev/shm/hosts /etc/hosts`;

/** Process 1 of the far host. Its input ends however we die, and takes every process, mount and link with it. */
const init = `${takeName}
${openTun}
ip link set lo up
echo ready
cat >/dev/null`;

async function makeHost(name: string, network: string, connect: (pid: number) => void) {
  const fresh = ["--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"];
  const holder = spawn("unshare", [...fresh, "bash", "-ec", init, "farlet-far-host", name, network], {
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
  }
  try {
    const isUp = await Promise.race([once(createInterface(holder.stdout), "line"), ended.then(() => false)]);
    if (!isUp) throw new Error(`could not make the namespaces of the host ${name}`);
    connect(holder.pid!);
  } catch (error) {
    await remove();
    throw error;
  }
  return { pid: holder.pid!, command, exec, remove };
}

async function makeNamespaces() {
  const { network, nearAddress, address, link, connect, gone } = planLink();
  const { remove, ...host } = await makeHost("far", network, connect);
  return { network, address, nearAddress, link, ...host, remove: () => remove().then(gone) };
}

function nearPlace(network: string, address: string) {
  const asNear = ["unshare", "--uts", "--mount", "sh", "-ec", `${takeName}; shift 2; exec "$@"`, "sh"];
  return { command: [...asNear, "near", network], hostname: "near", address };
}

export type Host = Omit<Awaited<ReturnType<typeof makeHost>>, "remove"> & { address: string };

/** `far` and some more of `farther`, `login` and `login2`, in that order. They reach each other and `nearAddress` alone. */
export async function makeHosts<Name extends string>(...names: Name[]) {
  const far = await makeNamespaces();
  const { network, nearAddress } = far;
  const made = [far.remove];
  const remove = () => Promise.all(made.map((one) => one()));
  const inFar = (script: string, ...args: string[]) =>
    execFileSync("nsenter", [`--target=${far.pid}`, "--net", "sh", "-ec", script, ...args]);
  try {
    // The switch lies in the first host, and so goes with it.
    inFar(`ip link add switch type bridge; ip address flush dev eth0; ip address add ${far.address}/29 dev switch
      ip link set eth0 master switch up; ip link set switch up`);
    const hosts = { far } as Record<Name | "far", Host>;
    for (const [index, name] of names.entries()) {
      const address = `${network}.${3 + index}`;
      const plug = `ip link add ${name} type veth peer name eth0 netns "$0"; ip link set ${name} master switch up
        nsenter --target="$0" --net sh -ec 'ip address add ${address}/29 dev eth0; ip link set eth0 up'`;
      const host = await makeHost(name, network, (pid) => inFar(plug, `${pid}`));
      made.push(host.remove);
      hosts[name] = { address, ...host };
    }
    return { hosts, network, nearAddress, remove };
  } catch (error) {
    await remove();
    throw error;
  }
}

/** The partition `main` holds these hosts, each of which also has a partition of its name. Every account may submit. */
export async function slurmOn(computeHosts: Record<string, Host>, options: SlurmOptions) {
  // The first of the options' hosts gives them all their size.
  const hosts = Object.entries(computeHosts).map(([name, host]) => ({
    ...options.hosts?.[0],
    name,
    place: { command: host.command, hostname: name, address: host.address },
  }));
  const partitions = [
    ...(options.partitions ?? [{ name: "main" }]),
    ...hosts.map(({ name }) => ({ name, hosts: [name] })),
  ];
  const slurm = await ownSlurm({ ...options, hosts, partitions });
  execFileSync("sh", ["-ec", "chmod go+x . munge spool; chmod -R go+rX bin *.conf"], { cwd: slurm.dir });
  return slurm;
}

/** A private Slurm on the hosts `far` and `farther`, whose login host is this machine. */
export async function slurmWithTwoFarHosts(options: Omit<SlurmOptions, "controller"> = {}) {
  const { hosts, network, nearAddress, remove } = await makeHosts("farther");
  try {
    const slurm = await slurmOn(hosts, { ...options, controller: nearPlace(network, nearAddress) });
    return { ...slurm, ...hosts, stop: () => slurm.stop().finally(remove) };
  } catch (error) {
    await remove();
    throw error;
  }
}

/**
 * A private Slurm whose partition `far` holds only the host `far`, while `main` and `short` hold `n1` on this machine.
 * The far host reaches nothing but `far.nearAddress`, our end of its link. `far.exec` runs a command on it.
 */
export async function slurmWithFarHost(options: Omit<SlurmOptions, "hosts" | "partitions" | "controller"> = {}) {
  const { network, command, remove, ...far } = await makeNamespaces();
  try {
    const slurm = await ownSlurm({
      ...options,
      controller: nearPlace(network, far.nearAddress),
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
