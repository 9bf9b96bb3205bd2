// What the Dockerfile's image has for the gateway, without a builder: the built command, Node.js and Debian's programs.

import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { debianProgram } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { requireProgram } from "../../src/host/programs.ts";
import { farletCommand } from "./farlet.ts";
import { withLibraries, type Registry } from "./images.ts";
import { findNft } from "./kubelet-parts.ts";

export async function pushGatewayImage(registry: Registry) {
  const [nft, wireguard] = await Promise.all([
    findNft(),
    debianProgram(cacheDir(process.env), "wireguard-go", "wireguard-go"),
  ]);
  const cli = dirname(farletCommand);
  // The gateway needs none of the libraries that the command's bundles leave out.
  const bundles = readdirSync(cli).filter((name) => name === "main.js" || name.endsWith(".cjs"));
  const files = {
    ...withLibraries("/usr/bin/node", process.execPath),
    ...withLibraries("/usr/bin/wireguard-go", wireguard),
    ...withLibraries("/usr/sbin/ip", requireProgram("ip", "install iproute2")),
    ...withLibraries("/usr/sbin/nft", nft.program, nft.libraries.split(":")[0]),
    ...Object.fromEntries(
      bundles.map((name) => [`/opt/farlet/dist/cli/${name}`, readFileSync(join(cli, name), "utf8")]),
    ),
    "/opt/farlet/package.json": readFileSync(join(cli, "../../package.json"), "utf8"),
  };
  const config = { Entrypoint: ["node", "/opt/farlet/dist/cli/main.js"], Cmd: undefined, User: "1000" };
  const Env = ["PATH=/usr/sbin:/usr/bin:/bin"];
  return (await registry.push("farlet:1", { files, config: { ...config, Env } })).reference;
}
