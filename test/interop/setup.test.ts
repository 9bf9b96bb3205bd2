// A newcomer's whole job, as `nobody`, with an empty cache and no conda.

import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { findHelper } from "../../src/host/helpers/find.ts";
import { helpers } from "../../src/host/helpers/pins.ts";
import { requireProgram } from "../../src/host/programs.ts";
import { stopSupervisors } from "../../src/pods/client/shutdown.ts";
import { cluster, uniqueName } from "../support/cluster.ts";
import { startRegistry } from "../support/images.ts";
import { missingProgram, missingRoot, needs } from "../support/interop.ts";
import { asNobody, lend, nobody, withTun } from "../support/nobody.ts";
import { shell, workspace } from "../support/pods.ts";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
const ofGlibc = /\/(ld-linux[\w-]*|lib(c|m|dl|rt|pthread|resolv|util))\.so/;
/** Red Hat Enterprise Linux 8 has glibc 2.28. */
const newestGlibc = 28;

/** It takes nothing of the host but an old glibc. */
function expectPortable(program: string, cache: string) {
  const outputOf = (...argv: string[]) =>
    execFileSync("sh", ["-c", '"$@" || true', "sh", ...argv], { maxBuffer: 2 ** 26 }).toString();
  const linked = outputOf("ldd", program);
  expect(linked).not.toContain("not found");
  const libraries = (linked.match(/\/\S+/g) ?? []).filter((path) => !ofGlibc.test(path));
  expect(libraries.filter((path) => !path.startsWith(cache))).toEqual([]);
  const versions = outputOf("readelf", "--version-info", program, ...libraries).matchAll(/GLIBC_2\.(\d+)/g);
  expect(Math.max(...[...versions].map(([, minor]) => Number(minor))), program).toBeLessThanOrEqual(newestGlibc);
}

test("setup, doctor, run and a pod", async (context) => {
  needs(context, missingRoot() ?? missingProgram("bzip2") ?? missingProgram("readelf"));
  const home = mkdtempSync(join(tmpdir(), "farlet-newcomer-"));
  const [cache, stateDir, file] = [join(home, ".cache/farlet"), join(home, "state"), join(home, "farlet.json")];
  context.onTestFinished(() => rmSync(home, { recursive: true, force: true }));
  chmodSync(home, 0o755);
  chownSync(home, nobody, nobody);
  for (const name of ["package.json", "dist", "node_modules/."]) lend(join(checkout, name), join(home, "farlet", name));
  lend(process.execPath, join(home, "bin/node"));
  symlinkSync(requireProgram("bzip2", ""), join(home, "bin/bzip2"));
  writeFileSync(join(home, "kubeconfig"), await cluster.kubectl(["config", "view", "--flatten"]));
  const node = uniqueName("new");
  const kubelet = { address: "127.0.0.1" };
  writeFileSync(
    file,
    JSON.stringify({ stateDir, kubeconfig: "kubeconfig", kubelet, providers: [{ type: "local", node }] }),
  );

  const { NODE_EXTRA_CA_CERTS, SSL_CERT_FILE, FARLET_CONDA_MIRROR, FARLET_DEBIAN_MIRROR } = process.env;
  const env = {
    PATH: join(home, "bin"),
    HOME: home,
    NODE_EXTRA_CA_CERTS,
    SSL_CERT_FILE,
    FARLET_CONDA_MIRROR,
    FARLET_DEBIAN_MIRROR,
  };
  const variables = Object.entries(env).flatMap(([name, value]) => (value ? `${name}=${value}` : []));
  const [program, ...asNewcomer] = [...withTun, "setpriv", ...asNobody, "env", "-i", ...variables];
  const argv = (command: string) => [...asNewcomer, "node", join(home, "farlet/dist/cli/main.js"), command, "-c", file];
  const farlet = (command: string) =>
    new Promise<string>((resolve) =>
      execFile(program, argv(command), { cwd: home }, (error, stdout, stderr) =>
        resolve(`${stdout}${stderr}exit ${error?.code ?? 0}`),
      ),
    );

  expect(await farlet("doctor")).toMatch(/^failed .*: Apptainer .*run "farlet setup"$/m);
  expect(await farlet("setup")).toMatch(/^Installing apptainer .*The programs are ready.*exit 0$/s);
  // network-tools.test.ts covers Debian's, which bring their own glibc.
  const ofConda = helpers.filter((software) => !software.fromDebian).flatMap((software) => software.programs);
  const programs = ofConda.map((program) => findHelper(program, env));
  for (const program of [...programs, join(programs[0], "../../libexec/apptainer/bin/starter")])
    expectPortable(program, cache);

  // From here on, nothing may need to write to the cache.
  execFileSync("chmod", ["-R", "a-w", cache]);
  expect(await farlet("setup")).toMatch(/^apptainer .*\nnft +\/.*The programs are ready.*exit 0$/s);
  expect(await farlet("doctor")).toMatch(/container +one started.*pod network +this host lets.*No check failed/s);

  const child = spawn(program, argv("run"), { cwd: home, stdio: ["ignore", "ignore", "inherit"] });
  const ended = once(child, "close");
  const [registry, pods] = await Promise.all([startRegistry(), workspace(cluster, node)]);
  context.onTestFinished(async () => {
    child.kill();
    await ended;
    await stopSupervisors(stateDir);
    await registry.stop();
    pods.close();
  });
  const { reference: image } = await registry.push("busybox:1");
  await pods.apply("p", { restartPolicy: "Never", containers: [shell("echo ran", { image })] });
  await pods.phase("p", "Succeeded");
  expect(await pods.logs("p")).toBe("ran\n");
  await pods.kubectl(["delete", "pod", "p"]);
});
