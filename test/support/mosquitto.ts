import { writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { debianPackage, programIn } from "../../src/dev/programs/debian.ts";
import { spawnGuarded, type GuardedProcess } from "../../src/host/guarded-process.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { temporaryDir } from "./cluster.ts";
import { freePort } from "./ports.ts";

/** Debian's Mosquitto on a free port of loopback. `settings` are lines of its configuration. */
export async function startMosquitto(settings = ["allow_anonymous true"]) {
  const folder = await debianPackage(cacheDir(process.env), "mosquitto", { withLibraries: true });
  const triplet = `${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`;
  const env = { LD_LIBRARY_PATH: ["usr/lib", "lib"].map((lib) => join(folder, lib, triplet)).join(":") };
  const port = await freePort();
  const file = join(temporaryDir(), "mosquitto.conf");
  writeFileSync(
    file,
    [`user ${userInfo().username}`, "set_tcp_nodelay true", `listener ${port} 127.0.0.1`, ...settings, ""].join("\n"),
  );
  let child: GuardedProcess;

  function start() {
    child = spawnGuarded(programIn(folder, "mosquitto")!, ["-c", file], { env, output: "pipe", cwd: dirname(file) });
    let log = "";
    child.stdout!.resume();
    return new Promise<void>((resolve, reject) => {
      child.stderr!.on("data", (chunk) => / running/.test((log = log.slice(-2000) + chunk)) && resolve());
      void child.ended.then(() => reject(new Error(`Mosquitto ended: ${log}`)));
    });
  }
  async function stop() {
    child.kill("SIGKILL");
    await child.ended;
  }
  await start();
  return { port, url: `mqtt://127.0.0.1:${port}`, start, stop };
}
