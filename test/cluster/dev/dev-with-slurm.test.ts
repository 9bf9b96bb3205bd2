import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isAlive } from "../../../src/host/process-identity.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { dev, printedLines } from "../../support/dev-command.ts";
import { startRegistry } from "../../support/images.ts";
import { processesNaming, withDescendants } from "../../support/processes.ts";
import { ownSlurm } from "../../support/slurm.ts";

const leftRunning = "Jobs on your own Slurm are left running";

/** Runs the example with an image from a registry of our own. */
async function runExample(shell: (line: string) => Promise<string>, cwd: string, path: string) {
  const registry = await startRegistry();
  onTestFinished(registry.stop);
  const { reference } = await registry.push("busybox:1");
  writeFileSync(join(cwd, "pod.yaml"), readFileSync(path, "utf8").replace("image: busybox", `image: ${reference}`));
  await expect.poll(() => shell(`kubectl apply -f ${cwd}/pod.yaml`)).toContain("created");
  await shell("kubectl wait pod/slurm-hello --for=condition=Ready --timeout=120s");
  await expect.poll(() => shell("kubectl logs slurm-hello")).toBe("Hello from a Slurm job\n");
}

test("--with slurm,cluster runs the printed examples as a job and in the second cluster, and SIGINT leaves no process", async () => {
  const cwd = temporaryDir();
  const running = dev(cwd, "--with", "slurm,cluster");
  await running.says("Ctrl-C stops it");
  const { stdout } = running.output;
  expect(stdout).toMatch(/Ready: .*slurm-main, slurm-short/);
  const { shell, printed } = printedLines(stdout, cwd);
  expect(stdout).toContain("  Hello from another cluster, behind node west\n");
  expect(await shell("kubectl logs cluster-hello")).toBe("Hello from another cluster, behind node west\n");
  expect(await shell("kubectl get advertisements")).toMatch(/^west /m);
  expect(await printed("--kubeconfig")).toMatch(/pod\/cluster-hello +1\/1 +Running .* host /);
  expect(await shell("sinfo")).toMatch(/main\*.*idle.*short.*idle/s);
  await runExample(shell, cwd, /apply -f (\S+slurm-hello.yaml)/.exec(stdout)![1]);
  expect(await shell("squeue -h -o '%P %T'")).toBe("main RUNNING\n");

  const ofJob = (await shell("SLURMD_NODENAME=n1 scontrol listpids")).match(/^\d+/gm)!.map(Number);
  const all = withDescendants([running.child.pid!, ...ofJob, ...processesNaming(cwd)]);
  running.child.kill("SIGINT");
  const ended = await running.ended;
  expect(ended).toMatchObject({ code: 0, stderr: "" });
  expect(ended.stdout).not.toContain(leftRunning);
  expect(all.filter(isAlive)).toEqual([]);
});

test("with -c, the file's provider gets the private Slurm", async () => {
  const cwd = temporaryDir();
  writeFileSync(join(cwd, "farlet.yaml"), "providers: [{ type: slurm, node: hpc, workDir: work }]");
  const { code, stdout } = await dev(cwd, "--once", "--with", "slurm", "-c", "farlet.yaml").ended;
  expect(stdout).toContain("2 nodes are Ready: hpc-main, hpc-short.");
  expect(code).toBe(0);
  expect(processesNaming(cwd)).toEqual([]);
});

test("jobs on the user's own Slurm are left running, and a line says so", async () => {
  const cwd = temporaryDir();
  const slurm = await ownSlurm();
  onTestFinished(() => slurm.stop());
  const provider = { type: "slurm", node: "slurm", workDir: "work", binDir: slurm.binDir };
  writeFileSync(join(cwd, "farlet.yaml"), JSON.stringify({ providers: [provider] }));
  const running = dev(cwd, "-c", "farlet.yaml");
  await running.says("Ctrl-C stops it");
  const example = new URL("../../../examples/slurm-hello.yaml", import.meta.url).pathname;
  await runExample(printedLines(running.output.stdout, cwd).shell, cwd, example);
  running.child.kill("SIGINT");
  expect(await running.ended).toMatchObject({ code: 0, stdout: expect.stringContaining(leftRunning) });
  expect(await slurm.run("squeue", "-h", "-o", "%T")).toBe("RUNNING");
});

test.for(["modules", "slurm,", "slurm,Slurm"])("--with %s is refused before anything is made", async (list) => {
  const cwd = temporaryDir();
  const ended = await dev(cwd, "--with", list).ended;
  expect(ended).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(/There is no ".*": choose from slurm/) });
  expect(existsSync(join(cwd, ".farlet"))).toBe(false);
});
