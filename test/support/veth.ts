// Root only: a link from this machine to a network namespace, which goes with that namespace.

import { execFileSync } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import { vi } from "vitest";

const run = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: "utf8", timeout: 30_000 });

/** Three bytes of a private range to which this machine has no route but its default. */
function unusedNetwork() {
  for (let attempt = 0; attempt < 100; attempt++) {
    const network = `10.${randomInt(128, 256)}.${randomInt(256)}`;
    const routes = ["match", "root"].map((how) =>
      run("ip", "-4", "route", "show", "table", "all", how, `${network}.0/29`),
    );
    if (!/^(?!default )./m.test(routes.join(""))) return network;
  }
  throw new Error("found no unused network in 10.128.0.0/9");
}

/** Chooses the addresses: `nearAddress` for our end, and `address` for `eth0` in the namespace. */
export function planLink() {
  const network = unusedNetwork();
  const [nearAddress, address] = [`${network}.1`, `${network}.2`];
  const link = `farlet${randomBytes(4).toString("hex")}`;
  return {
    network,
    nearAddress,
    address,
    link,
    /** To the namespace of that process. */
    connect(this: void, pid: number) {
      run("ip", "link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", String(pid));
      run("ip", "address", "add", `${nearAddress}/29`, "dev", link);
      run("ip", "link", "set", link, "up");
      run("nsenter", `--target=${pid}`, "--net", "ip", "address", "add", `${address}/29`, "dev", "eth0");
      run("nsenter", `--target=${pid}`, "--net", "ip", "link", "set", "eth0", "up");
    },
    /** The kernel takes a network namespace down in the background. */
    gone: () => vi.waitUntil(() => !existsSync(`/sys/class/net/${link}`), { timeout: 60_000 }),
  };
}
