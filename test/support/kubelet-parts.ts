// The programs of a real node. Debian's are unpacked into the cache: installing containerd would start a service.

import { existsSync } from "node:fs";
import { machine } from "node:os";
import { dirname, join } from "node:path";
import { debianPackage, debianProgram } from "../../src/dev/programs/debian.ts";
import { findPrograms } from "../../src/dev/programs/find.ts";
import { kubernetesServer } from "../../src/dev/programs/pins.ts";
import { coredns } from "../../src/host/helpers/pins.ts";
import { cacheDir } from "../../src/host/program-cache.ts";

/** `env` is the environment of kubelet-namespaces.sh. */
export async function findParts(withServices: boolean) {
  const cache = cacheDir(process.env);
  const [kubelet, containerd, runc, cni, services] = await Promise.all([
    besideApiServer("kubelet"),
    debianProgram(cache, "containerd", "containerd"),
    debianProgram(cache, "runc", "runc"),
    debianPackage(cache, "containernetworking-plugins"),
    withServices ? findServiceParts() : undefined,
  ]);
  const folders = [containerd, runc, kubelet, ...(services?.programs ?? [])].map((program) => dirname(program));
  const env = { PATH: [...folders, process.env.PATH].join(":"), NFT_LIBRARIES: services?.libraries };
  return { env, cniPlugins: join(cni, "usr/lib/cni"), iptables: services?.iptables };
}

async function findServiceParts() {
  const [proxy, dns, nft, iptables] = await Promise.all([
    besideApiServer("kube-proxy"),
    findPrograms([coredns]),
    findNft(),
    findIptables(),
  ]);
  return { programs: [proxy, dns.coredns, nft.program], libraries: nft.libraries, iptables };
}

const librariesIn = (folder: string) => ["usr/lib", "lib"].map((lib) => join(folder, lib, `${machine()}-linux-gnu`));

/** The text of a script that runs iptables, with which the CNI plugin `portmap` makes host ports. */
async function findIptables() {
  const folder = await debianPackage(cacheDir(process.env), "iptables", { withLibraries: true });
  const libraries = librariesIn(folder);
  const env = `LD_LIBRARY_PATH='${libraries.join(":")}' XTABLES_LIBDIR='${libraries[0]}/xtables'`;
  return `#!/bin/sh\n${env} exec '${folder}/usr/sbin/iptables-nft' "$@"\n`;
}

/** `libraries` is the LD_LIBRARY_PATH that the program needs. */
export async function findNft() {
  const folder = await debianPackage(cacheDir(process.env), "nftables", { withLibraries: true });
  return { program: join(folder, "usr/sbin/nft"), libraries: librariesIn(folder).join(":") };
}

/** conda-forge's kubernetes-server brings a node's programs too. */
async function besideApiServer(name: string) {
  const program = join(dirname((await findPrograms([kubernetesServer]))["kube-apiserver"]), name);
  if (!existsSync(program)) throw new Error(`there is no ${program}: put one of the API server's version there`);
  return program;
}
