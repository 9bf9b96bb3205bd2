// What a site hides from an ordinary user. Slurm hides nothing from root or from its own user.

import { appendFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { condition } from "../support/pods.ts";
import { useSite } from "../support/slurm-node.ts";

describe.skipIf(missingForFarHost() && !process.env.CI)("an ordinary user's farlet", () => {
  const node = useSite();
  let conf: string | undefined;

  /** farlet forgets the partitions that it saw. */
  async function restartWith(lines: string, partitions?: string[], edit = (text: string) => text) {
    const { farlet, slurm } = node;
    await farlet.kill();
    await slurm.stopController();
    conf ??= readFileSync(slurm.conf, "utf8");
    writeFileSync(slurm.conf, edit(conf));
    appendFileSync(slurm.conf, `${lines}\n`);
    await slurm.startController();
    const config = JSON.parse(readFileSync(farlet.file, "utf8"));
    config.providers[0].partitions = partitions;
    writeFileSync(farlet.file, JSON.stringify(config));
    rmSync(join(farlet.stateDir, "providers", node.prefix, "partitions.json"));
    await node.start();
  }

  /** Runs a pod to its end, reaching it on the way, and has doctor check the site. */
  async function works(name: string) {
    const script = "echo up; until [ -e /end ]; do sleep 0.1; done";
    const containers = [node.shell(script, { resources: { requests: { cpu: "1", memory: "64Mi" } } })];
    await node.run(name, "", undefined, { containers });
    await eventually(() => node.pods.logs(name)).toBe("up\n");
    await node.pods.tryKubectl(["exec", name, "--", "touch", "/end"]);
    await node.pods.phase(name, "Succeeded");
    const report = await node.farlet.command("doctor");
    expect(report).toMatch(/partitions.*main.* can run jobs/);
    expect(report).toContain("Slurm would take a job");
  }
  const violations = () =>
    readFileSync(join(node.slurm.dir, "logs/slurmctld.log"), "utf8").match(/Security violation/g)?.length ?? 0;
  const hideAll = (text: string) => text.replaceAll(/^PartitionName=.*/gm, "$& Hidden=YES");

  test("has the partitions' sums under PrivateData=nodes, and is refused only once", async () => {
    await restartWith("PrivateData=nodes,jobs");
    await eventually(async () => condition(await node.getNode(), "TakesJobs")?.message).toContain("private");
    expect((await node.getNode())?.status?.capacity).toMatchObject({ cpu: "256", memory: "512Gi" });
    await node.run("first", "sleep 600");
    await node.pods.ready("first");
    await node.slurm.run("scontrol", "update", "PartitionName=far", "State=DRAIN");
    await eventually(async () => condition(await node.getNode("far"), "TakesJobs")?.reason).toBe("PartitionClosed");
    await node.slurm.run("scontrol", "update", "PartitionName=far", "State=UP");
    expect(violations()).toBe(1);
    await works("nodes");
    const facts = JSON.parse(readFileSync(join(node.workDir, readdirSync(node.workDir)[0], "site.json"), "utf8"));
    expect(facts).toMatchObject({ killWaitSeconds: 5 });
  });

  test("has the default partition under PrivateData=partitions", async () => {
    await restartWith("PrivateData=nodes,partitions,jobs");
    await eventually(async () => (await node.getNode())?.status?.capacity?.cpu).toBe("1024");
    await works("partitions");
  });

  test.for([
    ["named", ["main", "far"]],
    ["default", undefined],
  ] as const)("has a hidden partition that is %s", async ([name, partitions]) => {
    await restartWith("", partitions && [...partitions], hideAll);
    await eventually(async () => (await node.getNode())?.status?.nodeInfo?.containerRuntimeVersion).toMatch(
      /^slurm:..\d/,
    );
    await works(name);
  });
});
