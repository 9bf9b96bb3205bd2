// The file system of the work folder and of the volumes hangs.

import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { isAlive } from "../../../src/host/process-identity.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { boundVolume, claimSpec } from "../../support/claims.ts";
import { temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { canHang, hangingMount } from "../../support/hung-mount.ts";
import { condition, firstContainer, shell } from "../../support/pods.ts";
import { processesNaming, withDescendants } from "../../support/processes.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const leaseSeconds = 4;

function statusOf(pid: number, field: string) {
  return new RegExp(`^${field}:\\s+(\\w+)`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
}

describe("with the work folder and the volumes on a file system that hangs", async () => {
  if (!canHang) return test.skip("a FUSE mount needs root");
  const [disk, shared, host, className] = [await hangingMount(), temporaryDir(), uniqueName("host"), uniqueName("c")];
  afterAll(disk.unmount);
  const node = useSlurmNode({
    slurm: { partitions: [{ name: "main" }, { name: "other" }] },
    provider: { workDir: join(disk.path, "work"), hostPaths: [shared], fileDelay: "1s" },
    otherProviders: [{ type: "local", node: host, runtime: "process" }],
    config: {
      storage: { path: join(disk.path, "volumes"), className },
      kubelet: { nodeLeaseDuration: `${leaseSeconds}s` },
    },
  });

  /** Each start of the container adds a line to a file that is not on the disk. */
  const run = (name: string, script: string) =>
    node.run(name, "", undefined, {
      nodeName: node.node,
      containers: [
        node.shell(`echo >>/shared/${name}; echo up; ${script}`, {
          volumeMounts: [{ name: "shared", mountPath: "/shared" }],
        }),
      ],
      volumes: [{ name: "shared", hostPath: { path: shared } }],
      terminationGracePeriodSeconds: 1,
    });
  const readiness = async (name: string) => condition(await node.pods.client.get(resources.nodes, { name }), "Ready");

  async function renewedAt(name: string) {
    const { spec } = await node.pods.client.get(resources.leases, { namespace: "kube-node-lease", name });
    return Date.parse(spec!.renewTime!);
  }

  function hang() {
    onTestFinished(disk.thaw);
    disk.hang();
  }

  function siteProcesses() {
    const sites = processesNaming("site.bundle.cjs");
    return withDescendants([node.farlet.child!.pid!]).filter(({ pid }) => sites.includes(pid));
  }

  test("every node's Lease is renewed, other nodes work on, and afterwards each pod has run once", async () => {
    const { pods } = node;
    const { client, namespace } = pods;
    const created = await Promise.all([
      run("lasts", "sleep 600"),
      run("ends", "until [ -e /shared/hung ]; do sleep 0.1; done; echo last; exit 7"),
    ]);
    for (const name of ["lasts", "ends"]) await pods.ready(name);
    // Slurm has taken this job, and sbatch is about to write down its id.
    writeFileSync(join(node.binDir, "after-sbatch"), "");
    created.push(await run("caught", "true"));
    await eventually(() => existsSync(join(node.binDir, "held"))).toBe(true);

    hang();
    rmSync(join(node.binDir, "after-sbatch"));
    writeFileSync(join(shared, "hung"), "");
    created.push(await run("meanwhile", "true"));
    // More claims than Node.js has threads for files.
    const claims = ["a", "b", "c", "d", "e", "f"];
    for (const name of claims) {
      const metadata = { namespace, name, annotations: { "volume.kubernetes.io/selected-node": node.node } };
      await client.create(resources.persistentVolumeClaims, { metadata, spec: claimSpec(className) });
    }

    const slurmNodes = [node.node, `${node.prefix}-other`];
    /** Looks at every Lease, and then at whether farlet has given up a call to each folder. */
    async function hasGivenUp() {
      for (const name of [...slurmNodes, host]) {
        expect(Date.now() - (await renewedAt(name)), `the age of ${name}'s Lease`).toBeLessThan(leaseSeconds * 1000);
      }
      const { items } = await client.list(resources.events, { namespace });
      const told = items.filter(({ message }) => message?.includes("has not answered"));
      return ["meanwhile", "a"].every((name) => told.some(({ involvedObject }) => involvedObject.name === name));
    }
    while (!(await hasGivenUp())) await new Promise((resolve) => setTimeout(resolve, 200));

    for (const name of slurmNodes) {
      await eventually(() => readiness(name)).toMatchObject({
        status: "False",
        message: expect.stringMatching(`${disk.path}/work.* has not answered`),
      });
    }
    const spec = { nodeName: host, nodeSelector: {}, restartPolicy: "Never", containers: [shell("echo here")] };
    await pods.apply("elsewhere", spec);
    await pods.phase("elsewhere", "Succeeded");
    expect(await pods.logs("elsewhere")).toBe("here\n");
    expect(await readiness(host)).toMatchObject({ status: "True" });

    disk.thaw();
    expect(firstContainer(await pods.phase("ends", "Failed"))?.state?.terminated?.exitCode).toBe(7);
    expect(await pods.logs("ends")).toBe("up\nlast\n");
    for (const name of ["caught", "meanwhile"]) await pods.phase(name, "Succeeded");
    for (const name of slurmNodes) await eventually(() => readiness(name)).toMatchObject({ status: "True" });
    expect(firstContainer(await pods.ready("lasts"))?.restartCount).toBe(0);
    for (const name of claims) await boundVolume(pods, name);
    for (const { metadata } of created) {
      expect(readFileSync(join(shared, metadata.name), "utf8")).toBe("\n");
      expect(node.calls("sbatch").filter((call) => call.includes(metadata.uid))).toHaveLength(1);
    }
  });

  test("a site process that dies is replaced", async () => {
    const killed = siteProcesses();
    expect(killed).not.toEqual([]);
    for (const { pid } of killed) process.kill(pid, "SIGKILL");
    await run("afterwards", "true");
    await node.pods.phase("afterwards", "Succeeded");
    expect(await node.pods.logs("afterwards")).toBe("up\n");
  });

  test.for(["SIGTERM", "SIGKILL"] as const)("%s ends farlet and its site processes during a hang", async (signal) => {
    const sites = siteProcesses();
    expect(sites).not.toEqual([]);
    hang();
    // A site that does not hang wakes for every poll.
    let before: unknown;
    const isStuck = () => before === (before = sites.map(({ pid }) => statusOf(pid, "voluntary_ctxt_switches")).join());
    await eventually(isStuck, 90_000, 2000).toBe(true);
    expect(await node.farlet.kill(signal)).toBe(signal === "SIGTERM" ? 0 : null);
    // The kernel does not give up a call that the daemon has already taken, but the process never returns from it.
    const isKilled = ({ pid }: { pid: number }) => BigInt(`0x${statusOf(pid, "ShdPnd")}`) & 0x100n;
    await eventually(() => sites.filter((site) => isAlive(site) && !isKilled(site))).toEqual([]);

    // A start during the hang serves the other node, and waits for the work folder.
    const [restartedAt, started] = [Date.now(), node.start()];
    if (signal === "SIGKILL") await eventually(() => renewedAt(host)).toBeGreaterThan(restartedAt);
    disk.thaw();
    await eventually(() => sites.filter(isAlive)).toEqual([]);
    await started;
    expect(firstContainer(await node.pods.ready("lasts"))?.restartCount).toBe(0);
    expect(await node.pods.logs("lasts")).toBe("up\n");
  });
});
