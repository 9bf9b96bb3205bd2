// What doctor and a start make of the host that they find.

import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { farletCommand, FarletProcess, runFarlet } from "../../support/farlet.ts";
import { apptainerPath, startRegistry } from "../../support/images.ts";
import { shell, workspace } from "../../support/pods.ts";
import { canMount, smallDisk } from "../../support/small-disk.ts";

async function configured(config) {
  const farlet = new FarletProcess(cluster, config);
  onTestFinished(() => farlet.dispose(config.stateDir));
  await farlet.grant();
  return farlet;
}

const doctor = async ({ file }) => (await runFarlet("doctor", "-c", file)).stdout;

function mount(path, ...args) {
  mkdirSync(path, { recursive: true });
  execFileSync("mount", [...args, path]);
  onTestFinished(() => void execFileSync("umount", ["-l", path]));
  return path;
}

async function runsPod(farlet, node) {
  const [registry, pods] = await Promise.all([startRegistry(), workspace(cluster, node), farlet.start()]);
  onTestFinished(async () => {
    await pods.kubectl(["delete", "pod", "p"]);
    await registry.stop();
    pods.close();
  });
  const { reference: image } = await registry.push("busybox:1");
  await pods.apply("p", { restartPolicy: "Never", containers: [shell("echo ran", { image })] });
  await pods.phase("p", "Succeeded");
  expect(await pods.logs("p")).toBe("ran\n");
  return pods;
}

test.runIf(canMount)("containers start when Apptainer lies on a mount of its own, as in a shared home", async () => {
  const home = mount(join(temporaryDir(), "home"), "--bind", dirname(dirname(await apptainerPath())));
  const node = uniqueName("home");
  const farlet = await configured({ providers: [{ type: "local", node, apptainer: join(home, "bin/apptainer") }] });
  await runsPod(farlet, node);
  expect(await doctor(farlet)).toMatch(/^ok .*: container +one started/m);
});

test.runIf(canMount)("a container whose root must be a copy of its image says so, and why", async () => {
  // An overlay cannot be the upper layer of another.
  const dir = temporaryDir();
  for (const name of ["lower", "upper", "work"]) mkdirSync(join(dir, name));
  const layers = `lowerdir=${dir}/lower,upperdir=${dir}/upper,workdir=${dir}/work`;
  const stateDir = join(mount(join(dir, "disk"), "-t", "overlay", "-o", layers, "overlay"), "state");
  const node = uniqueName("copy");
  const farlet = await configured({ stateDir, providers: [{ type: "local", node, apptainer: await apptainerPath() }] });
  const pods = await runsPod(farlet, node);
  await expect
    .poll(async () => (await pods.events("p")).find(({ reason }) => reason === "CopyingImage")?.message)
    .toContain("gives no overlay");
});

test.runIf(canMount)("doctor fails a state folder whose disk has room and no inodes", async () => {
  const disk = smallDisk({ inodes: 8 });
  onTestFinished(disk.unmount);
  const farlet = await configured({ stateDir: disk.path, providers: [{ type: "simulated", node: "few" }] });
  expect(await doctor(farlet)).toMatch(/^failed +state folder .* inodes free/m);
});

test("doctor checks the state folder that farlet dev gave to a file that names none", async () => {
  const [lab, file] = [temporaryDir(), join(temporaryDir(), "hpc.yaml")];
  for (const path of ["control-plane", "state/providers/sim"]) mkdirSync(join(lab, path), { recursive: true });
  symlinkSync(cluster.kubeconfig, join(lab, "kubeconfig"));
  writeFileSync(file, "providers: [{ type: simulated, node: sim }]");
  const { stdout } = await runFarlet("doctor", "-c", file, "--kubeconfig", join(lab, "kubeconfig"));
  expect(stdout).toContain(`${join(lab, "state")} is writable`);
});

test("more nodes than there are ports, or files that may be open, are refused before any is registered", async () => {
  const node = uniqueName("many");
  const providers = [{ type: "simulated", node, count: 300 }];
  const farlet = await configured({ providers, kubelet: { ports: "21000-21199" } });
  await expect(farlet.start()).rejects.toThrow("300 nodes need a kubelet port each");

  farlet.configure(cluster, { providers });
  const limited = (command) =>
    new Promise((resolve) => {
      const argv = [
        "-c",
        'ulimit -n 256; exec "$@"',
        "sh",
        process.execPath,
        farletCommand,
        command,
        "-c",
        farlet.file,
      ];
      execFile("sh", argv, (error, stdout, stderr) => resolve([error?.code, stdout + stderr]));
    });
  for (const command of ["doctor", "run"])
    expect(await limited(command)).toEqual([1, expect.stringContaining("the limit is 256: raise ulimit -n")]);
  expect(await cluster.kubectl(["get", "nodes", "-l", `farlet.io/entry=${node}`, "-o", "name"])).toBe("");
});
