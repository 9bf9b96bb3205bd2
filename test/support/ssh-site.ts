// Root only: a Slurm site as most are. Its user `me` has an SSH login that forwards nothing and prints banners, sees none
// of farlet's files and no Node.js, and cannot exchange a packet with this machine.

import { execFileSync, spawn } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { inject, vi } from "vitest";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { packPrograms } from "../../src/dev/programs/pack.ts";
import { findSlurm } from "../../src/dev/slurm/programs.ts";
import { dial } from "../../src/host/dial.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { kitSoftware } from "../../src/site/ssh/kit.ts";
import type { SlurmOptions } from "../../src/testing.ts";
import { temporaryDir } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { makeHosts, slurmOn, type Host } from "./far-host.ts";
import { lend } from "./nobody.ts";
import { useSlurmNode } from "./slurm-node.ts";
import { tcpRelay } from "./tcp-relay.ts";

export const siteUid = 3001;
/** Only the site's hosts have it. */
export const siteHome = "/mnt/me";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
const search = { env: process.env, progress: () => {} };

export function makeKey(path: string) {
  execFileSync("sh", ["-ec", `rm -f "$0" "$0.pub"; ssh-keygen -q -t ed25519 -N '' -f "$0"`, path]);
  return readFileSync(`${path}.pub`, "utf8");
}

/** $0 is the site's file system, $1 our address, $2 Node.js and $3 the checkout. */
const settle = `mount -n --bind "$0" /mnt; mount -n -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd
for file in passwd group; do mount -n --bind /mnt/$file /etc/$file; done
mount -n --bind /dev/null "$2"; mount -n -t tmpfs tmpfs "$3"
ip rule add to "$1" uidrange ${siteUid}-${siteUid} prohibit`;

async function startSshd(host: Host) {
  const root = await debianPackage(cacheDir(process.env), "sshd", {
    packages: ["openssh-server"],
    withLibraries: true,
  });
  const libraries = join(root, "usr/lib", `${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`);
  const sshd = [
    "env",
    `LD_LIBRARY_PATH=${libraries}`,
    `${root}/usr/sbin/sshd`,
    "-D",
    "-f",
    "/mnt/sshd_config",
    "-E",
    "/mnt/sshd.log",
  ];
  // It ends with its host.
  spawn(host.command[0], [...host.command.slice(1), ...sshd], { stdio: "ignore" }).unref();
  const signal = new AbortController().signal;
  await eventually(async () => (await dial({ host: host.address, port: 22, signal })).destroy().destroyed).toBe(true);
}

/** Writes the client's files to `near`. Its configuration `ssh_config` calls the site `site`. */
export async function startSshSite(near: string, options: SlurmOptions = {}) {
  await Promise.all([packPrograms(kitSoftware, search), findSlurm(undefined, search)]);
  const files = mkdtempSync(join(inject("temporaryRoot"), "site"));
  chmodSync(files, 0o755);
  mkdirSync(join(files, "me"), 0o700);
  const hostKey = makeKey(join(files, "host_key"));
  const written = {
    passwd: `root:x:0:0::/root:/bin/sh\nsshd:x:105:65534::/run/sshd:/bin/false\nme:*:${siteUid}:${siteUid}::${siteHome}:/bin/bash\n`,
    group: `root:x:0:\nme:x:${siteUid}:\n`,
    banner: "Permission denied to all who are not staff.\n",
    authorized_keys: makeKey(join(near, "key")),
    sshd_config: `HostKey /mnt/host_key\nAuthorizedKeysFile /mnt/authorized_keys\nBanner /mnt/banner\nPidFile none
      DisableForwarding yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nMaxSessions 2\n`,
    "me/.bashrc": "echo 'Welcome! [1, 2]'; echo 'Your quota is nearly used up.' >&2\n",
  };
  for (const [name, content] of Object.entries(written)) writeFileSync(join(files, name), content);
  const slurmFolder = `debian/slurm-${process.arch}`;
  lend(join(cacheDir(process.env), slurmFolder), join(files, "software", slurmFolder));

  const { hosts, nearAddress, remove } = await makeHosts("farther", "login", "login2");
  const { login, login2, ...compute } = hosts;
  const relay = await tcpRelay({ host: login.address, port: 22 });
  const stopAll = () => (relay.stop(), remove());
  try {
    chmodSync(inject("temporaryRoot"), 0o711);
    for (const host of Object.values(hosts))
      host.exec("sh", "-ec", settle, files, nearAddress, realpathSync(process.execPath), checkout);
    await Promise.all([login, login2].map(startSshd));
    const own = process.env.FARLET_CACHE_DIR;
    vi.stubEnv("FARLET_CACHE_DIR", join(files, "software"));
    const controller = { command: login.command, hostname: "login", address: login.address };
    const slurm = await slurmOn(compute, { ...options, controller }).finally(() => vi.stubEnv("FARLET_CACHE_DIR", own));
    writeFileSync(join(files, "me/.bash_profile"), `printf 'No newline follows this'\nPATH=${slurm.binDir}:$PATH\n`);
    execFileSync("chown", ["-R", `${siteUid}:${siteUid}`, join(files, "me")]);

    writeFileSync(join(near, "known_hosts"), `site ${hostKey}`);
    const client = `HostName 127.0.0.1\nPort ${relay.port}\nUser me\nHostKeyAlias site\nIdentitiesOnly yes\nIdentityAgent none
      IdentityFile ${near}/key\nUserKnownHostsFile ${near}/known_hosts\n`;
    writeFileSync(join(near, "ssh_config"), `Host site\n${client}`);
    /** As a site's reaper does. */
    const killAllOn = (host: Host) =>
      void host.exec("setpriv", `--reuid=${siteUid}`, "sh", "-c", "kill -KILL -1 2>/dev/null || true");
    return { ...slurm, ...hosts, files, relay, killAllOn, stop: () => slurm.stop().finally(stopAll) };
  } catch (error) {
    await stopAll();
    throw error;
  }
}

/** That site with a farlet on it, whose entry has no more keys than a user's would. */
export function useSshSite(provider: object = {}, config: (entry: string) => object = () => ({})) {
  const near = temporaryDir();
  const ssh = { ssh: "site", sshConfig: join(near, "ssh_config"), workDir: `${siteHome}/it's $ work` };
  const own = {};
  const node = useSlurmNode({
    startSlurm: (options) => startSshSite(near, options),
    provider: { binDir: undefined, apptainer: undefined, scratchDir: undefined, ...ssh, ...provider },
    config: own,
  });
  Object.assign(own, config(node.prefix));
  return Object.assign(node as typeof node & { slurm: Awaited<ReturnType<typeof startSshSite>> }, { near });
}
