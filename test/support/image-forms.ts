// The forms that an image may have, and what becomes of a damaged one, on any node that runs real containers.

import { execFile, execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { temporaryDir } from "./cluster.ts";
import { outputOf, type ContainerNode } from "./container-fixture.ts";
import { eventually } from "./eventually.ts";
import { apptainerPath } from "./images.ts";
import { firstContainer } from "./pods.ts";

const find = (folder: string, ...tests: string[]) =>
  execFileSync("find", [folder, ...tests], { encoding: "utf8" }).match(/.+/g) ?? [];

/** One that this account may give files to. */
const otherGroup = process.geteuid?.() === 0 ? 50 : process.getgroups?.().find((gid) => gid !== process.getegid?.());

/** `site` is among the node's `imagePaths`, and the node's image cache lies somewhere below `holdsCache`. */
export function testImageForms(node: ContainerNode, site: string, holdsCache: () => string) {
  const [sif, sandbox] = [join(site, "tool, 1.sif"), join(site, "sandbox")];
  const waiting = async (name: string) => firstContainer(await node.pods.get(name))?.state?.waiting?.message;
  const once = (name: string, container: object, metadata = {}) =>
    node.pods.apply(name, { restartPolicy: "Never", containers: [{ name: "c", ...container }] }, metadata);
  async function logOf(name: string) {
    await node.pods.phase(name, "Succeeded");
    return node.pods.logs(name);
  }

  beforeAll(async () => {
    const program = await apptainerPath();
    const home = temporaryDir();
    const env = {
      PATH: `${dirname(program)}:/usr/bin:/bin`,
      HOME: home,
      APPTAINER_CONFIGDIR: home,
      APPTAINER_CACHEDIR: home,
    };
    const apptainer = (...args: string[]) => promisify(execFile)(program, ["--silent", ...args], { env });
    const config = {
      Entrypoint: ["sh", "-c", 'echo "$0 $A $B $C"'],
      Cmd: ["cmd"],
      Env: ["PATH=/bin", "A=image", "B=image"],
    };
    const { reference } = await node.registry.push("tool:1", { config });
    await apptainer("build", "--no-https", "--sandbox", sandbox, `docker://${reference}`);
    writeFileSync(join(sandbox, ".singularity.d/env/91-environment.sh"), "export C=script-$A B=script\n");
    await apptainer("build", sif, sandbox);
    const settled = await node.registry.push("settled:1", { config: { Cmd: ["pwd"], WorkingDir: "/var/www" } });
    await apptainer("build", "--no-https", join(site, "settled.sif"), `docker://${settled.reference}`);
    await apptainer("push", "--allow-unsigned", "--no-https", sif, `oras://${node.registry.host}/sif:1`);
  });

  describe.concurrent("an image of Apptainer's", () => {
    test.for(["file", "sandbox", "oras"])("runs its run script with its variables, from %s", async (form) => {
      const image = { file: sif, sandbox, oras: `oras://${node.registry.host}/sif:1` }[form];
      await once(form, { image, args: ["`a b`"], env: [{ name: "A", value: "pod" }] });
      expect(await logOf(form)).toBe("`a b` pod script script-pod\n");
    });

    test.runIf(otherGroup)("has a writable root from a sandbox that belongs to a project's group", async () => {
      const image = join(site, "of-project");
      execFileSync("cp", ["-a", sandbox, image]);
      execFileSync("chgrp", ["-hR", `${otherGroup}`, image]);
      expect(await outputOf(node, "of-project", "touch /bin/new && echo written", { image })).toBe("written\n");
    });

    test("starts in the WORKDIR of the image that it was made from", async () => {
      await once("settled", { image: join(site, "settled.sif") });
      expect(await logOf("settled")).toBe("/var/www\n");
    });

    test("is found below interLink's image-root, and gives a command and an exec its variables", async () => {
      const annotations = { "slurm-job.vk.io/image-root": `${site}/` };
      const container = { image: "tool, 1.sif", command: ["sh", "-c", "trap exit TERM; echo $C; sleep 600 & wait"] };
      await once("rooted", { ...container, env: [{ name: "B", value: "pod" }] }, { annotations });
      await eventually(() => node.pods.logs("rooted")).toBe("script-image\n");
      expect(await node.pods.kubectl(["exec", "rooted", "--", "sh", "-c", "echo $B $C"])).toBe("pod script-image\n");
      await node.pods.kubectl(["delete", "pod", "rooted"]);
    });

    test("is refused with the cause outside imagePaths, or if it is none", async () => {
      const outside = temporaryDir();
      symlinkSync(outside, join(site, "link"));
      mkdirSync(join(site, "plain"));
      writeFileSync(join(site, "text.sif"), "text");
      writeFileSync(join(site, "half.sif"), readFileSync(sif).subarray(0, 100_000));
      const causes = {
        [outside]: "it is not below this node's imagePaths",
        [`${site}/../x.sif`]: "it is not below this node's imagePaths",
        [`${site}/link`]: "it leads out of this node's imagePaths",
        [`${site}/plain`]: "it is neither a SIF file nor a sandbox folder",
        [`${site}/text.sif`]: "it is not a SIF file",
        [`${site}/half.sif`]: "it is truncated",
        [`${site}/none.sif`]: "no such file or directory",
      };
      const containers = Object.keys(causes).map((image, index) => ({ name: `c${index}`, image }));
      await node.pods.apply("refused", { containers });
      const messages = async () =>
        (await node.pods.events("refused")).map(({ message }) => message?.replace(/^Failed to pull image ".*?": /, ""));
      await eventually(messages).toEqual(
        expect.arrayContaining(
          Object.entries(causes).map(([image, cause]) => `cannot use the image "${image}": ${cause}`),
        ),
      );
      await eventually(() => waiting("refused")).toContain("imagePaths");
      await node.pods.kubectl(["delete", "pod", "refused"]);
    });
  });

  test("a container's layers hide what they remove, and it may write to any owner's files", async () => {
    const { reference: image } = await node.registry.push("stacked:1", {
      files: { "/app/gone": "", "/app/emptied/old": "", "/app/theirs": { content: "a", uid: 33, gid: 33 } },
      layers: [{ "/app/.wh.gone": "", "/app/emptied/.wh..wh..opq": "" }, { "/app/emptied/new": "" }],
    });
    const script = "echo b >>/app/theirs; cat /app/theirs; find /app | sort; rm -r /app; ls /app";
    expect(await outputOf(node, "stacked", script, { image })).toBe(
      "ab\n/app\n/app/emptied\n/app/emptied/new\n/app/theirs\nls: /app: No such file or directory\n",
    );
  });

  test("an image that a purge has damaged comes whole again, also for a container that restarts", async () => {
    const { reference: image, digest } = await node.registry.push("purged:1", {
      files: { "/a/purged.txt": "whole\n" },
    });
    const script = "cat /a/purged.txt; until [ -e /done ]; do sleep 0.1; done";
    await node.pods.apply("purged", { containers: [node.shell(script, { image })] });
    await eventually(() => node.pods.logs("purged")).toBe("whole\n");
    const records = find(holdsCache(), "-name", "trees", "-prune", "-o", "-name", "image.json", "-print");
    const record = records.find((path) => readFileSync(path, "utf8").includes(digest)) ?? "";
    const [cache, { layers }] = [join(record, "../../.."), JSON.parse(readFileSync(record, "utf8"))];
    rmSync(join(cache, "layers", layers[0].name));
    for (const path of find(cache, "-name", "root", "-prune", "-o", "-name", "purged.txt", "-print")) {
      chmodSync(dirname(path), 0o755);
      rmSync(path);
    }
    await node.pods.kubectl(["exec", "purged", "--", "touch", "/done"]).catch(() => {});
    await node.pods.until("purged", (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready);
    await eventually(() => node.pods.logs("purged")).toBe("whole\n");
    expect(await outputOf(node, "after-purge", "cat /a/purged.txt", { image })).toBe("whole\n");
  });
}
