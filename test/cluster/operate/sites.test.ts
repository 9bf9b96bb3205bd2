// What setup, doctor and a node make of a site's own Apptainer, and of its rules.

import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findPrograms } from "../../../src/dev/programs/find.ts";
import { requireSuitableApptainer } from "../../../src/host/helpers/apptainer-conf.ts";
import { cacheDir } from "../../../src/host/program-cache.ts";
import { remedyForUserNamespaces } from "../../../src/site/trials/user-namespaces.ts";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { farletCommand, FarletProcess } from "../../support/farlet.ts";
import { apptainerPath } from "../../support/images.ts";

/** Apptainer finds its apptainer.conf by the path of its program. */
async function siteApptainer() {
  const [original, prefix] = [dirname(dirname(await apptainerPath())), temporaryDir()];
  for (const path of ["bin/apptainer", "libexec/apptainer", "etc/apptainer", "var/apptainer"])
    cpSync(join(original, path), join(prefix, path), { recursive: true });
  symlinkSync(join(original, "lib"), join(prefix, "lib"));
  const conf = join(prefix, "etc/apptainer/apptainer.conf");
  const defaults = readFileSync(conf, "utf8");
  const set = (key: string, value: string) =>
    writeFileSync(conf, `${defaults.replace(new RegExp(`^${key} =.*`, "m"), "")}${key} = ${value}\n`);
  return { apptainer: join(prefix, "bin/apptainer"), conf, set };
}

async function local(apptainer: string) {
  const node = uniqueName("site");
  const farlet = new FarletProcess(cluster, { providers: [{ type: "local", node, apptainer }] });
  onTestFinished(() => farlet.dispose());
  await farlet.grant();
  return { farlet, node };
}

function command(args: string[], env: NodeJS.ProcessEnv = {}, before: string[] = []) {
  const [program, ...rest] = [...before, process.execPath, farletCommand, ...args];
  return new Promise<{ code: unknown; output: string }>((resolve) =>
    execFile(program, rest, { env: { ...process.env, ...env } }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, output: stdout + stderr }),
    ),
  );
}

test("an apptainer.conf under which processes would outlive their pod is refused, until it is mended", async () => {
  const { apptainer, conf, set } = await siteApptainer();
  const { farlet, node } = await local(apptainer);
  set("allow pid ns", "no");
  const cause = `${conf} has "allow pid ns = no", so processes would outlive their pod`;
  for (const name of ["setup", "doctor"])
    expect(await command([name, "-c", farlet.file])).toEqual({ code: 1, output: expect.stringContaining(cause) });

  await farlet.start();
  const ready = () =>
    cluster.kubectl(["get", "node", node, "-o", 'jsonpath={.status.conditions[?(@.type=="Ready")].message}']);
  await eventually(ready).toContain(cause);
  set("allow pid ns", "yes");
  await eventually(ready).toContain("posting ready status");
});

test("the apptainer.conf behind a wrapper is found too", async () => {
  const { apptainer, conf, set } = await siteApptainer();
  const wrapper = join(temporaryDir(), "apptainer");
  writeFileSync(wrapper, `#!/bin/sh\nexec ${apptainer} "$@"\n`, { mode: 0o755 });
  set("mount dev", "minimal");
  await requireSuitableApptainer(wrapper);
  set("user bind control", "no");
  await expect(requireSuitableApptainer(wrapper)).rejects.toThrow(`${conf} has "user bind control = no"`);
});

test("doctor fails an Apptainer that answers, and starts no container", async () => {
  const { apptainer, set } = await siteApptainer();
  set("limit container paths", "/opt");
  const { output } = await command(["doctor", "-c", (await local(apptainer)).farlet.file]);
  expect(output).toMatch(/^failed .*: container +no container starts: FATAL: .*not in an allowed configured path/m);
});

test("a site with SingularityCE is served by farlet's own Apptainer, and told so if it names the other", async () => {
  const singularityCE = {
    name: "singularityce",
    version: "3.9.5",
    programs: ["singularity"],
    versionArgs: ["--version"],
    fits: () => true,
    needs: "any",
    cacheFirst: true,
  };
  const [{ singularity }] = await Promise.all([findPrograms([singularityCE]), apptainerPath()]);
  // Some sites give it the other name too.
  const bin = temporaryDir();
  for (const name of ["singularity", "apptainer"]) symlinkSync(singularity, join(bin, name));
  const doctor = async (apptainer: string) =>
    (await command(["doctor", "-c", (await local(apptainer)).farlet.file], { PATH: `${bin}:${process.env.PATH}` }))
      .output;
  expect(await doctor("apptainer")).toMatch(/^ok .*: container +one started/m);
  expect(await doctor("singularity")).toMatch(/^failed .*is Singularity, and not Apptainer: .*"farlet setup"/m);
});

test("a host without user namespaces is told which sysctl forbids them", async () => {
  const { farlet } = await local(await apptainerPath());
  const forbidding = ["unshare", "-Ur", "sh", "-ec", 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"', "sh"];
  const { output } = await command(["doctor", "-c", farlet.file], {}, forbidding);
  expect(output).toMatch(/^failed .*: user namespaces .*setuid Apptainer .*sysctl -w user.max_user_namespaces=/m);

  // Only Ubuntu's kernels have this one.
  const sysctls = temporaryDir();
  mkdirSync(join(sysctls, "kernel"));
  writeFileSync(join(sysctls, "kernel/apparmor_restrict_unprivileged_userns"), "1\n");
  expect(remedyForUserNamespaces(sysctls)).toContain("sysctl -w kernel.apparmor_restrict_unprivileged_userns=0");
});

test("setup installs nothing for a configuration without containers, and says why it cannot install", async () => {
  const dir = temporaryDir();
  const env = { PATH: dir, FARLET_CACHE_DIR: join(dir, "cache"), MAMBA_EXE: "", CONDA_EXE: "" };
  writeFileSync(join(dir, "farlet.yaml"), "providers: [{ type: simulated }, { type: local, runtime: process }]");
  expect(await command(["setup", "-c", join(dir, "farlet.yaml")], env)).toEqual({
    code: 0,
    output: "This configuration needs no helper programs.\n",
  });
  expect(await command(["setup"], env)).toEqual({
    code: 1,
    output: expect.stringContaining("farlet: cannot install apptainer\n  from conda-forge: none of micromamba"),
  });
});

test("setup warns when Slurm's jobs may not reach the cache", async () => {
  await apptainerPath();
  const file = join(temporaryDir(), "hpc.yaml");
  async function setup(workDir: string) {
    writeFileSync(file, JSON.stringify({ providers: [{ type: "slurm", workDir }] }));
    return command(["setup", "-c", file]);
  }
  const warning = expect.stringContaining("where Slurm's jobs may not find its programs");
  expect(await setup("/dev/shm/work")).toEqual({ code: 0, output: warning });
  expect(await setup(join(cacheDir(process.env), "work"))).not.toEqual({ code: 0, output: warning });
});
