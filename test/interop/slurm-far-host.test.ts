import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { readIfExists } from "../../src/host/files.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost, slurmWithFarHost } from "../support/far-host.ts";
import { needs } from "../support/interop.ts";
import { listenOnAnyPort } from "../support/ports.ts";
import { processesNaming } from "../support/processes.ts";

function processesInNetwork(namespace: string) {
  return processesNaming("").filter((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/ns/net`) === namespace;
    } catch {
      return false;
    }
  });
}

test("a job runs on a host that shares only our files, and nothing of that host is left", async (context) => {
  needs(context, missingForFarHost());
  const slurm = await slurmWithFarHost();
  context.onTestFinished(() => slurm.stop());
  const server = createServer();
  const port = await listenOnAnyPort(server);
  context.onTestFinished(() => void server.close());

  const look = `
    uname -n
    bash -c ': </dev/tcp/127.0.0.1/${port}' 2>/dev/null && echo our loopback || echo another loopback
    [ -d /proc/${process.pid} ] && echo our processes || echo other processes
    stat -c %d /dev/shm`;
  const [near, far] = await Promise.all(
    ["main", "far"].map(async (partition) => {
      const id = await slurm.submit(look, `--partition=${partition}`);
      await eventually(() => slurm.stateOf(id)).toBe("COMPLETED");
      return readFileSync(slurm.outputOf(id), "utf8").trim().split("\n");
    }),
  );
  expect(near.slice(1, 3)).toEqual(["our loopback", "our processes"]);
  expect(far.slice(0, 3)).toEqual(["far", "another loopback", "other processes"]);
  expect(far[3]).not.toBe(near[3]);
  expect(await slurm.run("sinfo", "-hN", "-p", "far", "-o", "%N %o")).toBe(`far ${slurm.far.address}`);

  const id = await slurm.submit("readlink /proc/self/ns/net; sleep 600", "--partition=far");
  await eventually(() => readIfExists(slurm.outputOf(id)) ?? "").toMatch(/^net:.*\n/);
  const namespace = readFileSync(slurm.outputOf(id), "utf8").trim();
  expect(processesInNetwork(namespace).length).toBeGreaterThan(3);
  expect(existsSync(`/sys/class/net/${slurm.far.link}`)).toBe(true);
  await slurm.stop();
  expect(processesInNetwork(namespace)).toEqual([]);
  expect(existsSync(`/sys/class/net/${slurm.far.link}`)).toBe(false);
});

test("Slurm stays on loopback where the host's name resolves to another address", async (context) => {
  needs(context, missingForFarHost());
  const slurm = await slurmWithFarHost();
  context.onTestFinished(() => slurm.stop());
  const script = `
    const { execSync } = await import("node:child_process");
    const { binDir, dir, stop } = await (await import(process.argv[1])).startSlurm();
    execSync(binDir + "/srun cat /proc/net/tcp", { cwd: dir, stdio: "inherit" });
    await stop();`;
  const testing = new URL("../../dist/testing.js", import.meta.url).href;
  const listening = /(?<=: )\w+:\w+(?= \S+ 0A )/g;
  const before = slurm.far.exec("cat", "/proc/net/tcp").match(listening)!;
  const during = slurm.far.exec(process.execPath, "--input-type=module", "-e", script, testing).match(listening)!;
  const added = during.filter((socket) => !before.includes(socket));
  expect(added.length).toBeGreaterThan(2);
  expect(added.filter((socket) => !socket.startsWith("0100007F:"))).toEqual([]);
});
