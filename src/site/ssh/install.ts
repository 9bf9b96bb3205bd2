/** Brings the kit to a site that has only bash, GNU coreutils, find, tar and gzip, and starts the link's far end there. */

import { join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { shortHash } from "../../data/hash.ts";
import { shellQuote } from "../../host/shell-quote.ts";
import type { Logger } from "../../telemetry/log.ts";
import { nodeFlags } from "../spawn.ts";
import { type Kit, oldestGlibc, type Part } from "./kit.ts";
import { type RemoteShell, ShellEndedError } from "./shell.ts";

/** Takes what `uname -sm` and `getconf GNU_LIBC_VERSION` print. */
export function whyUnfit(system: string, libc: string, ownArch: string): string | undefined {
  const wanted = `Linux ${ownArch === "arm64" ? "aarch64" : "x86_64"}`;
  if (system !== wanted)
    return `the site is ${system}, and farlet's programs are for ${wanted}: run farlet on a host of the site's architecture`;
  const [, major = 0, minor = 0] = /^glibc (\d+)\.(\d+)/.exec(libc)?.map(Number) ?? [];
  if (major > oldestGlibc.major || (major === oldestGlibc.major && minor >= oldestGlibc.minor)) return undefined;
  const needed = `glibc ${oldestGlibc.major}.${oldestGlibc.minor} or later`;
  return `the site has ${major ? libc : "no glibc"}, and farlet's programs need ${needed}: run farlet on the login host itself`;
}

/** A purge of old files may have taken some of a part. */
function isWhole({ name, bytes, software }: Part): string {
  const count = software ? `find ${name} ! -type d | wc -l` : `stat -c %s ${name}`;
  return `[ "$({ ${count}; } 2>/dev/null)" = ${software?.files ?? bytes} ]`;
}

/** Each byte is written at its own place, so a transfer of an earlier connection that still runs does no harm. */
function receiving(part: Part, from: number): string {
  const { name, bytes, sha256, software } = part;
  const [partial, own] = [`${name}.partial`, `${name}.$$`];
  const unpack = `rm -rf ${name}.[0-9]*; mkdir ${own}; tar -xzmf ${partial} --no-same-owner -C ${own}`;
  return `head -c ${bytes - from} | { dd of=${partial} bs=64K seek=${from} oflag=seek_bytes conv=notrunc,fsync status=none || { cat >/dev/null; false; }; }
[ "$(stat -c %s ${partial})" -ge ${bytes} ]
[ "$(sha256sum <${partial})" = "${sha256}  -" ] || { rm ${partial}; echo "${name} arrived damaged"; false; }
${software ? `${unpack}; rm -rf ${name}; mv -T ${own} ${name}; rm ${partial}` : `mv ${partial} ${name}`}`;
}

export interface Installation {
  shell: RemoteShell;
  kit: Kit;
  workDir: string;
  log: Logger;
  /** The login has worked. */
  answered(this: void): void;
}

/** Resolves with the kit's folder, once the far end has greeted. */
export async function startFarEnd({ shell, kit, workDir: given, log, answered }: Installation): Promise<string> {
  const about = await shell.run('uname -sm; id -u; echo "$HOME"; getconf GNU_LIBC_VERSION 2>/dev/null || true');
  answered();
  const [system = "", uid = "", home = "", libc = ""] = about.split("\n");
  const unfit = whyUnfit(system, libc, process.arch);
  if (unfit) throw new Error(unfit);

  const workDir = given.replace(/^~(?=\/)/, () => home);
  const folder = join(workDir, `kit-${Number(uid)}`);
  const enter = `umask 077; cd ${shellQuote(folder)}`;
  // To the site's process it is a cache of programs.
  const view = `cache-${shortHash(kit.parts.flatMap(({ name, software }) => (software ? name : [])).join(), 16)}`;
  const links = kit.parts.flatMap(({ name, software }) => {
    const link = `${view}/programs/${software?.prefix}`;
    return software ? `[ -L ${link} ] || ln -sfT ../../${name} ${link}` : [];
  });
  const lacking = await shell
    .run(`mkdir -p ${shellQuote(workDir)}; mkdir -p -m 700 ${shellQuote(folder)}; ${enter}
[ -O . ] && [ -z "$(find . -maxdepth 0 -perm /022)" ] || { echo "$PWD must be yours, and closed to other users"; false; }
mkdir -p ${view}/programs
${links.join("\n")}
${kit.parts.map((part) => `${isWhole(part)} || echo ${part.name} "$(stat -c %s ${part.name}.partial 2>/dev/null)"`).join("\n")}`)
    .catch((error: unknown) => {
      throw error instanceof ShellEndedError
        ? error
        : new Error(`its workDir ${workDir} is of no use: ${messageOf(error)}`);
    });

  for (const [name, size = 0] of lacking.split("\n").map((line) => line.split(" "))) {
    const part = kit.parts.find((one) => one.name === name);
    if (!part) continue;
    const from = Math.min(Number(size), part.bytes);
    log.info({ part: name, from, bytes: part.bytes }, "bringing a program to the site");
    await shell.run(`${enter}\n${receiving(part, from)}`, part.read(from));
  }

  const [nodejs, link, site] = [`${kit.nodejs.name}/bin/node`, kit.link.name, kit.site.name].map((name) =>
    shellQuote(join(folder, name)),
  );
  const environment = `unset NODE_OPTIONS; export FARLET_CACHE_DIR=${shellQuote(join(folder, view))}`;
  await shell.send(`cd /; ${environment}; exec ${nodejs} ${nodeFlags.join(" ")} ${link} ${site} ${shell.mark}`);
  return folder;
}
