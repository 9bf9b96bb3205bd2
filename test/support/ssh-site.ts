// Root only: sites as most are. The users `me` and `her` have an SSH login that forwards nothing and prints banners, see
// none of farlet's files and no Node.js, and cannot exchange a packet with this machine.

import { execFileSync, spawn } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, readlinkSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, inject, vi } from "vitest";
import { ignoringErrors } from "../../src/data/errors.ts";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { packPrograms } from "../../src/dev/programs/pack.ts";
import { findSlurm } from "../../src/dev/slurm/programs.ts";
import { dial } from "../../src/host/dial.ts";
import { processIds, signalProcess } from "../../src/host/process-identity.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { kitSoftware } from "../../src/site/ssh/kit.ts";
import type { SlurmOptions } from "../../src/testing.ts";
import { temporaryDir } from "./cluster.ts";
import { useContainerNode } from "./container-fixture.ts";
import { eventually } from "./eventually.ts";
import { makeHosts, slurmOn, type Host } from "./far-host.ts";
import { lend } from "./nobody.ts";
import { useSlurmNode } from "./slurm-node.ts";
import { tcpRelay } from "./tcp-relay.ts";

export const siteUsers = { me: 3001, her: 3002 };
/** Only the site's hosts have it. */
export const siteHome = "/mnt/me";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
const search = { env: process.env, progress: () => {} };

export function makeKey(path: string) {
  execFileSync("sh", ["-ec", `rm -f "$0" "$0.pub"; ssh-keygen -q -t ed25519 -N '' -f "$0"`, path]);
  return readFileSync(`${path}.pub`, "utf8");
}

/** The keys of an entry that reaches the site whose client's files are in `near`. */
export const sshKeysFor = (near: string, user = "me") => ({ ssh: `${user}@site`, sshConfig: join(near, "ssh_config") });

/** $0 is the site's file system, $1 our address, $2 Node.js and $3 the checkout. */
const settle = `mount -n --bind "$0" /mnt; mount -n -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd
for file in passwd group; do mount -n --bind /mnt/$file /etc/$file; done
mount -n --bind /dev/null "$2"; mount -n -t tmpfs tmpfs "$3"
ip rule add to "$1" uidrange ${siteUsers.me}-${siteUsers.her} prohibit`;

function makeFiles(near: string) {
  const files = mkdtempSync(join(inject("temporaryRoot"), "site"));
  chmodSync(inject("temporaryRoot"), 0o711);
  chmodSync(files, 0o755);
  const eachUser = (line: (name: string, id: number) => string) =>
    Object.entries(siteUsers)
      .map(([name, id]) => `${line(name, id)}\n`)
      .join("");
  const written = {
    passwd: `root:x:0:0::/root:/bin/sh\nsshd:x:105:65534::/run/sshd:/bin/false\n${eachUser((name, id) => `${name}:*:${id}:${id}::/mnt/${name}:/bin/bash`)}`,
    group: `root:x:0:\n${eachUser((name, id) => `${name}:x:${id}:`)}`,
    banner: "Permission denied to all who are not staff.\n",
    authorized_keys: makeKey(join(near, "key")),
    sshd_config: `HostKey /mnt/host_key\nAuthorizedKeysFile /mnt/authorized_keys\nBanner /mnt/banner\nPidFile none
      DisableForwarding yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nMaxSessions 2\n`,
  };
  for (const [name, content] of Object.entries(written)) writeFileSync(join(files, name), content);
  for (const [name, id] of Object.entries(siteUsers)) {
    // Open to all, so that only farlet's own care keeps other users out.
    mkdirSync(join(files, name), 0o755);
    writeFileSync(join(files, name, ".bashrc"), "echo 'Welcome! [1, 2]'; echo 'Your quota is nearly used up.' >&2\n");
    writeFileSync(join(files, name, ".bash_profile"), "printf 'No newline follows this'\n. /mnt/profile\n");
    execFileSync("chown", ["-R", `${id}:${id}`, join(files, name)]);
  }
  writeFileSync(join(files, "profile"), "");
  writeFileSync(join(near, "known_hosts"), `site ${makeKey(join(files, "host_key"))}`);
  return files;
}

async function startSshd(host: Host) {
  const root = await debianPackage(cacheDir(process.env), "sshd", {
    packages: ["openssh-server"],
    withLibraries: true,
  });
  const libraries = join(root, "usr/lib", `${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`);
  const sshd = [`${root}/usr/sbin/sshd`, ..."-D -f /mnt/sshd_config -E /mnt/sshd.log".split(" ")];
  const [program, ...args] = [...host.command, "env", `LD_LIBRARY_PATH=${libraries}`, ...sshd];
  // It ends with its host.
  spawn(program, args, { stdio: "ignore" }).unref();
  const signal = new AbortController().signal;
  await eventually(async () => (await dial({ host: host.address, port: 22, signal })).destroy().destroyed).toBe(true);
}

