import { accessSync, constants, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ignoringErrors } from "../../../src/data/errors.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { testImageForms } from "../../support/image-forms.ts";
import { processesNaming } from "../../support/processes.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const site = temporaryDir();
const node = useSlurmNode({ unwatched: true, slurm: { settings: ["KillWait=30"] }, provider: { imagePaths: [site] } });
const cache = () => join(node.workDir, readdirSync(node.workDir)[0], "images");
const hasFuse = ignoringErrors(() => accessSync("/dev/fuse", constants.W_OK) ?? true);

testImageForms(node, site, cache);

test.skipIf(!hasFuse)("a job reads its image through FUSE, until its container has stopped", async () => {
  await node.pods.kubectl(["delete", "pods", "--all", "--grace-period=1"]);
  await node.run("mounted", "trap 'sleep 1; cat /etc/group; exit' TERM; echo up; sleep 600 & wait");
  await eventually(() => node.pods.logs("mounted")).toBe("up\n");
  const servers = () => processesNaming(join(cache(), "layers"));
  await eventually(servers).toHaveLength(1);
  expect(readdirSync(cache())).not.toContain("trees");
  await node.slurm.run("scancel", await node.jobOf("mounted"));
  await eventually(() => node.pods.logs("mounted")).toContain("nogroup");
  await eventually(servers).toEqual([]);
});
