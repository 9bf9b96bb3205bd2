// The whole suite in a pool, at a site with two compute hosts: as an ordinary user on its login node, and over SSH.

import { describe, expect, test } from "vitest";
import { testConformance } from "../support/conformance-test.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { useSite } from "../support/slurm-node.ts";
import { useSshSite } from "../support/ssh-site.ts";

const pool = { cpus: 16, memory: "8Gi", max: 4, idle: "20s" };
const slurm = { settings: ["MinJobAge=86400"], hosts: [{ name: "", cpus: 64, memoryMiB: 65_536 }] };

describe.skipIf(missingForFarHost() && !process.env.CI).each(["directly", "over SSH"])("in a pool, %s", (way) => {
  const node = (way === "directly" ? useSite : useSshSite)({ pool }, { slurm });
  testConformance("slurm", node, process.env.CASES ?? "all");

  test("and nearly all its pods were in the pool", async () => {
    const jobs = (await node.slurm.run("squeue", "-h", "-t", "all", "-o", "%j")).split("\n");
    const own = jobs.filter((name) => !name.startsWith("pool."));
    expect(own.length).toBeLessThan(jobs.length);
    // A pod with a port on its host has a job of its own.
    expect(own.length, own.join()).toBeLessThan(10);
  });
});