/** As a site's reaper does: kills the processes of `me` on a host of ours whose command line matches. */
export function killOn(host: Host, pattern = /^/) {
  const own = readlinkSync(`/proc/${host.pid}/ns/pid_for_children`);
  const isVictim = (pid: number) =>
    readlinkSync(`/proc/${pid}/ns/pid`) === own &&
    new RegExp(`^Uid:\\s+${siteUsers.me}\\s`, "m").test(readFileSync(`/proc/${pid}/status`, "utf8")) &&
    pattern.test(readFileSync(`/proc/${pid}/cmdline`, "utf8"));
  const victims = processIds().filter((pid) => ignoringErrors(() => isVictim(pid)));
  for (const pid of victims) signalProcess(pid, "SIGKILL");
  return victims.length;
}

/** The hosts of `makeHosts`, with sshd on `logins`. `near` gets the client's files, which call the first `site`. */
async function startHosts<Name extends string>(near: string, names: Name[], logins: (Name | "far")[]) {
  await packPrograms(kitSoftware, search);
  const files = makeFiles(near);
  const { hosts, nearAddress, remove } = await makeHosts(...names);
  const relay = await tcpRelay({ host: hosts[logins[0]].address, port: 22 });
  async function stop() {
    relay.stop();
    await remove();
  }
  try {
    for (const host of Object.values<Host>(hosts))
      host.exec("sh", "-ec", settle, files, nearAddress, realpathSync(process.execPath), checkout);
    for (const name of logins) await startSshd(hosts[name]);
  } catch (error) {
    await stop();
    throw error;
  }
  const client = `HostName 127.0.0.1\nPort ${relay.port}\nHostKeyAlias site\nIdentitiesOnly yes\nIdentityAgent none
    IdentityFile ${near}/key\nUserKnownHostsFile ${near}/known_hosts\n`;
  writeFileSync(join(near, "ssh_config"), `Host site\n${client}`);
  return { hosts, nearAddress, files, relay, stop };
}

/** A plain host. */
export async function startSshHost(near: string) {
  const { hosts, ...rest } = await startHosts(near, [], ["far"]);
  return { host: hosts.far, ...rest };
}

/** A Slurm with the login hosts `login` and `login2`, and the compute hosts `far` and `farther`. */
export async function startSshSite(near: string, options: SlurmOptions = {}) {
  await findSlurm(undefined, search);
  const { hosts, stop, ...rest } = await startHosts(near, ["farther", "login", "login2"], ["login", "login2"]);
  try {
    const [software, slurmFolder] = [join(rest.files, "software"), `debian/slurm-${process.arch}`];
    const own = process.env.FARLET_CACHE_DIR;
    lend(join(cacheDir(process.env), slurmFolder), join(software, slurmFolder));
    vi.stubEnv("FARLET_CACHE_DIR", software);
    const { login, far, farther } = hosts;
    const controller = { command: login.command, hostname: "login", address: login.address };
    const slurm = await slurmOn({ far, farther }, { ...options, controller }).finally(() =>
      vi.stubEnv("FARLET_CACHE_DIR", own),
    );
    writeFileSync(join(rest.files, "profile"), `PATH=${slurm.binDir}:$PATH\n`);
    return { ...slurm, ...hosts, ...rest, stop: () => slurm.stop().finally(stop) };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** That Slurm with a farlet on it, whose entry has no more keys than a user's would. */
export function useSshSite(
  provider: object = {},
  { near = temporaryDir(), ...settings }: Parameters<typeof useSlurmNode>[0] & { near?: string } = {},
) {
  const own = { ...sshKeysFor(near), workDir: `${siteHome}/it's $ work` };
  const node = useSlurmNode({
    ...settings,
    startSlurm: (options) => startSshSite(near, options),
    provider: { binDir: undefined, apptainer: undefined, scratchDir: undefined, ...own, ...provider },
  });
  return Object.assign(node as typeof node & { slurm: Awaited<ReturnType<typeof startSshSite>> }, { near });
}

/** That plain host as a `local` node. */
export function useSshHost(provider: object = {}) {
  const near = temporaryDir();
  const more = { near, site: undefined as unknown as Awaited<ReturnType<typeof startSshHost>> };
  beforeAll(async () => void (node.site = await startSshHost(near)));
  afterAll(() => node.site?.stop());
  const node = Object.assign(useContainerNode({ apptainer: undefined, ...sshKeysFor(near), ...provider }), more);
  return node;
}
