// Root only: a router between the nodes of two clusters. The first cluster is behind its NAT, so it can only call out.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { dirname } from "node:path";
import type { KubeletCluster } from "./kubelet-cluster.ts";
import { findNft } from "./kubelet-parts.ts";

/** A web server on port 80, whose /cgi-bin/who gives the caller's address. */
export const tellsCaller = `mkdir -p /tmp/cgi-bin; printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' >/tmp/cgi-bin/who
chmod +x /tmp/cgi-bin/who; exec httpd -f -p 0.0.0.0:80 -h /tmp`;

/** Runs commands, `nft` among them, on the network of a process. */
export async function networkOf(pid: number) {
  const nft = await findNft();
  const env = { PATH: `${dirname(nft.program)}:${process.env.PATH}`, LD_LIBRARY_PATH: nft.libraries };
  return (...command: string[]) =>
    execFileSync("nsenter", [`--target=${pid}`, "--net", ...command], { env, encoding: "utf8" });
}

export async function joinThroughNat(hidden: KubeletCluster, open: KubeletCluster) {
  const holder = spawn("unshare", ["--net", "sh", "-c", "echo; exec cat"], { stdio: ["pipe", "pipe", "inherit"] });
  const closed = once(holder, "close");
  await once(holder.stdout, "data");
  const run = await networkOf(holder.pid!);
  const ip = (words: string) => run("ip", ...words.split(" "));
  const publicAddress = "198.51.100.1";
  run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward");
  for (const [side, { kubelets }] of Object.entries({ hidden, open })) {
    for (const [index, node] of kubelets.entries()) {
      const link = `${side}${index}`;
      ip(`link add ${link} up type veth peer name wan netns ${node.holder}`);
      ip(`address add ${publicAddress}/32 dev ${link}`);
      ip(`route add ${node.address} dev ${link}`);
      await node.ip("link set wan up");
      await node.ip(`route add ${publicAddress} dev wan src ${node.address}`);
      for (const { address } of side === "hidden" ? open.kubelets : [])
        await node.ip(`route add ${address} via ${publicAddress} dev wan src ${node.address}`);
    }
  }
  const nat = `type nat hook postrouting priority srcnat; oifname "open*" masquerade random;`;
  run("nft", `table ip nat { chain out { ${nat} }; }`);
  return {
    cut: () => run("nft", "table ip cut { chain passing { type filter hook forward priority 0; policy drop; }; }"),
    mend: () => run("nft", "delete table ip cut"),
    async stop() {
      holder.stdin.end();
      await closed;
    },
  };
}
