// Root fetches all that is needed. Then `nobody` runs the tests of inside/, in namespaces that reach no network.

import { chownSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { spawnGuarded } from "../../src/host/guarded-process.ts";
import { missingProgram, missingRoot, needs } from "../support/interop.ts";
import { asNobody, envAt, makeHome, nobody, withTun } from "../support/nobody.ts";
import { networkTools } from "./network-tools.ts";
import { buildPrograms, isBuilt } from "./programs.ts";
import { chosenSetup } from "./setups.ts";

const setup = chosenSetup(process.env);
const address = "10.0.0.1";

/** The files that lie over those of /etc in the namespaces. */
function writeEtc(dir: string) {
  const ids = setup.subordinateIds ? "nobody:100000:65536\n" : "";
  const files = {
    subuid: ids,
    subgid: ids,
    // Slurm listens on the address of the host's name.
    hosts: "127.0.0.1 localhost node\n",
    // The host's name servers are out of reach, and its search domains would lengthen the pods' lookups.
    "resolv.conf": "nameserver 127.0.0.1\n",
  };
  mkdirSync(dir);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(dir, name), content);
}

test(`Kubernetes's tests of a node, on ${setup.name}`, async (context) => {
  needs(context, missingRoot());
  const programs = ["unshare", "setpriv", "ip", "curl", "getent"];
  if (setup.subordinateIds) programs.push("newuidmap", "newgidmap");
  for (const program of programs) needs(context, missingProgram(program));
  if (!isBuilt()) {
    needs(context, missingProgram("go"));
    console.log("Building Kubernetes's tests, which takes minutes");
    await buildPrograms(context.signal);
  }
  await networkTools();

  const logs = join(import.meta.dirname, "logs", setup.name);
  rmSync(logs, { recursive: true, force: true });
  const home = await makeHome(context);
  for (const dir of [logs, join(home, "logs"), join(home, "tmp")]) {
    mkdirSync(dir, { recursive: true });
    chownSync(dir, nobody, nobody);
  }
  writeEtc(join(home, "etc"));
  console.log(`The logs are in ${logs}`);

  const fresh = ["--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"];
  const init = [join(import.meta.dirname, "namespaces.sh"), home, logs, address];
  const variables = {
    ...envAt("/home"),
    ...Object.fromEntries(["SETUP", "FOCUS", "SKIP", "JOBS", "NO_COLOR"].map((key) => [key, process.env[key] ?? ""])),
    TMPDIR: "/home/tmp",
    LOGS: "/home/logs",
    ADDRESS: address,
  };
  const user = ["setpriv", ...asNobody, "env", "-i", ...Object.entries(variables).map((pair) => pair.join("="))];
  const config = "--config=test/node-conformance/inside/vitest.config.ts";
  const vitest = ["node", "node_modules/vitest/vitest.mjs", "run", "--no-cache", config];
  const child = spawnGuarded("unshare", [...fresh, ...init, ...withTun, ...user, ...vitest], {
    env: process.env,
    output: "pipe",
  });
  context.onTestFinished(async () => {
    child.kill("SIGKILL");
    await child.ended;
  });
  for (const stream of [child.stdout, child.stderr]) stream?.pipe(process.stdout, { end: false });
  expect((await child.ended).how, "the run above").toBe("exit code 0");
});
