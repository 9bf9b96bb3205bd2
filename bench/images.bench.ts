// What five images of one large layer take in a Slurm node's work folder, beside what one takes.

import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { diskUsage } from "../src/pods/supervisor/stats/disk-usage.ts";
import { outputOf } from "../test/support/container-fixture.ts";
import { eventually } from "../test/support/eventually.ts";
import { useSlurmNode } from "../test/support/slurm-node.ts";
import { seconds } from "./support/figures.ts";

const [fileCount, fileBytes] = [16_000, 25_000];
const node = useSlurmNode({ unwatched: true });

test("five images of one layer of 400 MB", async () => {
  const files = Object.fromEntries(
    Array.from({ length: fileCount }, (_, index) => [
      `/data/${index % 100}/${index}`,
      { content: randomBytes(fileBytes) },
    ]),
  );
  const cache = join(node.workDir, readdirSync(node.workDir)[0], "images");
  for (let count = 1; count <= 5; count++) {
    const { reference: image } = await node.registry.push(`app-${count}:1`, {
      files,
      layers: [{ "/name": `${count}` }],
    });
    const took = await seconds(async () =>
      expect(await outputOf(node, `app-${count}`, "cat /name; wc -c </data/7/7", { image })).toBe(
        `${count}${fileBytes}\n`,
      ),
    );
    await eventually(() => readdirSync(join(cache, "work"))).toEqual([]);
    const { bytes, inodes } = await diskUsage(cache);
    console.log(
      `${count}: ${(bytes / 1e6).toFixed(1)} MB in ${inodes} files and folders; pulled and run in ${took.toFixed(1)} s`,
    );
  }
});
