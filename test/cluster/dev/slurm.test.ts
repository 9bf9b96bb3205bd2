import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { readIfExists } from "../../../src/host/files.ts";
import { isAlive } from "../../../src/host/process-identity.ts";
import { startSlurm } from "../../../src/testing.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { processesNaming, withDescendants } from "../../support/processes.ts";
import { ownSlurm, useSlurm } from "../../support/slurm.ts";

/** It leaves a process with no parent, session or environment of the job's, which Slurm itself loses. */
const stubbornJob = `(env -i setsid sleep 600 & echo $! $PPID >pids.new); mv pids.new pids; sleep 600`;

/** The daemons, and the stubborn job's slurmstepd and processes. */
async function processesOf(dir: string) {
  await expect.poll(() => existsSync(join(dir, "pids"))).toBe(true);
  const files = ["pids", "munge/pid", "state/slurmctld.pid", "spool/n1.pid"];
  const pids = files.flatMap((name) => readFileSync(join(dir, name), "utf8").trim().split(" ").map(Number));
  const processes = withDescendants(pids);
  expect(processes.length).toBeGreaterThan(5);
  return processes;
}

describe("with several hosts", () => {
  const slurm = useSlurm({
    hosts: [{ name: "n1" }, { name: "g1", cpus: 4, gpus: 2, gpuType: "a100" }, { name: "off", down: true }],
    settings: ["MinJobAge=77", "KillWait=2"],
  });

  test("Slurm shows the hosts, partitions and settings", async () => {
    expect((await slurm.run("sinfo", "-hN", "-p", "main", "-o", "%N %c %G %T")).split("\n")).toEqual([
      "g1 4 gpu:a100:2 idle",
      "n1 128 (null) idle",
      expect.stringMatching(/^off 128 \(null\) down/),
    ]);
    expect(await slurm.run("sinfo", "-h", "-o", "%P %l")).toBe("main* infinite\nshort 5:00");
    expect(await slurm.run("scontrol", "show", "config")).toMatch(/KillWait += 2 .*MinJobAge += 77 /s);
  });

  test("a job that asks for GPUs runs on their host", async () => {
    const id = await slurm.submit("echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES", "--gres=gpu:2");
    await expect.poll(() => slurm.stateOf(id)).toBe("COMPLETED");
    expect(readFileSync(slurm.outputOf(id), "utf8")).toBe("g1 0,1\n");
  });

  test("the daemons listen on loopback only", () => {
    const ports = readFileSync(slurm.conf, "utf8")
      .match(/(?<=Port=)\d+/g)!
      .map(Number);
    const listening = ["tcp", "tcp6"]
      .flatMap((table) => (readIfExists(`/proc/net/${table}`) ?? "").split("\n"))
      .map((line) => /: (\w+):(\w+) \S+ 0A /.exec(line))
      .flatMap((match) => (match && ports.includes(Number.parseInt(match[2]!, 16)) ? [match[1]] : []));
    expect(listening).toEqual(Array(3).fill(expect.stringMatching(/^\w{6}7F$/)));
  });

  test("a job outlasts an outage of slurmctld", async () => {
    const id = await slurm.submit("echo began; until [ -e go ]; do sleep 0.1; done; echo ended");
    await expect.poll(() => readIfExists(slurm.outputOf(id))).toBe("began\n");
    await slurm.stopController();
    expect(await slurm.run("scontrol", "ping").catch((error) => error.stdout)).toContain("DOWN");
    await slurm.startController();
    writeFileSync(join(slurm.dir, "go"), "");
    await expect.poll(() => slurm.stateOf(id)).toBe("COMPLETED");
  });

  test("a host that was down can be started", async () => {
    await slurm.startHost("off");
    const id = await slurm.submit("true", "--nodelist=off");
    await expect.poll(() => slurm.stateOf(id)).toBe("COMPLETED");
  });

  test("a second start in the folder is refused", async () => {
    await expect(startSlurm({ dir: slurm.dir })).rejects.toThrow(`is in use by process ${process.pid}`);
  });
});

test("stop cancels jobs and leaves no process, and the folder remembers them", async () => {
  const dir = join(temporaryDir(), "it's here");
  const first = await ownSlurm({ dir });
  onTestFinished(() => first.stop());
  const id = await first.submit(stubbornJob);
  const processes = await processesOf(dir);
  await first.stop();
  expect(processes.filter(isAlive)).toEqual([]);

  const second = await ownSlurm({ dir });
  onTestFinished(() => second.stop());
  expect(await second.stateOf(id)).toBe("CANCELLED");
  const next = await second.submit("true");
  expect(Number(next)).toBeGreaterThan(Number(id));
  await expect.poll(() => second.stateOf(next)).toBe("COMPLETED");
});

test("no daemon or job outlives a SIGKILL, and the folder starts again", async () => {
  const dir = temporaryDir();
  const script = `await (await import(process.argv[1])).startSlurm({ dir: process.argv[2] }); console.log("up")`;
  const testing = new URL("../../../dist/testing.js", import.meta.url).href;
  const child = spawn(process.execPath, ["--input-type=module", "-e", script, testing, dir]);
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stdout, "data");
  execFileSync(join(dir, "bin/sbatch"), [`--wrap=${stubbornJob}`], { cwd: dir });
  const processes = await processesOf(dir);
  child.kill("SIGKILL");
  await expect.poll(() => processes.filter(isAlive)).toEqual([]);

  const again = await ownSlurm({ dir });
  onTestFinished(() => again.stop());
  const id = await again.submit("true");
  await expect.poll(() => again.stateOf(id)).toBe("COMPLETED");
});

test("a wrong setting is told in Slurm's words, and leaves no process", async () => {
  const dir = temporaryDir();
  await expect(startSlurm({ dir, settings: ["Nonsense=1"] })).rejects.toThrow(/slurmctld ended.*Nonsense/s);
  expect(processesNaming(dir)).toEqual([]);
});

test("folders and layouts that cannot work are refused", async () => {
  const dir = temporaryDir();
  await expect(startSlurm({ dir: join(dir, "a#b") })).rejects.toThrow('cannot hold a path with "#"');
  await expect(startSlurm({ dir: join(dir, "x".repeat(80)) })).rejects.toThrow("too long for Slurm's sockets");
  await expect(startSlurm({ hosts: [{ name: "a b" }] })).rejects.toThrow('"a b" cannot name a host');
  await expect(startSlurm({ partitions: [{ name: "p", hosts: ["n9"] }] })).rejects.toThrow("n9, which is no host");
  writeFileSync(join(dir, "slurm.json"), '{"version":2}');
  await expect(startSlurm({ dir })).rejects.toThrow("format version 2");
});
