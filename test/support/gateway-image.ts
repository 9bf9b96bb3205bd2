// What the Dockerfile's image has for the gateway, without a builder: the built command, Node.js and Debian's programs.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { debianProgram } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { requireProgram } from "../../src/host/programs.ts";
import { farletCommand } from "./farlet.ts";
import { withLibraries, type Registry } from "./images.ts";
import { findNft } from "./kubelet-parts.ts";

export async function pushGatewayImage(registry: Registry) {
  const [nft, wireguard, { output }] = await Promise.all([
    findNft(),
    debianProgram(cacheDir(process.env), "wireguard-go", "wireguard-go"),
    build({ input: farletCommand, platform: "node", write: false, logLevel: "silent" }),
  ]);
  const files = {
    ...withLibraries("/usr/bin/node", process.execPath),
    ...withLibraries("/usr/bin/wireguard-go", wireguard),
    ...withLibraries("/usr/sbin/ip", requireProgram("ip", "install iproute2")),
    ...withLibraries("/usr/sbin/nft", nft.program, nft.libraries.split(":")[0]),
    ...Object.fromEntries(
      output.flatMap((part) => ("code" in part ? [[`/opt/farlet/${part.fileName}`, part.code]] : [])),
    ),
    "/opt/farlet/package.json": readFileSync(fileURLToPath(new URL("../../package.json", import.meta.url)), "utf8"),
  };
  const config = { Entrypoint: ["node", "/opt/farlet/main.js"], Cmd: undefined, User: "1000" };
  const Env = ["PATH=/usr/sbin:/usr/bin:/bin"];
  return (await registry.push("farlet:1", { files, config: { ...config, Env } })).reference;
}
