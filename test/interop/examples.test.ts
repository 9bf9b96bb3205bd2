// The manual's own lines, for the examples that `farlet dev` does not run by itself.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { temporaryDir } from "../support/cluster.ts";
import { dev, printedLines } from "../support/dev-command.ts";
import { eventually } from "../support/eventually.ts";
import { farletCommand } from "../support/farlet.ts";
import { startRegistry } from "../support/images.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));

/** The page's block of code that holds the text. Of one that shows output, only the commands. */
function block(page: string, text: string) {
  const blocks = readFileSync(join(root, "docs", page), "utf8").matchAll(/```\w+\n(.*?)```/gs);
  const found = Array.from(blocks, ([, lines]) => lines).find((lines) => lines.includes(text))!;
  return found.match(/(?<=^\$ ).*\n/gm)?.join("") ?? found;
}

async function devShell(cwd: string, ...args: string[]) {
  const running = dev(cwd, ...args);
  await running.says("Ctrl-C stops it");
  const { shell } = printedLines(running.output.stdout, cwd);
  return (lines: string, dir = cwd) =>
    shell(`cd "${dir}"; farlet() { node "${farletCommand}" "$@"; }\n${lines.replaceAll("npx farlet", "farlet")}`);
}

test("timer.yaml and collaset.yaml, and an account for a host", async () => {
  const cwd = temporaryDir();
  const timer = readFileSync(join(root, "examples/timer.yaml"), "utf8").replace("./", `${root}examples/`);
  writeFileSync(
    join(cwd, "dev.yaml"),
    `${timer}  - { type: local, node: host, runtime: process }\ncontrollers: { collaSet: {} }\n`,
  );
  const follow = await devShell(cwd, "-c", "dev.yaml");

  const [run, logs] = block("guides/writing-a-provider.md", "kubectl run tick").split("\n");
  await follow(run);
  await eventually(() => follow(logs)).toBe("hello\n");
  expect(
    (await follow(block("guides/collaset.md", "examples/collaset.yaml"), root)).match(/^web-\S+ +1\/1 +Running +1 /gm),
  ).toHaveLength(4);

  writeFileSync(join(cwd, "farlet.yaml"), "providers: [{ type: simulated }]\n");
  const [doctor, ...steps] = block("start/install.md", "create token").trim().split("\n").reverse();
  await follow(steps.reverse().join("\n"));
  await eventually(() => follow(doctor)).toContain("No check failed.");
  expect(await follow("kubectl --kubeconfig farlet.kubeconfig auth whoami")).toContain(
    "system:serviceaccount:farlet-system:farlet",
  );
  expect(readFileSync(join(cwd, "farlet.kubeconfig"), "utf8")).not.toContain("client-key");
});

test("slurm-job.yaml, by the guide", async () => {
  const cwd = temporaryDir();
  const registry = await startRegistry();
  onTestFinished(registry.stop);
  const { reference } = await registry.push("busybox:1");
  writeFileSync(join(cwd, "hpc.yaml"), block("start/slurm-guide.md", "type: slurm").replaceAll("/scratch/me", cwd));
  writeFileSync(
    join(cwd, "job.yaml"),
    readFileSync(join(root, "examples/slurm-job.yaml"), "utf8").replace("image: busybox", `image: ${reference}`),
  );
  const follow = await devShell(cwd, "-c", "hpc.yaml", "--with", "slurm");

  await follow("kubectl apply -f job.yaml; kubectl wait job/squares --for=condition=Complete --timeout=5m");
  expect(await follow("cat volumes/*/pvc-*/*.txt")).toBe("0 squared is 0\n1 squared is 1\n2 squared is 4\n");
  await follow("kubectl delete -f job.yaml");
});
